alter table {schema}.quarantine
    -- How often an operator has changed its value or headers.
    add column edits        integer not null default 0,
    -- What its receipt would have, if it could be decoded.
    add column payload_hash bytea;

-- Each change that an operator made to a quarantined record. It outlives the record's row, and the audit names it.
create table {schema}.quarantine_edit (
    id               bigint generated always as identity primary key,
    record_id        bigint not null,
    -- The record as it was sent is the "before" of number 1.
    number           integer not null,
    edited_at        timestamptz not null default clock_timestamp(),
    consumer         text collate "C" not null,
    topic            text collate "C" not null,
    partition        integer not null,
    "offset"         bigint not null,
    key              bytea,
    value_before     bytea,
    headers_before   bytea[] not null,
    value_after      bytea,
    headers_after    bytea[] not null,
    erased           boolean not null default false,
    -- The identity before the edit, and the one that a worker last read after it.
    tenant           text collate "C",
    source           text collate "C",
    message_id       text collate "C",
    tenant_after     text collate "C",
    message_id_after text collate "C",
    -- Set on number 1, until the record is discarded or its consumer is reset. Workers then
    -- take a record that matches the digests for a duplicate. Erasing the content leaves these.
    stops_repeats    boolean not null,
    only_this_offset boolean not null,
    content_digest   bytea not null,
    headers_digest   bytea not null,
    payload_hash     bytea
);
create index on {schema}.quarantine_edit (record_id);
