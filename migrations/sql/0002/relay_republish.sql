alter table {schema}.relay_lease
    add column archive_size  bigint not null default 2147483648, -- in bytes; 0 is off
    add column marks_read_at timestamptz not null default now(); -- deliveries before it are summed up in outbox_mark

-- The last offset that the batch wrote to each partition, as an array of objects
-- with outbox_mark's first six columns. It is null if a relay of version 1 wrote the row.
alter table {schema}.outbox_delivery add column marks jsonb;
alter table {schema}.relay_unsettled add column marks jsonb, add column records bytea;
alter table {schema}.relay_unsettled alter records set storage external;

-- A delivery's records as they went to Kafka, in its order, compressed with zstd. The foreign
-- key has a pruner of version 1 remove them too.
create table {schema}.outbox_archive (
    delivered_at timestamptz not null,
    delivery     bigint not null,
    -- Each row starts where the last one ends, so the size of any run of rows is a subtraction.
    start_byte   bigint not null unique,
    size         bigint not null,
    records      bytea not null,
    primary key (delivered_at, delivery),
    foreign key (delivered_at, delivery) references {schema}.outbox_delivery on update cascade on delete cascade
) with (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 2000); -- its TOAST table follows these too
alter table {schema}.outbox_archive alter records set storage external;

-- The last offset that was delivered to a partition under one topic ID and leader epoch.
-- While Kafka's log still reaches it, it has every earlier event too.
create table {schema}.outbox_mark (
    topic        text collate "C" not null,
    topic_id     uuid not null,
    partition    integer not null,
    leader_epoch integer not null,
    "offset"     bigint not null,
    acked_at     timestamptz not null, -- by the sender's clock, as are the records' timestamps
    delivered_at timestamptz not null,
    loss         text, -- why Kafka lacks the offset, as the relay last found
    repaired     boolean not null default false, -- a republish has dealt with the loss
    primary key (topic, topic_id, partition, leader_epoch)
);

-- A republish that is running, or was interrupted.
create table {schema}.outbox_republish (
    topic        text collate "C" not null,
    to_topic     text collate "C" not null,
    actor        text not null,
    token        uuid not null,
    expires_at   timestamptz not null,
    progress     jsonb not null, -- where each partition goes on
    -- To finish, it needs a moment in which the relay has recorded all that it has sent.
    pause_wanted boolean not null default false,
    paused_relay uuid,
    primary key (topic, to_topic)
);
