-- The consumers that are being reset or removed. That takes many transactions, and
-- nothing works under the name until the last has deleted this row. See refuse_old_name.
create table {schema}.consumer_reset (
    consumer    text collate "C" primary key,
    remove      boolean not null,
    -- The run that may go on. A later one takes its place.
    run         uuid not null,
    started_at  timestamptz not null default now(),
    -- What all runs have deleted so far.
    receipts    bigint not null default 0,
    quarantined bigint not null default 0,
    effects     bigint not null default 0
);
