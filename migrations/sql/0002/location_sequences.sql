-- Sets each sequence past the values that are stored. Logical replication copies rows
-- and leaves sequences at their start. Any role may call it, since it only moves them forward.
create function {schema}.advance_sequences() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set lock_timeout = '2s' as $$
declare
    counter record;
    drawn   bigint;
    stored  bigint;
    early   bigint;
begin
    perform from {schema}.installation for no key update; -- two callers could set a sequence back
    for counter in
        select pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass as sequence, case attrelid
            -- No index of these two begins with the column.
            when '{schema}.outbox'::regclass then
                'select greatest((select max(seq) from {schema}.outbox where held), (select max(seq) from {schema}.outbox where not held))'
            when '{schema}.outbox_delivery'::regclass then
                'select max(id) from (select id from {schema}.outbox_delivery order by delivered_at desc limit 1000) latest'
            else format('select max(%I) from %s', attname, attrelid::regclass) end as highest,
            attrelid = '{schema}.outbox'::regclass as orders_events
        from pg_attribute join pg_class c on c.oid = attrelid
        where attidentity <> '' and relkind = 'r' and relnamespace = '{schema}'::regnamespace
        union all
        select '{schema}.inbox_batch_id'::regclass, 'select max(id) from {schema}.inbox_batch', false
    loop
        execute counter.highest into stored;
        continue when coalesce(stored, 0) <= coalesce(pg_sequence_last_value(counter.sequence), 0);
        if counter.orders_events then
            lock table {schema}.outbox in share row exclusive mode;
        end if;
        drawn := coalesce(pg_sequence_last_value(counter.sequence), 0);
        perform setval(counter.sequence, greatest(stored, drawn));
        continue when not counter.orders_events;
        -- Events that were enqueued since the move drew low numbers, and would overtake those that it brought.
        for early in
            select seq from {schema}.outbox
            where not held and seq <= drawn and created_at > (select max(created_at) from {schema}.outbox where seq > drawn) order by seq
        loop
            update {schema}.outbox set seq = default where not held and seq = early;
        end loop;
    end loop;
end $$;
