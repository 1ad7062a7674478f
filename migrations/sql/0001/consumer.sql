-- How far each partition has been handled. Whoever changes a partition's
-- quarantine updates this row too, which serialises them with its worker.
create table {schema}.consumer_position (
    consumer        text collate "C" not null,
    topic           text collate "C" not null,
    partition       integer not null,
    topic_id        uuid not null,
    consumer_group  text not null,
    start_offset    bigint not null,
    next_offset     bigint not null,
    leader_epoch    integer not null default -1,
    -- Raised by an operator's move, which tells it from a restored database.
    revision        bigint not null default 0,
    -- Records that have failed in a row.
    failures        bigint not null default 0,
    -- Quarantine rows that hold a key. It can run high until the next replay.
    held            bigint not null default 0,
    replay_due      boolean not null default false,
    pause_reason    text check (pause_reason in
        ('gap', 'truncated', 'topic_recreated', 'compacted', 'unreadable', 'failures', 'too_many_held')),
    pause_detail    text,
    paused_at       timestamptz,
    -- Where accepting the gap carries on.
    resume_topic_id uuid,
    resume_offset   bigint,
    updated_at      timestamptz not null default now(),
    primary key (consumer, topic, partition)
) with (fillfactor = 20);

-- Records that were set aside, byte for byte. A row goes when it is replayed
-- to an outcome or discarded.
create table {schema}.quarantine (
    id             bigint generated always as identity primary key,
    consumer       text collate "C" not null,
    topic          text collate "C" not null,
    partition      integer not null,
    topic_id       uuid not null,
    "offset"       bigint not null,
    leader_epoch   integer not null,
    key            bytea,
    value          bytea,
    headers        bytea[] not null, -- name, value, name, value...
    timestamp_ms   bigint not null,
    tenant         text collate "C",
    source         text collate "C",
    message_id     text collate "C",
    reason         text not null check (reason in ('no_identity', 'undecodable', 'conflict', 'failed', 'held')),
    cause          text not null,
    attempts       integer not null default 0,
    -- The key's SHA-256 if later records of the key must wait for this one.
    holds          bytea,
    retry          boolean not null default false,
    quarantined_at timestamptz not null default now(),
    unique (consumer, topic, partition, "offset", topic_id, leader_epoch)
);
create index on {schema}.quarantine (consumer, topic, partition, holds, id) where holds is not null;
create index on {schema}.quarantine (consumer, topic, partition, holds, id) where holds is not null and reason = 'failed' and not retry;
create index on {schema}.quarantine (consumer, topic, partition, id) where retry or reason = 'held';
create index on {schema}.quarantine (message_id) where message_id is not null;
