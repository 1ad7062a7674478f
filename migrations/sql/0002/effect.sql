alter table {schema}.effect
    add column trace_state text,
    -- Null if version 1 recorded the effect. Its receipt then has the tenant.
    add column tenant text collate "C",
    -- When an effect for a later time was recorded. Its created_at is then that later time, so that
    -- its age counts from there, and the index on (state, created_at) keeps it out of the backlog.
    add column recorded_at timestamptz,
    -- Its last claim was for a local job, which leaves nothing behind unless it commits.
    add column local boolean not null default false,
    -- When it was first cancelled, whether or not that stopped it.
    add column cancelled_at timestamptz,
    drop constraint effect_state_check,
    -- The stored rows passed a stricter check, so they are not read again.
    add constraint effect_state_check check (state in
        ('pending', 'running', 'answered', 'unknown', 'succeeded', 'declined', 'cancelled')) not valid;

-- How long finished effects are kept, for each kind whose runner has stated it.
create table {schema}.effect_retention (
    kind      text collate "C" primary key,
    retention interval not null
);

-- The restores that may have lost an attempt at an effect with these times.
--   was_due:   false if the restored copy had the effect, and its time had not come when effects were resumed.
--   old_cause: its message is from before the resume. If not, only a request that was sent again can have led to an attempt.
--   lost_from: the earliest time of such an attempt.
-- An effect that was recorded again after the restore may have had another time at first, so its time proves nothing.
create function {schema}.effect_restores(origin_at timestamptz, recorded_at timestamptz, created_at timestamptz, cleared_at timestamptz)
returns table (was_due boolean, old_cause boolean, lost_from timestamptz) language sql stable as $$
    select (recorded_at <= r.lost_from and created_at > r.resumed_at) is not true, origin_at <= r.resumed_at,
        greatest(r.lost_from, case when recorded_at <= r.lost_from then created_at end)
    from {schema}.effect_restore r
    where coalesce(recorded_at, created_at) < r.resumed_at + interval '7 days' and (cleared_at is null or cleared_at < r.detected_at)
$$;

-- While this database may have lost attempts and effects have not been resumed, the time from which it may have. Otherwise null.
create function {schema}.effects_in_doubt_from() returns timestamptz
language plpgsql as $$
declare
    i    record;
    here text := {schema}.server_key();
begin
    select * into i from {schema}.installation;
    if i.server is distinct from here then
        if (select change <> 'template' from {schema}.location_change()) then
            return i.effects_alive_at;
        end if;
        i.checked_at := clock_timestamp();
    end if;
    if i.restore_detected_at is not null or i.promoted_at is not null or i.copy_cause is not null then
        return i.effects_alive_at;
    end if;
    -- A snapshot looks like a restart, until a runner or a sender of heartbeats has vouched for it.
    if i.effects_alive_at < i.checked_at then
        if not exists (select from {schema}.effect_runner where server = here) and (
            select bool_and(server is distinct from here) from {schema}.heartbeat
            where in_kafka is not false and created_at < i.checked_at and beat_at > i.effects_alive_at - interval '1 minute')
        then
            return i.effects_alive_at;
        end if;
    end if;
    return null;
end $$;

-- The next two run as their owner, so that whoever records effects needs no right to read or change them.

-- Cancels the tenant's effect that has the first of the keys, and says what came of it. own_key is that of the
-- effect whose follow-up or work is calling, if any. The row stays locked, so no claim or follow-up can overtake the caller's commit.
create function {schema}.stop_effect(for_tenant text, keys text[], own_key text) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    wanted     text;
    e          record;
    stoppable  boolean;
    doubt_from timestamptz;
begin
    foreach wanted in array keys loop
        select key, kind, state, local, declined, ambiguous_since, cancelled_at, origin_at, recorded_at, created_at, cleared_at into e
        from {schema}.effect
        where key = wanted and for_tenant = coalesce(tenant,
            (select tenant from {schema}.consumer_inbox where batch = inbox_batch and slot = inbox_slot limit 1), 'default')
        for update;
        exit when found;
    end loop;
    if e.key is null then
        return 'missing';
    elsif e.state in ('cancelled', 'succeeded', 'declined') then
        return e.state;
    end if;

    -- Whoever was told that it is too late counts on the follow-up, so a second cancel cannot stop it either.
    stoppable := (e.state = 'pending' or e.state = 'running' and e.local)
        and e.declined is null and e.ambiguous_since is null and e.cancelled_at is null and e.key <> own_key;
    -- A restore that loses a local job's attempt loses its work too.
    if stoppable and not e.local then
        doubt_from := {schema}.effects_in_doubt_from();
        if doubt_from is not null and (e.recorded_at <= doubt_from and e.created_at > clock_timestamp()) is not true
            or exists (select from {schema}.effect_restores(e.origin_at, e.recorded_at, e.created_at, e.cleared_at) where was_due)
        then
            stoppable := exists (select from {schema}.effect_runner where e.kind = any(local_kinds));
        end if;
    end if;

    if not stoppable then
        -- Even a second cancel writes the row, so that a follow-up above Read Committed starts again and sees the caller's writes.
        update {schema}.effect set cancelled_at = coalesce(cancelled_at, now()) where key = e.key;
        return 'too_late';
    end if;
    update {schema}.effect
    set state = 'cancelled', token = null, cancelled_at = now(), finished_at = now(),
        keep_until = clock_timestamp() + coalesce((select retention from {schema}.effect_retention r where r.kind = e.kind), interval '30 days')
    where key = e.key;
    return 'cancelled';
end $$;
revoke execute on function {schema}.stop_effect from public;

-- Puts a new effect in the place of a cancelled one with its name, whose key no provider has seen.
-- The attempts stay, because a runner takes the loss of its last one for a restore.
create function {schema}.replace_cancelled_effect(
    key text, kind text, payload bytea, inbox_batch bigint, inbox_slot integer, trace_parent text, trace_state text,
    origin_at timestamptz, tenant text, name text, due_at timestamptz
) returns boolean language sql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
    with replaced as (
        update {schema}.effect e
        set kind = $2, payload = $3, inbox_batch = $4, inbox_slot = $5, trace_parent = $6, trace_state = $7, origin_at = $8,
            created_at = $11, due_at = $11, recorded_at = case when $11 > now() then now() end,
            state = 'pending', tries = 0, local = false, cancelled_at = null, finished_at = null, keep_until = null,
            origin_tenant = null, origin_keys = null
        where (e.key, e.tenant, e.name) = ($1, $9, $10) and e.state = 'cancelled'
        returning 1)
    select exists (select from replaced)
$$;
revoke execute on function {schema}.replace_cancelled_effect from public;
