create index concurrently if not exists effect_name on {schema}.effect (name) where name is not null;
