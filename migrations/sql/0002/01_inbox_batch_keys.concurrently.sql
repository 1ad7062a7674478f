-- An entry for each key would cost a large batch too much, so it has the one entry 0, and a search reads its
-- tags. A row of version 1 has the entry 1. The first column lets a search take the newest rows first.
create index concurrently if not exists inbox_batch_keys on {schema}.inbox_batch using gin (
    (array[id >> 16]), (case when key_tags is null then '{1}' when cardinality(key_tags) > 64 then '{0}' else key_tags end)
) with (fastupdate = off) where key_tags is distinct from '{}';
