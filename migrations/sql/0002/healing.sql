alter table {schema}.quarantine
    -- When the handler first failed on the record. The waits between retries grow from it.
    add column failed_at timestamptz,
    -- The next automatic retry. Without one, a failed record waits for an operator.
    add column retry_at  timestamptz,
    -- The handler's last errors, newest first: [{"at": ..., "error": ...}].
    add column errors    jsonb;
create index on {schema}.quarantine (consumer, topic, partition, retry_at, id) where retry_at is not null and reason = 'failed';
create index on {schema}.quarantine (consumer, reason, topic, partition, id);

alter table {schema}.consumer_position
    drop constraint consumer_position_pause_reason_check,
    add constraint consumer_position_pause_reason_check check (pause_reason in
        ('gap', 'truncated', 'topic_recreated', 'compacted', 'unreadable', 'failures', 'too_many_held', 'quarantine_full'));

-- What a worker that dies leaves for the next, from which a message that kills
-- the process is found. It is apart from consumer_position, whose row a batch keeps locked.
create table {schema}.consumer_owner (
    consumer       text collate "C" not null,
    topic          text collate "C" not null,
    partition      integer not null,
    -- The worker that has the partition, until it releases it.
    owner          uuid,
    -- Owners that did not release the partition, until one gets past the records that they died on.
    deaths         integer not null default 0,
    -- The record that careful mode last took: its offset, and its quarantine row or 0.
    suspect_offset bigint,
    suspect_row    bigint,
    -- Deaths while that record ran alone, and what the owner is doing about it now.
    suspect_deaths integer not null default 0,
    activity       text check (activity in ('running', 'waiting')),
    primary key (consumer, topic, partition)
) with (fillfactor = 20);
