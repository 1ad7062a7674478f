-- Where the installation lives. A dump, a clone or a standby carries this row to a
-- place that it does not describe, which is how a restore or a copy is noticed.
create table {schema}.location (
    only_row          boolean primary key default true check (only_row),
    system_identifier bigint not null,
    timeline          integer not null,
    major_version     integer not null,
    database_oid      oid not null,
    table_oid         oid not null,
    -- The row's own xmin. Copying the files keeps the two equal, and copying the rows does not.
    written_by        xid not null
);

alter table {schema}.installation
    -- The server_key under which the location was last checked, and when.
    add column server      text,
    add column checked_at  timestamptz,
    -- Why this database is taken for a copy. Nothing leaves it while this is set.
    add column copy_cause  text,
    -- Set from a promotion or an upgrade until an effect runner has found whether any attempt was lost.
    add column promoted_at timestamptz,
    -- The server_key under which effects were last resumed after a restore, and when.
    add column resumed_on  text,
    add column resumed_at  timestamptz,
    -- The installation that this one was detached from.
    add column original_id uuid;

-- A count that the relay, and each consumer group, raises here and then stores in
-- Kafka. If Kafka's is higher, this database has lost work, or another is at work in its place.
create table {schema}.heartbeat (
    sender      text collate "C" primary key,
    kafka_group text not null,
    created_at  timestamptz not null default now(),
    beat        bigint not null default 0,
    beat_at     timestamptz not null default now(),
    -- True once its beats reach Kafka, and false if Kafka refuses them.
    in_kafka    boolean,
    -- The server_key under which the two counts were last found to agree.
    server      text
) with (fillfactor = 20);
-- This database may be a backup from before the upgrade, so effects wait for these groups' offsets to be compared.
insert into {schema}.heartbeat (sender, kafka_group, created_at, beat_at)
select 'consumer group ' || consumer_group, consumer_group, '-infinity', max(updated_at) from {schema}.consumer_position group by consumer_group;

-- The effect runners of the last day. After a promotion, those that were running
-- say whether the database has all their attempts.
create table {schema}.effect_runner (
    id           uuid primary key,
    -- All its providers honour idempotency keys.
    honours_keys boolean not null,
    -- The kinds that it runs as local jobs.
    local_kinds  text[],
    -- Its commits wait for a synchronous standby.
    synchronous  boolean not null,
    server       text not null,
    renewals     bigint not null default 1,
    renewed_at   timestamptz not null default now(),
    -- A runner is awaited from a promotion until it has found its attempts. One that has
    -- found them under a new server_key has survived.
    state        text not null default 'running' check (state in ('running', 'awaited', 'survived', 'stopped'))
) with (fillfactor = 20);

-- Changes whenever the data may have come from a copy: on another or a restarted server, in another
-- database, in new tables, or in rows that were loaded again. It is cheap enough to read in each transaction.
create function {schema}.server_key() returns text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return concat_ws('/', extract(epoch from pg_postmaster_start_time()), (select oid from pg_database where datname = current_database()),
        (select concat(tableoid, '/', xmin) from {schema}.location where only_row));
end $$;

-- Whether the location has been checked on this server, and is not a copy's.
create function {schema}.is_original() returns boolean
language plpgsql stable as $$
begin
    return exists (select from {schema}.installation where only_row and server = {schema}.server_key() and copy_cause is null);
end $$;

-- Whether an operator has just resumed effects after the restore that led to this server. A process that notices that restore
-- late must not pause them again. Another restore changes the server_key. The limit is for an original that worked on after the resume.
create function {schema}.just_resumed(i {schema}.installation) returns boolean
language plpgsql stable as $$
begin
    return (i.resumed_on = {schema}.server_key() and i.resumed_at > now() - interval '15 minutes') is true;
end $$;

create function {schema}.present_location() returns {schema}.location
language plpgsql as $$
declare
    here {schema}.location;
