-- One row for each outside call, from its intent until it is pruned.
create table {schema}.effect (
    key             text collate "C" primary key,
    kind            text collate "C" not null,
    payload         bytea,
    inbox_batch     bigint, -- with inbox_slot, the receipt of the message that caused it
    inbox_slot      integer,
    trace_parent    text,
    created_at      timestamptz not null default now(),
    -- When its message was sent. A restore does not change this when the effect is made again.
    origin_at       timestamptz not null default now(),
    state           text not null default 'pending' check (state in
        ('pending', 'running', 'answered', 'unknown', 'succeeded', 'declined')),
    -- When a runner may claim it. While it is running, that is the lease's end.
    due_at          timestamptz not null default now(),
    -- The fencing token. It is random, because a counter would go back on a restore.
    token           uuid,
    claimed_at      timestamptz,
    attempts        integer not null default 0,
    -- The attempts that count towards the kind's limit.
    tries           integer not null default 0,
    -- The earliest time at which a request may have reached the provider.
    ambiguous_since timestamptz,
    -- When an operator last vouched that no request had.
    cleared_at      timestamptz,
    -- The final answer, once there is one.
    declined        boolean,
    answer          bytea,
    finished_at     timestamptz,
    keep_until      timestamptz,
    check (state not in ('answered', 'succeeded', 'declined') or declined is not null)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);
create index on {schema}.effect (kind, due_at) where state in ('pending', 'running', 'answered');
create index on {schema}.effect (state, created_at);
create index on {schema}.effect (keep_until) where keep_until is not null;
create index on {schema}.effect (inbox_batch, inbox_slot) where inbox_batch is not null;

-- An effect's history: its first entry and its latest hundred. An attempt
-- commits before its call, so one with no end may have reached the provider.
create table {schema}.effect_attempt (
    key        text collate "C" not null,
    number     integer not null,
    token      uuid, -- null for an operator's entry
    actor      text not null,
    started_at timestamptz not null default now(),
    ended_at   timestamptz,
    outcome    text,
    detail     text,
    -- It ended after its lease had gone to someone else.
    fenced     boolean not null default false,
    primary key (key, number)
);

-- Each restore after which effects were resumed. Attempts made since
-- lost_from may be missing from this database.
create table {schema}.effect_restore (
    detected_at timestamptz not null,
    lost_from   timestamptz not null,
    resumed_at  timestamptz primary key default now()
);
