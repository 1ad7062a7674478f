-- A whole key could be too long for an index.
create index concurrently if not exists outbox_key on {schema}.outbox (substring(key for 200), seq)
where (held or in_batch_range is null) and key is not null;
