-- For the timers that a message scheduled.
create index timer_receipt on {schema}.timer (inbox_batch) where inbox_batch is not null;
-- For a key's story.
create index timer_key on {schema}.timer (substring(key for 200), scheduled_at) where key is not null;

-- Counts the timers, reading no more than max_timers index entries. Any role may call it, since it tells only counts and times.
create function {schema}.count_timers(
    max_timers integer, out waiting bigint, out estimated boolean, out overdue bigint, out lateness interval, out next_due timestamptz
) language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
    -- A timer that was scheduled for a time in the past is late only since then.
    select count(*), count(*) filter (where due_at <= now()), greatest(now() - min(greatest(due_at, scheduled_at)) filter (where due_at <= now()), '0'), min(due_at)
    into waiting, overdue, lateness, next_due
    from (select due_at, scheduled_at from {schema}.timer order by due_at, scheduled_at limit max_timers) earliest;

    estimated := waiting = max_timers;
    if estimated then
        -- The running count is the fresher, but a crash or a failover resets it.
        select greatest(waiting, case when pg_stat_get_live_tuples(oid) >= waiting then pg_stat_get_live_tuples(oid) else reltuples::bigint end)
        into waiting from pg_class where oid = '{schema}.timer'::regclass;
    end if;
end $$;
