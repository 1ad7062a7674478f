create index concurrently if not exists quarantine_key on {schema}.quarantine (substring(key for 200), id) where key is not null;
