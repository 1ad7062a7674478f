-- One row for each pending event. Held events sort apart from the rest, so
-- that any number of them costs the relay nothing.
create table {schema}.outbox (
    seq          bigint generated always as identity,
    created_at   timestamptz not null default now(),
    inbox_batch  bigint, -- with inbox_slot, the receipt of the message that caused it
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