begin
    -- After a promotion, the new timeline is here until the first checkpoint has it.
    here.timeline := (pg_catalog.pg_control_recovery()).min_recovery_end_timeline;
    here.timeline := greatest(here.timeline, (pg_catalog.pg_control_checkpoint()).timeline_id);
    here.system_identifier := (pg_catalog.pg_control_system()).system_identifier;
    here.major_version := pg_catalog.current_setting('server_version_num')::integer / 10000;
    here.database_oid := (select oid from pg_catalog.pg_database where datname = pg_catalog.current_database());
    here.table_oid := '{schema}.location'::regclass::oid;
    return here;
end $$;

-- How the present location differs from the stored one. The change is null if it does not.
create function {schema}.location_change(out change text, out cause text)
language plpgsql as $$
declare
    here {schema}.location := {schema}.present_location();
    was  record;
begin
    select *, xmin = written_by as same_files into was from {schema}.location;
    if not found then
        raise object_not_in_prerequisite_state using message = 'the table {schema}.location is empty, as in the middle of a restore';
    elsif here.system_identifier <> was.system_identifier then
        if was.same_files and here.major_version > was.major_version then
            change := 'promotion';
            cause := format('it was upgraded from PostgreSQL %s to %s', was.major_version, here.major_version);
        else
            change := 'copy';
            cause := format('it was made in the PostgreSQL cluster %s, and is now in %s', was.system_identifier, here.system_identifier);
        end if;
    elsif here.database_oid <> was.database_oid then
        select case when datistemplate and {schema}.is_unused() then 'template' else 'copy' end, format('it was made in the database %I', datname)
        into change, cause from pg_catalog.pg_database where oid = was.database_oid;
        if not found then
            change := 'restore';
            cause := 'it was loaded in place of a database that is gone';
        end if;
    elsif here.table_oid <> was.table_oid then
        select 'copy', format('it was made in the schema %s', relnamespace::regnamespace) into change, cause from pg_catalog.pg_class where oid = was.table_oid;
        if not found then
            change := 'restore';
            cause := 'its tables were dropped and loaded again';
        end if;
    elsif not was.same_files then
        change := 'restore';
        cause := 'its rows were loaded again';
    elsif here.timeline <> was.timeline then
        -- A standby that followed its primary to the end received its last record by streaming.
        change := case when pg_catalog.pg_last_wal_receive_lsn() >= pg_catalog.pg_last_wal_replay_lsn() then 'promotion' else 'restore' end;
        cause := format(case change when 'promotion' then 'a standby was promoted' else 'it was recovered from a backup, or from a standby that had fallen behind' end
            || ' (timeline %s, from %s)', here.timeline, was.timeline);
    end if;
end $$;

-- Whether the last record that this promoted standby replayed is its primary's shutdown checkpoint, after which nothing
-- was written. That record alone names its own place as the redo point, 26 bytes in. Only a superuser can read the log.
create function {schema}.replayed_a_shutdown() returns boolean
language plpgsql as $$
declare
    record_size constant integer := 120;
    start       pg_lsn := pg_catalog.pg_last_wal_replay_lsn() - record_size;
    redo        bytea;
begin
    if start is null or not pg_catalog.has_function_privilege('pg_catalog.pg_read_binary_file(text, bigint, bigint, boolean)', 'execute') then
        return false;
    end if;
    select pg_catalog.pg_read_binary_file('pg_wal/' || file_name, file_offset + 26, 8, true) into redo from pg_catalog.pg_walfile_name_offset(start);
    return length(redo) = 8 and start - '0/0' = (select sum(get_byte(redo, i) * 256::numeric ^ i) from generate_series(0, length(redo) - 1) i);
end $$;
revoke execute on function {schema}.replayed_a_shutdown() from public;

create function {schema}.is_unused() returns boolean
language plpgsql stable as $$
begin
    return not (exists (select from {schema}.heartbeat) or exists (select from {schema}.effect_runner) or exists (select from {schema}.consumer_position)
        or exists (select from {schema}.inbox_batch) or exists (select from {schema}.outbox) or exists (select from {schema}.timer)
        or exists (select from {schema}.effect));
