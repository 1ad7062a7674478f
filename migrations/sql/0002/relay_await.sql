-- A relay that has caught up waits here, so that it sees the next event within milliseconds at one round
-- trip for each wait. Writers do nothing to wake it: a NOTIFY could delay their commit, or fail it.
-- The longer there has been no event, the less often it looks.
create function {schema}.await_event(after_seq bigint, reserved int8multirange, quiet interval, longest interval) returns void
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    deadline constant timestamptz := pg_catalog.clock_timestamp() + longest;
    step     constant interval := least(greatest(quiet / 8, interval '0.9 ms'), interval '6 ms');
begin
    while pg_catalog.clock_timestamp() < deadline loop
        perform from {schema}.outbox where not held and seq > after_seq and not seq <@ reserved order by seq limit 1;
        exit when found;
        perform pg_catalog.pg_sleep_until(least(deadline, pg_catalog.clock_timestamp() + step));
    end loop;
end $$;
