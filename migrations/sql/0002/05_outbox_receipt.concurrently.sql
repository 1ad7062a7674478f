create index concurrently if not exists outbox_receipt on {schema}.outbox (inbox_batch)
where (held or in_batch_range is null) and inbox_batch is not null;