end $$;

create function {schema}.store_location() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    delete from {schema}.location;
    insert into {schema}.location
    select true, system_identifier, timeline, major_version, database_oid, table_oid, '0' from {schema}.present_location();
    update {schema}.location set written_by = xmin;
    update {schema}.installation set server = {schema}.server_key(), checked_at = now(), copy_cause = null;
end $$;
revoke execute on function {schema}.store_location() from public;
select {schema}.store_location();
-- The server has not just changed, so no effect runner need wait for word of that.
update {schema}.installation set checked_at = now() - interval '1 minute';

-- Makes a copy a new installation. What was waiting to leave is the original's to send.
create function {schema}.detach_from_original() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    update {schema}.installation
    set original_id = id, id = gen_random_uuid(), promoted_at = null, effects_paused_at = null, effects_paused_for = null, restore_detected_at = null;
    update {schema}.relay_lease set token = null, transactional_id = null, marker_group = null;
    truncate {schema}.timer, {schema}.outbox, {schema}.outbox_hold, {schema}.outbox_delivery, {schema}.outbox_archive, {schema}.outbox_mark,
        {schema}.outbox_republish, {schema}.relay_unsettled, {schema}.heartbeat, {schema}.effect_runner, {schema}.effect_restore;
    with dropped as (delete from {schema}.effect where finished_at is null returning key)
    delete from {schema}.effect_attempt where key in (select key from dropped);
    perform {schema}.advance_sequences();
    perform {schema}.store_location();
end $$;
revoke execute on function {schema}.detach_from_original() from public;

-- Does the least that is safe after a change of location. Any role may call it, since it only acts on what it finds.
create function {schema}.check_location() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    known   {schema}.installation;
    moved   record;
    resumed boolean;
begin
    select * into known from {schema}.installation where server is distinct from {schema}.server_key() for no key update;
    if not found then
        return;
    end if;
    -- pg_restore loads the rows, then sets the sequences, then makes keys, and triggers last.
    if exists (select from pg_class c where relnamespace = '{schema}'::regnamespace and relkind = 'r'
               and not exists (select from pg_index where indrelid = c.oid and indisprimary))
        or not exists (select from pg_trigger where tgrelid = '{schema}.consumer_position'::regclass) then
        raise object_not_in_prerequisite_state using message = 'the schema {schema} lacks keys or triggers, as in the middle of a restore';
    end if;
    select * into moved from {schema}.location_change();
    if moved.change = 'template' then
        perform {schema}.detach_from_original();
        return;
    end if;
    if not exists (select from {schema}.location where xmin = written_by) then
        perform {schema}.advance_sequences();
    end if;
    if moved.change = 'copy' or known.copy_cause is not null then
        -- The stored location stays the original's. Nothing is added to the audit trail, which may still be replicated to here.
        update {schema}.installation set server = {schema}.server_key(), checked_at = now(), copy_cause = coalesce(copy_cause, moved.cause);
        return;
    end if;

    -- An operator who paused and resumed effects before any process ran has dealt with this restore.
    resumed := {schema}.just_resumed(known);
    perform {schema}.store_location();
    update {schema}.installation set resumed_on = server where resumed;
    update {schema}.effect_runner set state = 'running' where state = 'survived';
    if moved.change = 'promotion' then
        update {schema}.installation set promoted_at = now();
        update {schema}.effect_runner set state = case when {schema}.replayed_a_shutdown() then 'stopped' else 'awaited' end
        where state = 'running' and renewed_at > (select max(renewed_at) from {schema}.effect_runner) - interval '15 seconds';
    elsif moved.change = 'restore' and not resumed then
        update {schema}.installation
        set effects_paused_at = coalesce(effects_paused_at, now()), effects_paused_for = 'the database went back in time: ' || moved.cause, restore_detected_at = now();
    end if;
    if moved.change is not null then
        insert into {schema}.audit (actor, action, subject, reason) values ('oncepost', moved.change || ' detected', 'this database', moved.cause);
    end if;
end $$;
