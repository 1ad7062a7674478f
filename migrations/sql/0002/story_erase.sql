-- These run as their owner, so that an operator can remove content without the right to write any.

-- Removes the results of the receipts at these batches and slots, and counts those that had one.
create function {schema}.erase_results(batches bigint[], slots integer[]) returns bigint
language sql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
    with wanted as (select batch, array_agg(slot) as slots from unnest(batches, slots) w(batch, slot) group by batch),
    stored as materialized (
        select id, array(select n::integer from unnest(results) with ordinality r(result, n) where result is not null and n = any(w.slots)) as slots
        from {schema}.inbox_batch join wanted w on w.batch = id order by id for no key update of inbox_batch),
    changed as (
        update {schema}.inbox_batch b set erased = b.erased || s.slots,
            results = array(select case when n <> all(s.slots) then result end from unnest(b.results) with ordinality r(result, n) order by n)
        from stored s where b.id = s.id and s.slots <> '{}')
    select coalesce(sum(cardinality(slots)), 0) from stored
$$;

-- Deletes quarantined records, and counts them. One that has an identity leaves a receipt,
-- refused and with a payload_hash of zeros, which makes all later content under that identity a repeat.
create function {schema}.erase_quarantined(ids bigint[]) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    erased_count bigint;
begin
    -- In order, so that two operators cannot deadlock.
    perform from {schema}.consumer_position
    where (consumer, topic, partition) in (select consumer, topic, partition from {schema}.quarantine where id = any(ids))
    order by consumer, topic, partition for update;

    with gone as (
        delete from {schema}.quarantine where id = any(ids) returning id, consumer, topic, partition, key, tenant, source, message_id),
    identified as materialized (
        select nextval('{schema}.inbox_batch_id') as batch, * from gone where message_id is not null and tenant is not null),
    claimed as (
        insert into {schema}.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash)
        select batch, 1, consumer, tenant, coalesce(source, ''), message_id, decode(repeat('00', 32), 'hex') from identified order by message_id, id
        on conflict do nothing returning batch),
    -- With no offset, since a seek takes the oldest receipt's offset for the place where the receipts begin.
    results as (
        insert into {schema}.inbox_batch (id, consumer, topic, partition, refused, results, content_hash, erased, key_tags, key_checks)
        select batch, consumer, topic, partition, '{t}', '{null}', '', '{1}',
            array_remove(array[{schema}.key_tag(nullif(key, ''))], null), {schema}.key_check(nullif(key, ''))
        from identified join claimed using (batch)),
    -- As after a discard, the worker replays what the records held, and a run of failures ends.
    released as (
        update {schema}.consumer_position p set replay_due = true, updated_at = now(), failures = least(failures, 0),
            held = (
                select count(*) from {schema}.quarantine q
                where (q.consumer, q.topic, q.partition) = (p.consumer, p.topic, p.partition) and holds is not null and id <> all(ids)),
            stalled_cause = case when stalled_row = any(ids) or stalled_message_id in (select message_id from gone) then '[erased]' else stalled_cause end
        where (consumer, topic, partition) in (select consumer, topic, partition from gone))
    select count(*) into erased_count from gone;
    return erased_count;
end $$;

-- Removes the payload, the answer and the attempts' texts of each effect that has finished or can still be
-- cancelled. It returns the others, whose runner needs the payload to find out what the provider did.
create function {schema}.erase_effects(keys text[]) returns setof text
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    e record;
begin
    for e in
        select key, state, finished_at, cancelled_at, coalesce(tenant,
            (select tenant from {schema}.consumer_inbox where batch = inbox_batch and slot = inbox_slot limit 1), 'default') as tenant
        from {schema}.effect where key = any(keys) order by key for update
    loop
        if e.state = 'pending' then
            if {schema}.stop_effect(e.tenant, array[e.key], '') = 'cancelled' then
                e.state := 'cancelled';
            else
                -- Its follow-up must not hear of a cancel that the service never asked for.
                update {schema}.effect set cancelled_at = e.cancelled_at where key = e.key;
            end if;
        end if;
        if e.state in ('succeeded', 'declined', 'cancelled') then
            update {schema}.effect set payload = null, answer = null where key = e.key;
            update {schema}.effect_attempt set detail = '[erased]' where key = e.key and detail <> '';
        else
            return next e.key;
        end if;
    end loop;
end $$;

-- Replaces what matches the pattern in the reasons of these entries of the audit trail, and in the console's
-- copies of them; or, if ids is null, in all of the console's. Who did what, and when, stays.
create function {schema}.erase_reasons(ids bigint[], pattern text) returns void
language sql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
    update {schema}.console_repair set reason = regexp_replace(reason, pattern, '[erased]', 'g')
    where reason ~ pattern and (ids is null or reason in (select reason from {schema}.audit where id = any(ids)));
    update {schema}.audit set reason = regexp_replace(reason, pattern, '[erased]', 'g') where id = any(ids)
$$;

revoke execute on function {schema}.erase_results, {schema}.erase_quarantined, {schema}.erase_effects, {schema}.erase_reasons from public;
