-- As inbox_batch_keys.
create index concurrently if not exists outbox_delivery_tags on {schema}.outbox_delivery using gin (
    (array[id >> 16]), (case when tags is null then '{1}' when cardinality(tags) > 128 then '{0}' else tags end)
) with (fastupdate = off);
