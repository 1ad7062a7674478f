create index concurrently if not exists inbox_batch_events on {schema}.inbox_batch (last_seq) where last_seq is not null;
