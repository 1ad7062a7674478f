-- One row for each pending event. Held events sort apart from the rest, so
-- that any number of them costs the relay nothing.
create table {schema}.outbox (
    seq          bigint generated always as identity,
    created_at   timestamptz not null default now(),
    inbox_batch  bigint, -- with inbox_slot, the receipt of the message that caused it
    hold         bigint, -- the outbox_hold that it waits in, if it is held
    inbox_slot   integer,
    held         boolean not null default false,
    id           text not null,
    type         text not null,
    topic        text collate "C" not null,
    key          bytea,
    value        bytea,
    headers      bytea[], -- name, value, name, value...
    source       text,    -- null: urn:uuid: and the installation's ID
    content_type text,    -- null: application/json
    trace_parent text,
    primary key (held, seq)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000, vacuum_truncate = false);
create index on {schema}.outbox (hold, seq) where hold is not null;

-- Why events are held: Kafka refused their topic, or the first of their key.
-- An event with no key is held alone.
create table {schema}.outbox_hold (
    id       bigint generated always as identity primary key,
    topic    text collate "C" not null,
    scope    text not null check (scope in ('topic', 'key', 'event')),
    key_hash bytea check ((key_hash is not null) = (scope = 'key')),
    reason   text not null,
    held_at  timestamptz not null default now(),
    failures integer not null default 1, -- in a row; 0 while its events are going out
    retry_at timestamptz not null default now() + interval '1 second',
    sender   uuid, -- the token of a relay that is sending its events now
    unique (topic, key_hash)
);
create unique index on {schema}.outbox_hold (topic) where scope = 'topic';
create index on {schema}.outbox_hold (retry_at);

-- The relay whose token is here is the active one.
create table {schema}.relay_lease (
    only_row           boolean primary key default true check (only_row),
    token              uuid unique, -- unique, so that a takeover waits for "for key share" and a renewal does not
    holder             text,
    acquired_at        timestamptz,
    expires_at         timestamptz,
    -- A failover or a restore can issue a seq twice, so a token dies with the server that took it.
    server_started_at  timestamptz,
    delivery_retention interval not null default interval '7 days'
);
insert into {schema}.relay_lease default values;

-- Where a batch of events went. The arrays run in parallel.
create table {schema}.outbox_delivery (
    delivered_at  timestamptz not null default now(),
    id            bigint generated always as identity,
    event_ids     text[] not null,
    topics        text[] not null,
    partitions    integer[] not null,
    offsets       bigint[] not null,
    inbox_batches bigint[] not null, -- 0 for an event that no message caused
    inbox_slots   integer[] not null,
    primary key (delivered_at, id)
);
alter table {schema}.outbox_delivery
    alter event_ids set storage external, alter topics set storage external, alter partitions set storage external,
    alter offsets set storage external, alter inbox_batches set storage external, alter inbox_slots set storage external;
create index on {schema}.outbox_delivery using gin (inbox_batches);

-- The one batch whose Kafka transaction may or may not have committed. It did
-- if Kafka has the marker.
create table {schema}.relay_unsettled (
    only_row      boolean primary key default true check (only_row),
    marker        uuid not null,
    held          boolean not null,
    seqs          bigint[] not null,
    event_ids     text[] not null,
    topics        text[] not null,
    partitions    integer[] not null,
    offsets       bigint[] not null,
    inbox_batches bigint[] not null,
    inbox_slots   integer[] not null
);
alter table {schema}.relay_unsettled
    alter seqs set storage external, alter event_ids set storage external, alter topics set storage external,
    alter partitions set storage external, alter offsets set storage external,
    alter inbox_batches set storage external, alter inbox_slots set storage external;
