-- A postponed message waits in quarantine until its retry_at.
alter table {schema}.quarantine
    -- When the handler first postponed it.
    add column postponed_at timestamptz,
    drop constraint quarantine_reason_check,
    add constraint quarantine_reason_check check (reason in ('no_identity', 'undecodable', 'conflict', 'failed', 'held', 'postponed'));
create index on {schema}.quarantine (consumer, topic, partition, retry_at, id) where reason = 'postponed';
-- For status, which reads nothing else, and for lists.
create index quarantine_by_reason on {schema}.quarantine (consumer, reason, id) include (retry_at, failed_at, postponed_at, quarantined_at);
