-- The one row that describes this schema.
create table {schema}.installation (
    only_row          boolean primary key default true check (only_row),
    id                uuid not null default gen_random_uuid(),
    version           integer not null,
    -- The oldest schema version whose programs still work with this one.
    compatible_with   integer not null,
    -- No effect is claimed while this is set.
    effects_paused_at timestamptz,
    effects_paused_for text,
    -- Set with the pause when its cause is a restore.
    restore_detected_at timestamptz,
    -- When a runner last found this database current. A restore loses nothing older.
    effects_alive_at  timestamptz not null default now()
);
insert into {schema}.installation (version, compatible_with) values (1, 1);

-- Who skipped, discarded or moved what, and why.
create table {schema}.audit (
    id      bigint generated always as identity primary key,
    at      timestamptz not null default now(),
    actor   text not null,
    action  text not null,
    subject text not null,
    reason  text not null
);
