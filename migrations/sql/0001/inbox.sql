-- How long each consumer's receipts last.
create table {schema}.consumer_retention (
    consumer  text collate "C" primary key,
    retention interval not null check (retention > interval '0')
);

-- One receipt for each identity. Its primary key is what makes an operation
-- happen once. The message ID leads because it is what tells keys apart.
create table {schema}.consumer_inbox (
    batch        bigint not null,
    slot         integer not null,
    consumer     text collate "C" not null,
    tenant       text collate "C" not null,
    source       text collate "C" not null default '', -- of a CloudEvent, whose ID is unique only within it
    message_id   text collate "C" not null,
    payload_hash bytea not null,
    primary key (message_id, consumer, tenant, source)
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_analyze_scale_factor = 0.5);
create index on {schema}.consumer_inbox (batch);

-- What one transaction did with the receipts it claimed; a receipt's slot
-- indexes the arrays. Results are known only after the claim, and one insert
-- here costs far less than an update of every receipt.
create sequence {schema}.inbox_batch_id;
create table {schema}.inbox_batch (
    id          bigint primary key,
    received_at timestamptz not null default now(),
    consumer    text collate "C" not null,
    topic       text, -- null for a request
    partition   integer,
    offsets     bigint[],
    refused     boolean[] not null,
    results     bytea[] not null
);
alter table {schema}.inbox_batch alter results set storage external, alter offsets set storage external;
create index on {schema}.inbox_batch (consumer, received_at, id);

create view {schema}.receipt as
select i.consumer, i.tenant, i.source, i.message_id, i.payload_hash, i.batch, i.slot,
       b.received_at, b.topic, b.partition, b.offsets[i.slot] as "offset",
       coalesce(b.refused[i.slot], false) as refused, b.results[i.slot] as result
from {schema}.consumer_inbox i
left join {schema}.inbox_batch b on b.id = i.batch;
