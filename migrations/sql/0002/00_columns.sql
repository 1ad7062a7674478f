-- The files up to 0_installation.sql add what a key's story is found by. They come first because the
-- indexes are built while version 1 runs, and only the last transaction may be unsafe to repeat.

-- In the order in which running workers and relays take them, to avoid a deadlock.
lock table {schema}.installation, {schema}.consumer_position, {schema}.consumer_inbox, {schema}.effect, {schema}.relay_lease,
    {schema}.outbox, {schema}.inbox_batch
in access exclusive mode;

-- A key is stored as the first 12 bytes of its SHA-256: a tag of 4, which is searched, and a check of 8.
alter table {schema}.inbox_batch
    -- The keys of the messages, and of what they made. Null if version 1 wrote the row.
    add column if not exists key_tags   integer[],
    add column if not exists key_checks bytea,
    -- The slot of each key. Null if the nth key is the nth slot's, or there is only one slot.
    add column if not exists key_slots  integer[],
    -- A large batch's events have a seq above the first of these, and up to the second.
    add column if not exists after_seq  bigint,
    add column if not exists last_seq   bigint,
    -- The slots whose results were erased.
    add column if not exists erased     integer[];
-- Tags stay in the row, where a search reads them quickly. So must the small columns that they would push out.
alter table {schema}.inbox_batch
    alter key_tags set storage main, alter key_checks set storage external,
    alter consumer set storage main, alter topic set storage main, alter refused set storage main;

-- True if the event is found through its batch's after_seq and last_seq, and so needs no index entries of its own.
alter table {schema}.outbox add column if not exists in_batch_range boolean;

alter table {schema}.outbox_delivery
    -- Two for each event: its key's, and a hash of its ID. Null if version 1 wrote the row.
    add column if not exists tags       integer[],
    add column if not exists key_checks bytea,
    -- The places, from 1, of the events that were erased from the archive.
    add column if not exists erased     integer[];
alter table {schema}.outbox_delivery alter tags set storage main, alter key_checks set storage external;
alter table {schema}.relay_unsettled
    add column if not exists tags integer[], add column if not exists key_checks bytea, add column if not exists erased integer[];
alter table {schema}.relay_unsettled alter tags set storage external, alter key_checks set storage external;

alter table {schema}.effect
    add column if not exists name          text,
    -- The tenant and the keys' hashes of its receipt. They are null until that is deleted.
    add column if not exists origin_tenant text collate "C",
    add column if not exists origin_keys   bytea[];

-- Every row of these is deleted in the end. At the default cost limit, which all of the server's
-- vacuums share, a busy service deletes faster than vacuum frees the space, and they grow without bound.
alter table {schema}.consumer_inbox set (autovacuum_vacuum_cost_limit = 2000);
alter table {schema}.outbox set (autovacuum_vacuum_cost_limit = 2000);
alter table {schema}.inbox_batch set (autovacuum_vacuum_cost_limit = 2000);
alter table {schema}.outbox_delivery set (autovacuum_vacuum_cost_limit = 2000);
