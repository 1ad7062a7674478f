-- One row for each waiting timer. Firing and cancelling both delete it, so only one of them can succeed.
create table {schema}.timer (
    due_at       timestamptz not null,
    scheduled_at timestamptz not null default clock_timestamp(), -- orders the timers that are due at one instant
    inbox_batch  bigint,
    inbox_slot   integer,
    tenant       text collate "C" not null default 'default',
    name         text collate "C" not null,
    -- The event, as in the outbox.
    id           text not null,
    type         text not null,
    topic        text collate "C" not null,
    key          bytea,
    value        bytea,
    headers      bytea[],
    source       text,
    content_type text,
    trace_parent text,
    primary key (tenant, name)
) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 50000, vacuum_truncate = false);
create index timer_due on {schema}.timer (due_at, scheduled_at);

-- Checks a timer's name, and returns its tenant.
create function {schema}.check_timer(name text, tenant text) returns text language plpgsql as $$
begin
    if coalesce(octet_length(name), 0) not between 1 and 1024 then
        raise invalid_parameter_value using message = 'outbox: invalid timer: the name must be 1 to 1024 bytes long';
    end if;
    return {schema}.acting_tenant(tenant, 'outbox: invalid timer: ');
end $$;

-- Schedules an event in place of any that waits under the name, and returns its ID. The arguments from topic to max_bytes are enqueue's.
create function {schema}.schedule(
    name text, at timestamptz, topic text, type text, key bytea, value bytea,
    id text default null, content_type text default null, headers bytea[] default null,
    source text default null, trace_parent text default null, max_bytes integer default 1000000, tenant text default null
) returns text language plpgsql as $$
declare
    problem text := {schema}.time_problem(at);
    link    record;
begin
    tenant := {schema}.check_timer(name, tenant);
    if problem is not null then
        raise invalid_parameter_value using message = 'outbox: invalid timer: ' || problem;
    end if;
    perform {schema}.check_event(topic, type, key, value, id, content_type, headers, source, trace_parent, max_bytes);

    link := {schema}.link_to_claim('event', key, nullif(id, ''));
    id := coalesce(link.id, gen_random_uuid()::text);
    insert into {schema}.timer (tenant, name, due_at, id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot)
    values (tenant, name, at, id, type, topic, key, value, nullif(array(select unnest(headers)), '{}'),
            nullif(source, ''), nullif(content_type, ''), nullif(trace_parent, ''), link.batch, link.slot)
    on conflict on constraint timer_pkey do update set
        due_at = excluded.due_at, scheduled_at = excluded.scheduled_at, inbox_batch = excluded.inbox_batch, inbox_slot = excluded.inbox_slot,
        id = excluded.id, type = excluded.type, topic = excluded.topic, key = excluded.key, value = excluded.value, headers = excluded.headers,
        source = excluded.source, content_type = excluded.content_type, trace_parent = excluded.trace_parent;
    return id;
end $$;

-- The table swings between empty and huge, and a plan cached while it was empty would
-- read all of it later. So the functions below leave the planner only an index.

-- Returns true if it stopped a timer, and false if none waits under the name.
create function {schema}.cancel(name text, tenant text default null) returns boolean
language plpgsql set enable_seqscan = off as $$
begin
    tenant := {schema}.check_timer(name, tenant);
    loop
        delete from {schema}.timer t where t.tenant = cancel.tenant and t.name = cancel.name;
        if found then
            return true;
        end if;
        -- The delete may have waited for a transaction that cancelled the timer and scheduled it again, in a row that it could not see.
        perform from {schema}.timer t where t.tenant = cancel.tenant and t.name = cancel.name;
        if not found then
            return false;
        end if;
    end loop;
end $$;

-- The first timer at or after a place in the order, or nulls. Any role may call it, since it tells only a time.
create function {schema}.next_timer(inout due_at timestamptz, inout scheduled_at timestamptz)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_sort = off set plan_cache_mode = force_generic_plan as $$
begin
    select t.due_at, t.scheduled_at into due_at, scheduled_at from {schema}.timer t
    where (t.due_at, t.scheduled_at) >= (next_timer.due_at, next_timer.scheduled_at) order by t.due_at, t.scheduled_at limit 1;
end $$;

-- Turns the first due timers at or after a place into events. It passes over one that an open transaction
-- is moving or cancelling. It runs as its owner, so that the relay needs no right to write an event.
create function {schema}.fire_timers(
    from_due_at timestamptz, from_scheduled_at timestamptz, max_timers integer, max_bytes bigint,
    out fired integer, out more boolean, out lateness interval
) language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    places tid[];
begin
    select array_agg(place) filter (where bytes_before < max_bytes), count(*) = max_timers or max(bytes_before) >= max_bytes into places, more
    from (
        select place, sum(bytes) over (rows unbounded preceding) - bytes as bytes_before
        from (
            select ctid as place, coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0) + coalesce(pg_column_size(headers), 0) as bytes
            from {schema}.timer where (due_at, scheduled_at) >= (from_due_at, from_scheduled_at) and due_at <= now()
            order by due_at, scheduled_at limit max_timers for update skip locked
        ) locked
    ) measured;
    more := coalesce(more, false);

    with due as (delete from {schema}.timer where ctid = any(places) returning *),
    enqueued as (
        insert into {schema}.outbox (id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot)
        select id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot from due order by due_at, scheduled_at)
    select count(*), coalesce(clock_timestamp() - min(greatest(due_at, scheduled_at)), '0') into fired, lateness from due;
end $$;
revoke execute on function {schema}.fire_timers from public;
