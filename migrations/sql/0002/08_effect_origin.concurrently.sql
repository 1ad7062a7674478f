create index concurrently if not exists effect_origin_keys on {schema}.effect using gin (origin_keys) with (fastupdate = off) where origin_keys is not null;
