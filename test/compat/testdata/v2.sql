-- Written by make database-snapshot. Names in braces are filled in by the test.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA oncepost;


CREATE TYPE oncepost.claim_state AS (
	status text,
	consumer text,
	first_name text,
	tenant text,
	source text,
	message_id text,
	content bytea,
	sent_at timestamp with time zone,
	batch bigint,
	place tid,
	key_tags text,
	key_checks bytea,
	events integer,
	effects integer
);


CREATE FUNCTION oncepost.acting_tenant(tenant text, prefix text) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    -- oncepost sets it to "=" and the tenant, or to "?" for a batch handler's messages of several tenants.
    handling text := coalesce(nullif(current_setting('oncepost.tenant', true), ''), '=default');
begin
    tenant := coalesce(tenant, ("oncepost".current_claim()).tenant);
    if octet_length(tenant) not between 1 and 255 then
        raise invalid_parameter_value using message = prefix || 'the tenant must be 1 to 255 bytes long';
    elsif tenant is null and handling = '?' then
        raise invalid_parameter_value using message = prefix || 'the batch has messages of several tenants, so give the argument tenant';
    end if;
    return coalesce(tenant, substr(handling, 2));
end $$;


CREATE FUNCTION oncepost.add_follow_up_keys(batch bigint, tags integer[], checks bytea[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
begin
    for i in 1 .. cardinality(tags) loop
        update "oncepost".inbox_batch set key_tags = key_tags || tags[i], key_checks = coalesce(key_checks, '') || checks[i]
        where id = batch and topic is null and key_tags is not null and coalesce(position(checks[i] in key_checks), 0) = 0;
    end loop;
end $$;


CREATE FUNCTION oncepost.advance_sequences() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '2s'
    AS $$
declare
    counter record;
    drawn   bigint;
    stored  bigint;
    early   bigint;
begin
    perform from "oncepost".installation for no key update; -- two callers could set a sequence back
    for counter in
        select pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass as sequence, case attrelid
            -- No index of these two begins with the column.
            when '"oncepost".outbox'::regclass then
                'select greatest((select max(seq) from "oncepost".outbox where held), (select max(seq) from "oncepost".outbox where not held))'
            when '"oncepost".outbox_delivery'::regclass then
                'select max(id) from (select id from "oncepost".outbox_delivery order by delivered_at desc limit 1000) latest'
            else format('select max(%I) from %s', attname, attrelid::regclass) end as highest,
            attrelid = '"oncepost".outbox'::regclass as orders_events
        from pg_attribute join pg_class c on c.oid = attrelid
        where attidentity <> '' and relkind = 'r' and relnamespace = '"oncepost"'::regnamespace
        union all
        select '"oncepost".inbox_batch_id'::regclass, 'select max(id) from "oncepost".inbox_batch', false
    loop
        execute counter.highest into stored;
        continue when coalesce(stored, 0) <= coalesce(pg_sequence_last_value(counter.sequence), 0);
        if counter.orders_events then
            lock table "oncepost".outbox in share row exclusive mode;
        end if;
        drawn := coalesce(pg_sequence_last_value(counter.sequence), 0);
        perform setval(counter.sequence, greatest(stored, drawn));
        continue when not counter.orders_events;
        -- Events that were enqueued since the move drew low numbers, and would overtake those that it brought.
        for early in
            select seq from "oncepost".outbox
            where not held and seq <= drawn and created_at > (select max(created_at) from "oncepost".outbox where seq > drawn) order by seq
        loop
            update "oncepost".outbox set seq = default where not held and seq = early;
        end loop;
    end loop;
end $$;


CREATE FUNCTION oncepost.await_event(after_seq bigint, reserved int8multirange, quiet interval, longest interval) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
declare
    deadline constant timestamptz := pg_catalog.clock_timestamp() + longest;
    step     constant interval := least(greatest(quiet / 8, interval '0.9 ms'), interval '6 ms');
begin
    while pg_catalog.clock_timestamp() < deadline loop
        perform from "oncepost".outbox where not held and seq > after_seq and not seq <@ reserved order by seq limit 1;
        exit when found;
        perform pg_catalog.pg_sleep_until(least(deadline, pg_catalog.clock_timestamp() + step));
    end loop;
end $$;


CREATE FUNCTION oncepost.bytes_beside_bytea(value text) RETURNS bytea
    LANGUAGE sql STABLE
    RETURN CASE WHEN ((value COLLATE "C") ~ '^\\x([0-9A-Fa-f]{2})*$'::text) THEN decode(substr(value, 3), 'hex'::text) ELSE convert_to(value, 'UTF8'::name) END;


CREATE FUNCTION oncepost.cancel(name text, tenant text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
begin
    tenant := "oncepost".check_timer(name, tenant);
    loop
        delete from "oncepost".timer t where t.tenant = cancel.tenant and t.name = cancel.name;
        if found then
            return true;
        end if;
        -- The delete may have waited for a transaction that cancelled the timer and scheduled it again, in a row that it could not see.
        perform from "oncepost".timer t where t.tenant = cancel.tenant and t.name = cancel.name;
        if not found then
            return false;
        end if;
    end loop;
end $$;


CREATE FUNCTION oncepost.cancel_effect(name_or_key text, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    -- A runner sets it for a follow-up or a local job, which cannot stop itself.
    own_key text := coalesce(current_setting('oncepost.effect', true), '');
begin
    if coalesce(octet_length(name_or_key), 0) not between 1 and 1024 then
        raise invalid_parameter_value using message = 'effect: invalid effect: the name or key must be 1 to 1024 bytes long';
    end if;
    tenant := "oncepost".acting_tenant(tenant, 'effect: invalid effect: ');
    return case "oncepost".stop_effect(tenant, array["oncepost".key_of_name(tenant, name_or_key), name_or_key], own_key)
        when 'cancelled' then 'stopped'
        when 'too_late' then 'too_late'
        when 'succeeded' then 'already_succeeded'
        when 'declined' then 'already_declined'
        when 'missing' then 'no_such_effect' end;
end $$;


CREATE FUNCTION oncepost.cause_id_of(consumer text, reason text, cause text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return 1 | ('x' || left(encode(sha256(convert_to(concat_ws(chr(10),
        (select cause_salt from "oncepost".installation where only_row),
        coalesce((select first_name from "oncepost".consumer_name where name = consumer), consumer),
        reason, case when reason <> 'held' then "oncepost".fault_of(cause) end), 'UTF8')), 'hex'), 16))::bit(64)::bigint;
end $$;


CREATE FUNCTION oncepost.check_event(topic text, type text, key bytea, value bytea, id text, content_type text, headers bytea[], source text, trace_parent text, max_bytes integer) RETURNS void
    LANGUAGE plpgsql
    AS $_$
declare
    problem text;
    element bytea;
    name    text;
    is_name boolean := true;
    -- RFC 3986: the characters that a URI reference may have, and then its parts.
    uri_characters constant text := '^([][A-Za-z0-9._~:/?#@!$&''()*+,;=-]|%[0-9A-Fa-f]{2})*$';
    uri_parts constant text := '^((([A-Za-z][A-Za-z0-9+.-]*:)?//([^]/?#@[]*@)?([[][0-9A-Za-z:._~-]+[]]|[^]/?#@:[]*)(:[0-9]*)?(/[^]?#[]*)?)'
        '|([A-Za-z][A-Za-z0-9+.-]*:/?|/)([^]/?#[][^]?#[]*)?|[^]/?#:[]+(/[^]?#[]*)?)?([?][^]#[]*)?(#[^]#[]*)?$';
    size    bigint := coalesce(octet_length(id), 0) + coalesce(octet_length(type), 0) + coalesce(octet_length(content_type), 0)
        + coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0);
begin
    problem := case
        when topic is null or topic collate "C" !~ '^[A-Za-z0-9._-]{1,249}$' or topic in ('.', '..') then
            format('the topic %L is not a Kafka topic name: 1 to 249 ASCII letters, digits, ".", "_" and "-"', left(topic, 260))
        when coalesce(octet_length(type), 0) not between 1 and 255 then 'the type must be 1 to 255 bytes long'
        when octet_length(id) > 1024 then 'the ID is over the limit of 1024 bytes'
        when octet_length(content_type) > 255 then 'the content type is over the limit of 255 bytes'
        when octet_length(source) > 1024 then 'the source is over the limit of 1024 bytes'
        when source collate "C" !~ uri_characters or source collate "C" !~ uri_parts then
            format('the source %L is not a URI reference, which CloudEvents requires; use one such as "/billing" or "urn:shop:billing", and percent-encode spaces and letters outside ASCII', source)
        when trace_parent collate "C" !~ '^([0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2})?$' then 'trace_parent is not a W3C traceparent'
        when cardinality(headers) % 2 <> 0 then 'headers must be pairs: name, value, name, value...'
    end;
    foreach element in array coalesce(headers, '{}') loop
        exit when problem is not null;
        size := size + coalesce(octet_length(element), 0) + 5;
        if is_name then
            name := convert_from(element, 'UTF8');
            problem := case
                when coalesce(octet_length(element), 0) not between 1 and 255 then 'a header''s name must be 1 to 255 bytes long'
                when lower(name collate "C") in ('ce_id', 'ce_source', 'ce_specversion', 'ce_time', 'ce_type', 'content-type') then
                    format('the relay writes the header %L; give the argument instead', name)
            end;
        end if;
        is_name := not is_name;
    end loop;
    if problem is null and size > coalesce(max_bytes, 1000000) then
        problem := format('it is %s bytes long, over the limit of %s; raise max_bytes if the topic takes more', size, coalesce(max_bytes, 1000000));
    end if;
    if problem is not null then
        raise invalid_parameter_value using message = 'outbox: invalid event: ' || problem;
    end if;
end $_$;


CREATE FUNCTION oncepost.check_location() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    known   "oncepost".installation;
    moved   record;
    resumed boolean;
begin
    select * into known from "oncepost".installation where server is distinct from "oncepost".server_key() for no key update;
    if not found then
        return;
    end if;
    -- pg_restore loads the rows, then sets the sequences, then makes keys, and triggers last.
    if exists (select from pg_class c where relnamespace = '"oncepost"'::regnamespace and relkind = 'r'
               and not exists (select from pg_index where indrelid = c.oid and indisprimary))
        or not exists (select from pg_trigger where tgrelid = '"oncepost".consumer_position'::regclass) then
        raise object_not_in_prerequisite_state using message = 'the schema "oncepost" lacks keys or triggers, as in the middle of a restore';
    end if;
    select * into moved from "oncepost".location_change();
    if moved.change = 'template' then
        perform "oncepost".detach_from_original();
        return;
    end if;
    if not exists (select from "oncepost".location where xmin = written_by) then
        perform "oncepost".advance_sequences();
    end if;
    if moved.change = 'copy' or known.copy_cause is not null then
        -- The stored location stays the original's. Nothing is added to the audit trail, which may still be replicated to here.
        update "oncepost".installation set server = "oncepost".server_key(), checked_at = now(), copy_cause = coalesce(copy_cause, moved.cause);
        return;
    end if;

    -- An operator who paused and resumed effects before any process ran has dealt with this restore.
    resumed := "oncepost".just_resumed(known);
    perform "oncepost".store_location();
    update "oncepost".installation set resumed_on = server where resumed;
    update "oncepost".effect_runner set state = 'running' where state = 'survived';
    if moved.change = 'promotion' then
        update "oncepost".installation set promoted_at = now();
        update "oncepost".effect_runner set state = case when "oncepost".replayed_a_shutdown() then 'stopped' else 'awaited' end
        where state = 'running' and renewed_at > (select max(renewed_at) from "oncepost".effect_runner) - interval '15 seconds';
    elsif moved.change = 'restore' and not resumed then
        update "oncepost".installation
        set effects_paused_at = coalesce(effects_paused_at, now()), effects_paused_for = 'the database went back in time: ' || moved.cause, restore_detected_at = now();
    end if;
    if moved.change is not null then
        insert into "oncepost".audit (actor, action, subject, reason) values ('oncepost', moved.change || ' detected', 'this database', moved.cause);
    end if;
end $$;


CREATE FUNCTION oncepost.check_timer(name text, tenant text) RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
    if coalesce(octet_length(name), 0) not between 1 and 1024 then
        raise invalid_parameter_value using message = 'outbox: invalid timer: the name must be 1 to 1024 bytes long';
    end if;
    return "oncepost".acting_tenant(tenant, 'outbox: invalid timer: ');
end $$;


CREATE FUNCTION oncepost.claim(consumer text, message_id text, content bytea, tenant text DEFAULT NULL::text, source text DEFAULT NULL::text, sent_at timestamp with time zone DEFAULT NULL::timestamp with time zone, key text DEFAULT NULL::text, OUT is_new boolean, OUT refused boolean, OUT result bytea, OUT erased boolean) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    state   "oncepost".claim_state := "oncepost".current_claim();
    stored  record;
    problem text := case
        when coalesce(octet_length(consumer), 0) not between 1 and 255 then 'the consumer name must be 1 to 255 bytes long'
        when coalesce(octet_length(message_id), 0) not between 1 and 1024 then 'the message ID must be 1 to 1024 bytes long'
        when octet_length(tenant) > 255 then 'the tenant is over the limit of 255 bytes'
        when octet_length(source) > 1024 then 'the source is over the limit of 1024 bytes'
        when content is null then 'the content is null; give what a repeat must match, or '''' if any repeat is a duplicate'
        when sent_at is not null then "oncepost".time_problem(sent_at)
    end;
begin
    if problem is not null then
        raise invalid_parameter_value using message = 'inbox: invalid operation: ' || problem;
    elsif state.status = 'new' then
        raise invalid_transaction_state using message = format('inbox: the claim of %L has no result yet; call set_result before the next claim', state.message_id),
            hint = 'select (claim(...)).* calls it once for each column; write select * from claim(...)';
    end if;
    state := null;
    select 'new', consumer, coalesce(nullif(tenant, ''), 'default'), coalesce(source, ''), message_id, sha256(content), sent_at, 0, 0
    into state.status, state.consumer, state.tenant, state.source, state.message_id, state.content, state.sent_at, state.events, state.effects;

    -- A commit whose wait for a synchronous standby is cancelled gives only a warning, which the caller must see.
    if current_setting('client_min_messages') = 'error' then
        perform set_config('client_min_messages', 'warning', true);
    end if;
    -- After a move by logical replication the sequences start anew.
    if not "oncepost".is_original() then
        if (select max(id) from "oncepost".inbox_batch) > coalesce(pg_sequence_last_value('"oncepost".inbox_batch_id'), 0) then
            perform "oncepost".advance_sequences();
        end if;
    end if;

    loop -- the receipt that the insert collides with may be pruned before it is read
        insert into "oncepost".consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash)
        values (nextval('"oncepost".inbox_batch_id'), 1, state.consumer, state.tenant, state.source, state.message_id, state.content)
        on conflict do nothing returning batch into state.batch;
        is_new := found;
        exit when is_new;
        -- A hash of zeros stands for a message that was erased from quarantine, and matches any content.
        select state.content = coalesce(nullif(b.content_hash, ''), i.payload_hash) or i.payload_hash = decode(repeat('00', 32), 'hex') as matches,
            coalesce(b.refused[i.slot], false) as refused, b.results[i.slot] as result, coalesce(i.slot = any(b.erased), false) as erased,
            b.caller is not null or cardinality(b.credentials) > 0 as has_owner
        into stored from "oncepost".consumer_inbox i left join "oncepost".inbox_batch b on b.id = i.batch
        where (i.message_id, i.consumer, i.tenant, i.source) = (state.message_id, state.consumer, state.tenant, state.source);
        exit when found;
    end loop;

    if is_new then
        state.first_name := coalesce((select first_name from "oncepost".consumer_name where name = state.consumer), state.consumer);
        set constraints "oncepost".claim_needs_result deferred; -- the caller may have made all constraints immediate
        insert into "oncepost".open_claim values (state.batch) returning ctid into state.place;
        select false, false, '' into refused, erased, state.key_checks;
        state := "oncepost".with_key(state, convert_to(key, 'UTF8'));
    elsif stored.has_owner or not stored.matches then
        -- Not unique_violation, which callers take for a harmless duplicate.
        raise sqlstate 'OP001' using message = format('inbox: conflict: the identity %L was already used %s', message_id,
            case when stored.has_owner then 'by a request whose result only its sender may read' else 'for other content' end);
    else
        -- The receipt may be visible before the standby has it. Locking it is a write, so this commit waits until then.
        if current_setting('synchronous_standby_names') <> '' then
            perform from "oncepost".consumer_inbox i
            where (i.message_id, i.consumer, i.tenant, i.source) = (state.message_id, state.consumer, state.tenant, state.source) for key share;
            if current_setting('synchronous_commit') <> 'remote_apply' then
                perform set_config('synchronous_commit', 'on', true);
            end if;
        end if;
        select 'duplicate', stored.refused, stored.result, stored.erased into state.status, refused, result, erased;
    end if;
    perform "oncepost".save_claim(state);
end $$;


CREATE FUNCTION oncepost.claim(consumer text, message_id text, content json, tenant text DEFAULT NULL::text, source text DEFAULT NULL::text, sent_at timestamp with time zone DEFAULT NULL::timestamp with time zone, key text DEFAULT NULL::text, OUT is_new boolean, OUT refused boolean, OUT result bytea, OUT erased boolean) RETURNS record
    LANGUAGE sql
    AS $$
    select * from "oncepost".claim(consumer, message_id, convert_to("oncepost".json_fingerprint(content::jsonb), 'UTF8'), tenant, source, sent_at, key)
$$;


CREATE FUNCTION oncepost.claim(consumer text, message_id text, content jsonb, tenant text DEFAULT NULL::text, source text DEFAULT NULL::text, sent_at timestamp with time zone DEFAULT NULL::timestamp with time zone, key text DEFAULT NULL::text, OUT is_new boolean, OUT refused boolean, OUT result bytea, OUT erased boolean) RETURNS record
    LANGUAGE sql
    AS $$
    select * from "oncepost".claim(consumer, message_id, convert_to("oncepost".json_fingerprint(content), 'UTF8'), tenant, source, sent_at, key)
$$;


CREATE FUNCTION oncepost.claim(consumer text, message_id text, content text, tenant text DEFAULT NULL::text, source text DEFAULT NULL::text, sent_at timestamp with time zone DEFAULT NULL::timestamp with time zone, key text DEFAULT NULL::text, OUT is_new boolean, OUT refused boolean, OUT result bytea, OUT erased boolean) RETURNS record
    LANGUAGE sql
    AS $$
    select * from "oncepost".claim(consumer, message_id, convert_to(content, 'UTF8'), tenant, source, sent_at, key)
$$;


CREATE FUNCTION oncepost.count_timers(max_timers integer, OUT waiting bigint, OUT estimated boolean, OUT overdue bigint, OUT lateness interval, OUT next_due timestamp with time zone) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    -- A timer that was scheduled for a time in the past is late only since then.
    select count(*), count(*) filter (where due_at <= now()), greatest(now() - min(greatest(due_at, scheduled_at)) filter (where due_at <= now()), '0'), min(due_at)
    into waiting, overdue, lateness, next_due
    from (select due_at, scheduled_at from "oncepost".timer order by due_at, scheduled_at limit max_timers) earliest;

    estimated := waiting = max_timers;
    if estimated then
        -- The running count is the fresher, but a crash or a failover resets it.
        select greatest(waiting, case when pg_stat_get_live_tuples(oid) >= waiting then pg_stat_get_live_tuples(oid) else reltuples::bigint end)
        into waiting from pg_class where oid = '"oncepost".timer'::regclass;
    end if;
end $$;


CREATE FUNCTION oncepost.current_claim() RETURNS oncepost.claim_state
    LANGUAGE plpgsql
    AS $$
declare
    saved jsonb := nullif(current_setting('oncepost.claim', true), '')::jsonb -> '"oncepost"';
begin
    if saved is null then
        return null;
    end if;
    return jsonb_populate_record(null::"oncepost".claim_state, saved);
end $$;


CREATE FUNCTION oncepost.derive_id(kind text, consumer text, tenant text, source text, message_id text, ordinal integer) RETURNS text
    LANGUAGE plpgsql STABLE STRICT
    AS $$
declare
    part  text;
    bytes bytea := '';
begin
    foreach part in array array[kind, consumer, tenant, source, message_id] loop
        bytes := bytes || int8send(octet_length(convert_to(part, 'UTF8'))) || convert_to(part, 'UTF8');
    end loop;
    bytes := substr(sha256(bytes || int4send(ordinal)), 1, 16);
    bytes := set_byte(set_byte(bytes, 6, get_byte(bytes, 6) & 15 | 128), 8, get_byte(bytes, 8) & 63 | 128);
    return encode(bytes, 'hex')::uuid::text;
end $$;


CREATE FUNCTION oncepost.detach_from_original() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    update "oncepost".installation
    set original_id = id, id = gen_random_uuid(), promoted_at = null, effects_paused_at = null, effects_paused_for = null, restore_detected_at = null;
    update "oncepost".relay_lease set token = null, transactional_id = null, marker_group = null;
    truncate "oncepost".timer, "oncepost".outbox, "oncepost".outbox_hold, "oncepost".outbox_delivery, "oncepost".outbox_archive, "oncepost".outbox_mark,
        "oncepost".outbox_republish, "oncepost".relay_unsettled, "oncepost".heartbeat, "oncepost".effect_runner, "oncepost".effect_restore;
    with dropped as (delete from "oncepost".effect where finished_at is null returning key)
    delete from "oncepost".effect_attempt where key in (select key from dropped);
    perform "oncepost".advance_sequences();
    perform "oncepost".store_location();
end $$;


CREATE FUNCTION oncepost.effect_restores(origin_at timestamp with time zone, recorded_at timestamp with time zone, created_at timestamp with time zone, cleared_at timestamp with time zone) RETURNS TABLE(was_due boolean, old_cause boolean, lost_from timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
    select (recorded_at <= r.lost_from and created_at > r.resumed_at) is not true, origin_at <= r.resumed_at,
        greatest(r.lost_from, case when recorded_at <= r.lost_from then created_at end)
    from "oncepost".effect_restore r
    where coalesce(recorded_at, created_at) < r.resumed_at + interval '7 days' and (cleared_at is null or cleared_at < r.detected_at)
$$;


CREATE FUNCTION oncepost.effects_in_doubt_from() RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
declare
    i    record;
    here text := "oncepost".server_key();
begin
    select * into i from "oncepost".installation;
    if i.server is distinct from here then
        if (select change <> 'template' from "oncepost".location_change()) then
            return i.effects_alive_at;
        end if;
        i.checked_at := clock_timestamp();
    end if;
    if i.restore_detected_at is not null or i.promoted_at is not null or i.copy_cause is not null then
        return i.effects_alive_at;
    end if;
    -- A snapshot looks like a restart, until a runner or a sender of heartbeats has vouched for it.
    if i.effects_alive_at < i.checked_at then
        if not exists (select from "oncepost".effect_runner where server = here) and (
            select bool_and(server is distinct from here) from "oncepost".heartbeat
            where in_kafka is not false and created_at < i.checked_at and beat_at > i.effects_alive_at - interval '1 minute')
        then
            return i.effects_alive_at;
        end if;
    end if;
    return null;
end $$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key bytea, value bytea, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers bytea[] DEFAULT NULL::bytea[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    link record;
begin
    perform "oncepost".check_event(topic, type, key, value, id, content_type, headers, source, trace_parent, max_bytes);
    link := "oncepost".link_to_claim('event', key, nullif(id, ''));
    id := coalesce(link.id, gen_random_uuid()::text);
    insert into "oncepost".outbox (id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot)
    values (id, type, topic, key, value, nullif(array(select unnest(headers)), '{}'),
            nullif(source, ''), nullif(content_type, ''), nullif(trace_parent, ''), link.batch, link.slot);
    return id;
end $$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key bytea, value json, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue(topic, type, key, convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 't'), source, trace_parent, max_bytes)
$$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key bytea, value jsonb, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue(topic, type, key, convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 't'), source, trace_parent, max_bytes)
$$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key bytea, value text, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue(topic, type, key, "oncepost".bytes_beside_bytea(value), id, content_type, "oncepost".header_bytes(headers, 't'), source, trace_parent, max_bytes)
$$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key text, value bytea, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue(topic, type, "oncepost".bytes_beside_bytea(key), value, id, content_type, "oncepost".header_bytes(headers, 't'), source, trace_parent, max_bytes)
$$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key text, value json, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue(topic, type, convert_to(key, 'UTF8'), convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 'f'), source, trace_parent, max_bytes)
$$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key text, value jsonb, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue(topic, type, convert_to(key, 'UTF8'), convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 'f'), source, trace_parent, max_bytes)
$$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key text, value text, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue(topic, type, convert_to(key, 'UTF8'), convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 'f'), source, trace_parent, max_bytes)
$$;


CREATE FUNCTION oncepost.enqueue_effect(kind text, payload bytea, key text DEFAULT NULL::text, name text DEFAULT NULL::text, at timestamp with time zone DEFAULT NULL::timestamp with time zone, tenant text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    AS $_$
declare
    visible constant text := '^[A-Za-z0-9][!-~]{0,254}$';
    rule    constant text := 'the %s %L must be 1 to 255 visible ASCII characters, the first a letter or a digit';
    claim   "oncepost".claim_state := "oncepost".current_claim();
    due     timestamptz := greatest(now(), at);
    origin  timestamptz := least(now(), claim.sent_at);
    link    record;
    problem text;
begin
    select nullif(key, ''), nullif(name, ''), nullif(trace_parent, '') into key, name, trace_parent;
    problem := case
        when kind is null or kind collate "C" !~ visible then format(rule, 'kind', left(kind, 260))
        when key is not null and name is not null then 'give a key or a name, not both'
        when key collate "C" !~ visible then format(rule, 'key', left(key, 260))
        when octet_length(name) > 1024 then 'the name is over the limit of 1024 bytes'
        when coalesce(key, name, claim.status) is null then 'with no claim in this transaction there is no message to derive the key from; give a key or a name'
        when octet_length(payload) > 1048576 then
            format('the payload is %s bytes long, over the limit of 1048576; store it in a table and pass its ID', octet_length(payload))
        when trace_parent collate "C" !~ '^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$' then 'trace_parent is not a W3C traceparent'
        when at is not null then "oncepost".time_problem(at)
    end;
    if problem is not null then
        raise invalid_parameter_value using message = 'effect: invalid effect: ' || problem;
    end if;
    tenant := "oncepost".acting_tenant(tenant, 'effect: invalid effect: ');
    link := "oncepost".link_to_claim('effect', convert_to(coalesce(name, key), 'UTF8'), coalesce(key, "oncepost".key_of_name(tenant, name)));

    insert into "oncepost".effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, origin_at, tenant, name, due_at, created_at, recorded_at)
    values (link.id, kind, payload, link.batch, link.slot, trace_parent, origin, tenant, name, due, due, case when due > now() then now() end)
    on conflict do nothing;
    if found then
        return link.id;
    elsif name is not null then
        if "oncepost".replace_cancelled_effect(link.id, kind, payload, link.batch, link.slot, trace_parent, null, origin, tenant, name, due) then
            return link.id;
        end if;
    end if;
    -- The caller's writes expect a call that will not be made, so they must not commit unawares.
    raise sqlstate 'OP002' using message = format('effect: an earlier effect has the key %L', link.id) || coalesce(', from the name ' || quote_literal(name), '');
end $_$;


CREATE FUNCTION oncepost.enqueue_effect(kind text, payload json, key text DEFAULT NULL::text, name text DEFAULT NULL::text, at timestamp with time zone DEFAULT NULL::timestamp with time zone, tenant text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue_effect(kind, convert_to(payload::text, 'UTF8'), key, name, at, tenant, trace_parent)
$$;


CREATE FUNCTION oncepost.enqueue_effect(kind text, payload jsonb, key text DEFAULT NULL::text, name text DEFAULT NULL::text, at timestamp with time zone DEFAULT NULL::timestamp with time zone, tenant text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue_effect(kind, convert_to(payload::text, 'UTF8'), key, name, at, tenant, trace_parent)
$$;


CREATE FUNCTION oncepost.enqueue_effect(kind text, payload text DEFAULT NULL::text, key text DEFAULT NULL::text, name text DEFAULT NULL::text, at timestamp with time zone DEFAULT NULL::timestamp with time zone, tenant text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue_effect(kind, convert_to(payload::text, 'UTF8'), key, name, at, tenant, trace_parent)
$$;


CREATE FUNCTION oncepost.erase_effects(keys text[]) RETURNS SETOF text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    e record;
begin
    for e in
        select key, state, finished_at, cancelled_at, coalesce(tenant,
            (select tenant from "oncepost".consumer_inbox where batch = inbox_batch and slot = inbox_slot limit 1), 'default') as tenant
        from "oncepost".effect where key = any(keys) order by key for update
    loop
        if e.state = 'pending' then
            if "oncepost".stop_effect(e.tenant, array[e.key], '') = 'cancelled' then
                e.state := 'cancelled';
            else
                -- Its follow-up must not hear of a cancel that the service never asked for.
                update "oncepost".effect set cancelled_at = e.cancelled_at where key = e.key;
            end if;
        end if;
        if e.state in ('succeeded', 'declined', 'cancelled') then
            update "oncepost".effect set payload = null, answer = null where key = e.key;
            update "oncepost".effect_attempt set detail = '[erased]' where key = e.key and detail <> '';
        else
            return next e.key;
        end if;
    end loop;
end $$;


CREATE FUNCTION oncepost.erase_quarantined(ids bigint[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    erased_count bigint;
begin
    -- In order, so that two operators cannot deadlock.
    perform from "oncepost".consumer_position
    where (consumer, topic, partition) in (select consumer, topic, partition from "oncepost".quarantine where id = any(ids))
    order by consumer, topic, partition for update;

    with gone as (
        delete from "oncepost".quarantine where id = any(ids) returning id, consumer, topic, partition, key, tenant, source, message_id),
    identified as materialized (
        select nextval('"oncepost".inbox_batch_id') as batch, * from gone where message_id is not null and tenant is not null),
    claimed as (
        insert into "oncepost".consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash)
        select batch, 1, consumer, tenant, coalesce(source, ''), message_id, decode(repeat('00', 32), 'hex') from identified order by message_id, id
        on conflict do nothing returning batch),
    -- With no offset, since a seek takes the oldest receipt's offset for the place where the receipts begin.
    results as (
        insert into "oncepost".inbox_batch (id, consumer, topic, partition, refused, results, content_hash, erased, key_tags, key_checks)
        select batch, consumer, topic, partition, '{t}', '{null}', '', '{1}',
            array_remove(array["oncepost".key_tag(nullif(key, ''))], null), "oncepost".key_check(nullif(key, ''))
        from identified join claimed using (batch)),
    -- As after a discard, the worker replays what the records held, and a run of failures ends.
    released as (
        update "oncepost".consumer_position p set replay_due = true, updated_at = now(), failures = least(failures, 0),
            held = (
                select count(*) from "oncepost".quarantine q
                where (q.consumer, q.topic, q.partition) = (p.consumer, p.topic, p.partition) and holds is not null and id <> all(ids)),
            stalled_cause = case when stalled_row = any(ids) or stalled_message_id in (select message_id from gone) then '[erased]' else stalled_cause end
        where (consumer, topic, partition) in (select consumer, topic, partition from gone))
    select count(*) into erased_count from gone;
    return erased_count;
end $$;


CREATE FUNCTION oncepost.erase_reasons(ids bigint[], pattern text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
    update "oncepost".console_repair set reason = regexp_replace(reason, pattern, '[erased]', 'g')
    where reason ~ pattern and (ids is null or reason in (select reason from "oncepost".audit where id = any(ids)));
    update "oncepost".audit set reason = regexp_replace(reason, pattern, '[erased]', 'g') where id = any(ids)
$$;


CREATE FUNCTION oncepost.erase_results(batches bigint[], slots integer[]) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
    with wanted as (select batch, array_agg(slot) as slots from unnest(batches, slots) w(batch, slot) group by batch),
    stored as materialized (
        select id, array(select n::integer from unnest(results) with ordinality r(result, n) where result is not null and n = any(w.slots)) as slots
        from "oncepost".inbox_batch join wanted w on w.batch = id order by id for no key update of inbox_batch),
    changed as (
        update "oncepost".inbox_batch b set erased = b.erased || s.slots,
            results = array(select case when n <> all(s.slots) then result end from unnest(b.results) with ordinality r(result, n) order by n)
        from stored s where b.id = s.id and s.slots <> '{}')
    select coalesce(sum(cardinality(slots)), 0) from stored
$$;


CREATE FUNCTION oncepost.fault_of(cause text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
    AS $_$
declare
    -- Each of these becomes a star.
    changing constant text := $$(?x)
          "(?:[^"\\]|\\.)*"? | \Y'(?:[^'\\]|\\.)*'\Y | `[^`]*` | \u201c[^\u201d]*\u201d | \u00ab[^\u00bb]*\u00bb  # quoted
        | \{.*\} | \[[^]]*[^]A-Za-z_-][^]]*\]                               # objects and lists, but no [tag]
        | =\([^)]*\) | =[^\s,;)"'(]+                                        # the value in name=value
        | [^\s"'(]+@[^\s"'),:]+ | \w+://[^\s"')]*[^\s"'):,] | [\w.-]+:\d+   # addresses
        | [^][\s.,:;/(){}=<>"'\\]*\d[^][\s.,:;/(){}=<>"'\\]*                # any word with a digit
        | \m(?:[a-f]{6,} | [A-Z]{16,} | [a-z]{2,6}_[a-z]*[A-Z][A-Za-z]{5,} | [a-z]{2,6}_[a-z]{5,}[A-Z][A-Za-z]*)\M  # IDs that happen to have none
        | \m(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\M$$;
    -- These look like values, and name the fault.
    naming constant text := $$(?x)
          SQLSTATE\ \w{5}
        | \m(?:constraint|relation|column|table|function|index|policy|role|field|header)\ "[A-Za-z_][\w.-]*"
        | \m(?:[Ss]tatus|[Cc]ode|HTTP|answered|returned)[\ :=]+[1-5]\d\d\M(?![.-]\w)
        | \m(?:code|status|reason)"?[:=]\ ?"?[A-Za-z_]+\M | "error":\ ?"[a-z_]+"
        | \mGo\ \S+\ within\ "[^"\d]*$$;
    stack  integer := strpos(cause, $$\ngoroutine $$);
    place  text;
    fault  text;
begin
    if stack > 0 then
        place := substring(cause from $$\\npanic\([^\\]*\\n\\t[^\\]*\\n(?:(?:internal/)?runtime[./][^\\]*\\n\\t[^\\]*\\n)*[^\\]*\\n\\t([^\\ ]*)$$);
        cause := left(cause, stack - 1);
    end if;
    -- A run of stars is one value, such as a date or a decimal.
    fault := regexp_replace(regexp_replace(cause, changing, '*', 'g'), $$\*(?:[-+ ,.:/]*\*)+$$, '*', 'g');
    if octet_length(cause) > 2000 and cause like '%...' then
        fault := left(fault, 120); -- the text was cut short, at a place that depends on its values
    end if;
    return concat_ws(chr(10), fault, place, (select string_agg(distinct name[1], chr(10)) from regexp_matches(cause, naming, 'g') name));
end $_$;


CREATE FUNCTION oncepost.fire_timers(from_due_at timestamp with time zone, from_scheduled_at timestamp with time zone, max_timers integer, max_bytes bigint, OUT fired integer, OUT more boolean, OUT lateness interval) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    places tid[];
begin
    select array_agg(place) filter (where bytes_before < max_bytes), count(*) = max_timers or max(bytes_before) >= max_bytes into places, more
    from (
        select place, sum(bytes) over (rows unbounded preceding) - bytes as bytes_before
        from (
            select ctid as place, coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0) + coalesce(pg_column_size(headers), 0) as bytes
            from "oncepost".timer where (due_at, scheduled_at) >= (from_due_at, from_scheduled_at) and due_at <= now()
            order by due_at, scheduled_at limit max_timers for update skip locked
        ) locked
    ) measured;
    more := coalesce(more, false);

    with due as (delete from "oncepost".timer where ctid = any(places) returning *),
    enqueued as (
        insert into "oncepost".outbox (id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot)
        select id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot from due order by due_at, scheduled_at)
    select count(*), coalesce(clock_timestamp() - min(greatest(due_at, scheduled_at)), '0') into fired, lateness from due;
end $$;


CREATE FUNCTION oncepost.group_quarantine() RETURNS integer
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
    with grouped as (
        update "oncepost".quarantine set cause_id = "oncepost".cause_id_of(consumer, reason, cause)
        where id = any(array(select id from "oncepost".quarantine where cause_id is null order by cause_id, id limit 1000 for update skip locked))
        returning 1)
    select count(*)::integer from grouped
$$;


CREATE FUNCTION oncepost.header_bytes(headers text[], beside_bytea boolean) RETURNS bytea[]
    LANGUAGE plpgsql
    AS $_$
declare
    element text;
    bytes   bytea[];
begin
    foreach element in array coalesce(headers, '{}') loop
        if beside_bytea then
            bytes := array_append(bytes, "oncepost".bytes_beside_bytea(element));
        -- A driver writes bytes in a list in the hex form, so a parameter could mean either. A literal is text.
        elsif element collate "C" ~ E'^\\\\x([0-9a-f]{2})*$' and strpos(current_query(), element) = 0 then
            raise invalid_parameter_value using message = format(
                'outbox: invalid event: the header %s may be text or bytes, such as a Buffer; send the key and the value as bytea, and the headers as bytea[]', left(element, 60));
        else
            bytes := array_append(bytes, convert_to(element, 'UTF8'));
        end if;
    end loop;
    return bytes;
end $_$;


CREATE FUNCTION oncepost.is_original() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from "oncepost".installation where only_row and server = "oncepost".server_key() and copy_cause is null);
end $$;


CREATE FUNCTION oncepost.is_unused() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return not (exists (select from "oncepost".heartbeat) or exists (select from "oncepost".effect_runner) or exists (select from "oncepost".consumer_position)
        or exists (select from "oncepost".inbox_batch) or exists (select from "oncepost".outbox) or exists (select from "oncepost".timer)
        or exists (select from "oncepost".effect));
end $$;


CREATE FUNCTION oncepost.json_fingerprint(value jsonb, depth integer DEFAULT 0) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT
    AS $$
declare
    number text;
    digits text;
begin
    if depth >= 64 and jsonb_typeof(value) in ('object', 'array') then
        raise invalid_parameter_value using message = 'inbox: invalid operation: the JSON nests deeper than the limit of 64';
    end if;
    case jsonb_typeof(value)
    when 'object' then
        return (select concat('{', string_agg(name || ':' || "oncepost".json_fingerprint(member, depth + 1), ',' order by left(name, -1) collate "C"), '}')
                from jsonb_each(value) m(key, member), concat(to_jsonb(key)) name);
    when 'array' then
        return (select concat('[', string_agg("oncepost".json_fingerprint(element, depth + 1), ',' order by n), ']')
                from jsonb_array_elements(value) with ordinality e(element, n));
    when 'number' then -- the significant digits and a power of ten, so 30.0 becomes 3e1
        number := value::text;
        digits := ltrim(replace(number, '.', ''), '-0');
        if digits = '' then
            return '0';
        end if;
        return concat(case when left(number, 1) = '-' then '-' end, rtrim(digits, '0'),
            'e' || nullif(length(digits) - length(rtrim(digits, '0')) - length(split_part(number, '.', 2)), 0));
    else
        return value::text;
    end case;
end $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE oncepost.installation (
    only_row boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    version integer NOT NULL,
    compatible_with integer NOT NULL,
    effects_paused_at timestamp with time zone,
    effects_paused_for text,
    restore_detected_at timestamp with time zone,
    effects_alive_at timestamp with time zone DEFAULT now() NOT NULL,
    server text,
    checked_at timestamp with time zone,
    copy_cause text,
    promoted_at timestamp with time zone,
    resumed_on text,
    resumed_at timestamp with time zone,
    original_id uuid,
    cause_salt uuid DEFAULT gen_random_uuid() NOT NULL,
    CONSTRAINT installation_only_row_check CHECK (only_row)
);


CREATE FUNCTION oncepost.just_resumed(i oncepost.installation) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (i.resumed_on = "oncepost".server_key() and i.resumed_at > now() - interval '15 minutes') is true;
end $$;


CREATE FUNCTION oncepost.keep_effect_origins(batches bigint[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    b      record;
    origin record;
begin
    for b in
        -- The concatenation reads the checks once, and not for each key.
        select id, cardinality(refused) as size, key_tags, key_slots, key_checks || ''::bytea as checks from "oncepost".inbox_batch
        where id = any(array(select distinct inbox_batch from "oncepost".effect where inbox_batch = any(batches) and origin_tenant is null)) order by id
    loop
        for origin in
            select slot, max(tenant) as tenant, array_agg(hash) filter (where hash is not null) as keys from (
                select slot, tenant, null::bytea as hash from "oncepost".consumer_inbox where batch = b.id
                union all
                select least(coalesce(slot, n::integer), b.size), null, int4send(tag) || substring(b.checks from n::integer * 8 - 7 for 8)
                from unnest(b.key_tags, b.key_slots) with ordinality k(tag, slot, n)) parts
            group by slot having max(tenant) is not null order by slot
        loop
            update "oncepost".effect set origin_tenant = origin.tenant, origin_keys = origin.keys
            where inbox_batch = b.id and inbox_slot = origin.slot and origin_tenant is null;
        end loop;
    end loop;
end $$;


CREATE FUNCTION oncepost.key_check(key bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE STRICT
    RETURN SUBSTRING(sha256(key) FROM 5 FOR 8);


CREATE FUNCTION oncepost.key_of_name(tenant text, name text) RETURNS text
    LANGUAGE sql STABLE
    RETURN oncepost.derive_id('effect'::text, ''::text, tenant, 'name'::text, name, 0);


CREATE FUNCTION oncepost.key_tag(key bytea) RETURNS integer
    LANGUAGE sql IMMUTABLE STRICT
    RETURN ((('x'::text || encode(SUBSTRING(sha256(key) FROM 1 FOR 4), 'hex'::text)))::bit(32))::integer;


CREATE FUNCTION oncepost.last_event_seq() RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    return coalesce(pg_sequence_last_value('"oncepost".outbox_seq_seq'), 0);
end $$;


CREATE FUNCTION oncepost.link_to_claim(kind text, key bytea, INOUT id text, OUT batch bigint, OUT slot integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    state "oncepost".claim_state := "oncepost".current_claim();
begin
    if state.status = 'duplicate' and id is null then
        raise invalid_transaction_state using message = format('inbox: %L is a duplicate, so it can have no new %s; check is_new', state.message_id, kind),
            hint = 'If it belongs to no message, give an event an id, or an effect a key or a name.';
    elsif state.batch is null then
        batch := "oncepost".link_to_request(key);
        slot := case when batch is not null then 1 end;
        return;
    end if;
    batch := state.batch;
    slot := 1;
    if id is null then
        id := "oncepost".derive_id(kind, state.first_name, state.tenant, state.source, state.message_id, case kind when 'event' then state.events else state.effects end);
        state.events := state.events + (kind = 'event')::integer;
        state.effects := state.effects + (kind = 'effect')::integer;
    end if;
    perform "oncepost".save_claim("oncepost".with_key(state, key));
end $$;


CREATE FUNCTION oncepost.link_to_request(key bytea) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
declare
    -- The schema, the batch, and whether its row is stored.
    request text[] := string_to_array(current_setting('oncepost.request', true), ' ');
begin
    if request[1] is distinct from '"oncepost"' then
        return null;
    end if;
    perform "oncepost".note_key(request[2]::bigint, request[3]::boolean, key);
    return request[2]::bigint;
end $$;


CREATE FUNCTION oncepost.location_change(OUT change text, OUT cause text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    here "oncepost".location := "oncepost".present_location();
    was  record;
begin
    select *, xmin = written_by as same_files into was from "oncepost".location;
    if not found then
        raise object_not_in_prerequisite_state using message = 'the table "oncepost".location is empty, as in the middle of a restore';
    elsif here.system_identifier <> was.system_identifier then
        if was.same_files and here.major_version > was.major_version then
            change := 'promotion';
            cause := format('it was upgraded from PostgreSQL %s to %s', was.major_version, here.major_version);
        else
            change := 'copy';
            cause := format('it was made in the PostgreSQL cluster %s, and is now in %s', was.system_identifier, here.system_identifier);
        end if;
    elsif here.database_oid <> was.database_oid then
        select case when datistemplate and "oncepost".is_unused() then 'template' else 'copy' end, format('it was made in the database %I', datname)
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


CREATE FUNCTION oncepost.name_lock(name text) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN hashtextextended(('oncepost consumer "oncepost" '::text || name), (0)::bigint);


CREATE FUNCTION oncepost.next_timer(INOUT due_at timestamp with time zone, INOUT scheduled_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    select t.due_at, t.scheduled_at into due_at, scheduled_at from "oncepost".timer t
    where (t.due_at, t.scheduled_at) >= (next_timer.due_at, next_timer.scheduled_at) order by t.due_at, t.scheduled_at limit 1;
end $$;


CREATE FUNCTION oncepost.note_key(batch bigint, is_stored boolean, key bytea) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    tags   integer[] := "oncepost".noted_tags();
    checks bytea := "oncepost".noted_checks();
    is_own boolean;
begin
    if coalesce(key, '') = '' or cardinality(tags) >= 1000 or position("oncepost".key_check(key) in checks) > 0 then
        return;
    end if;
    tags := tags || "oncepost".key_tag(key);
    checks := checks || "oncepost".key_check(key);
    perform set_config('oncepost.key_tags', tags::text, true), set_config('oncepost.key_checks', encode(checks, 'hex'), true);
    if is_stored then
        -- An update would read the index, which makes unrelated serializable claims fail each other.
        insert into "oncepost".inbox_batch as b (id, received_at, consumer, refused, results) values (batch, '-infinity', '', '{}', '{}')
        on conflict (id) do update set key_tags = tags, key_checks = checks returning b.received_at = now() into is_own;
        if not is_own then
            raise invalid_transaction_state using message = 'inbox: a key can be added only to a receipt of this transaction';
        end if;
    end if;
end $$;


CREATE FUNCTION oncepost.noted_checks() RETURNS bytea
    LANGUAGE sql STABLE
    RETURN decode(COALESCE(current_setting('oncepost.key_checks'::text, true), ''::text), 'hex'::text);


CREATE FUNCTION oncepost.noted_tags() RETURNS integer[]
    LANGUAGE sql STABLE
    RETURN (COALESCE(NULLIF(current_setting('oncepost.key_tags'::text, true), ''::text), '{}'::text))::integer[];


CREATE TABLE oncepost.location (
    only_row boolean DEFAULT true NOT NULL,
    system_identifier bigint NOT NULL,
    timeline integer NOT NULL,
    major_version integer NOT NULL,
    database_oid oid NOT NULL,
    table_oid oid NOT NULL,
    written_by xid NOT NULL,
    CONSTRAINT location_only_row_check CHECK (only_row)
);


CREATE FUNCTION oncepost.present_location() RETURNS oncepost.location
    LANGUAGE plpgsql
    AS $$
declare
    here "oncepost".location;
begin
    -- After a promotion, the new timeline is here until the first checkpoint has it.
    here.timeline := (pg_catalog.pg_control_recovery()).min_recovery_end_timeline;
    here.timeline := greatest(here.timeline, (pg_catalog.pg_control_checkpoint()).timeline_id);
    here.system_identifier := (pg_catalog.pg_control_system()).system_identifier;
    here.major_version := pg_catalog.current_setting('server_version_num')::integer / 10000;
    here.database_oid := (select oid from pg_catalog.pg_database where datname = pg_catalog.current_database());
    here.table_oid := '"oncepost".location'::regclass::oid;
    return here;
end $$;


CREATE FUNCTION oncepost.refuse_old_name() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    present text;
begin
    -- Waiting could deadlock with the rename, which may need the row just inserted.
    if not pg_try_advisory_xact_lock_shared("oncepost".name_lock(new.consumer)) then
        raise exception 'the consumer name "%" is being changed; try again', new.consumer using errcode = 'lock_not_available';
    end if;
    -- A snapshot from before a rename would not see it. This inserts nothing, takes
    -- no row lock, and gives a serialization failure if the row is newer than the snapshot.
    if current_setting('transaction_isolation') <> 'read committed' then
        insert into "oncepost".last_rename default values on conflict do nothing;
    end if;
    if exists (select from "oncepost".consumer_reset where consumer = new.consumer) then
        raise exception 'consumer "%" is being reset or removed; see oncepost status', new.consumer using errcode = 'lock_not_available';
    end if;
    select renamed_to into present from "oncepost".consumer_name where name = new.consumer;
    if present is not null then
        raise exception 'consumer "%" was renamed to "%"; use that name', new.consumer, present
            using errcode = 'object_not_in_prerequisite_state';
    end if;
    return null;
end $$;


CREATE FUNCTION oncepost.refuse_old_relay() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if exists (select from "oncepost".outbox_hold where scope = 'partition')
        or coalesce(old.transactional_id, old.marker_group) is not null and exists (select from "oncepost".relay_unsettled) then
        raise object_not_in_prerequisite_state using
            message = 'events wait for a Kafka partition, and this relay is too old to keep them in order; run a newer relay until they have gone out';
    end if;
    new.transactional_id := null;
    new.marker_group := null;
    return new;
end $$;


CREATE FUNCTION oncepost.refuse_open_claim() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
begin
    if exists (select from "oncepost".open_claim where ctid = new.ctid) then
        raise invalid_transaction_state using message = 'inbox: a new claim cannot commit without its result, so nothing was stored; '
            'in one transaction and on one connection, call claim, do the work, and call set_result';
    end if;
    return null;
end $$;


CREATE FUNCTION oncepost.replace_cancelled_effect(key text, kind text, payload bytea, inbox_batch bigint, inbox_slot integer, trace_parent text, trace_state text, origin_at timestamp with time zone, tenant text, name text, due_at timestamp with time zone) RETURNS boolean
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $_$
    with replaced as (
        update "oncepost".effect e
        set kind = $2, payload = $3, inbox_batch = $4, inbox_slot = $5, trace_parent = $6, trace_state = $7, origin_at = $8,
            created_at = $11, due_at = $11, recorded_at = case when $11 > now() then now() end,
            state = 'pending', tries = 0, local = false, cancelled_at = null, finished_at = null, keep_until = null,
            origin_tenant = null, origin_keys = null
        where (e.key, e.tenant, e.name) = ($1, $9, $10) and e.state = 'cancelled'
        returning 1)
    select exists (select from replaced)
$_$;


CREATE FUNCTION oncepost.replayed_a_shutdown() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


CREATE FUNCTION oncepost.save_claim(state oncepost.claim_state) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform set_config('oncepost.claim',
        jsonb_set(coalesce(nullif(current_setting('oncepost.claim', true), ''), '{}')::jsonb, array['"oncepost"'], to_jsonb(state))::text, true);
end $$;


CREATE FUNCTION oncepost.schedule(name text, at timestamp with time zone, topic text, type text, key bytea, value bytea, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers bytea[] DEFAULT NULL::bytea[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    problem text := "oncepost".time_problem(at);
    link    record;
begin
    tenant := "oncepost".check_timer(name, tenant);
    if problem is not null then
        raise invalid_parameter_value using message = 'outbox: invalid timer: ' || problem;
    end if;
    perform "oncepost".check_event(topic, type, key, value, id, content_type, headers, source, trace_parent, max_bytes);

    link := "oncepost".link_to_claim('event', key, nullif(id, ''));
    id := coalesce(link.id, gen_random_uuid()::text);
    insert into "oncepost".timer (tenant, name, due_at, id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot)
    values (tenant, name, at, id, type, topic, key, value, nullif(array(select unnest(headers)), '{}'),
            nullif(source, ''), nullif(content_type, ''), nullif(trace_parent, ''), link.batch, link.slot)
    on conflict on constraint timer_pkey do update set
        due_at = excluded.due_at, scheduled_at = excluded.scheduled_at, inbox_batch = excluded.inbox_batch, inbox_slot = excluded.inbox_slot,
        id = excluded.id, type = excluded.type, topic = excluded.topic, key = excluded.key, value = excluded.value, headers = excluded.headers,
        source = excluded.source, content_type = excluded.content_type, trace_parent = excluded.trace_parent;
    return id;
end $$;


CREATE FUNCTION oncepost.schedule(name text, at timestamp with time zone, topic text, type text, key bytea, value json, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".schedule(name, at, topic, type, key, convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 't'), source, trace_parent, max_bytes, tenant)
$$;


CREATE FUNCTION oncepost.schedule(name text, at timestamp with time zone, topic text, type text, key bytea, value jsonb, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".schedule(name, at, topic, type, key, convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 't'), source, trace_parent, max_bytes, tenant)
$$;


CREATE FUNCTION oncepost.schedule(name text, at timestamp with time zone, topic text, type text, key bytea, value text, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".schedule(name, at, topic, type, key, "oncepost".bytes_beside_bytea(value), id, content_type, "oncepost".header_bytes(headers, 't'), source, trace_parent, max_bytes, tenant)
$$;


CREATE FUNCTION oncepost.schedule(name text, at timestamp with time zone, topic text, type text, key text, value bytea, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".schedule(name, at, topic, type, "oncepost".bytes_beside_bytea(key), value, id, content_type, "oncepost".header_bytes(headers, 't'), source, trace_parent, max_bytes, tenant)
$$;


CREATE FUNCTION oncepost.schedule(name text, at timestamp with time zone, topic text, type text, key text, value json, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".schedule(name, at, topic, type, convert_to(key, 'UTF8'), convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 'f'), source, trace_parent, max_bytes, tenant)
$$;


CREATE FUNCTION oncepost.schedule(name text, at timestamp with time zone, topic text, type text, key text, value jsonb, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".schedule(name, at, topic, type, convert_to(key, 'UTF8'), convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 'f'), source, trace_parent, max_bytes, tenant)
$$;


CREATE FUNCTION oncepost.schedule(name text, at timestamp with time zone, topic text, type text, key text, value text, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000, tenant text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".schedule(name, at, topic, type, convert_to(key, 'UTF8'), convert_to(value::text, 'UTF8'), id, content_type, "oncepost".header_bytes(headers, 'f'), source, trace_parent, max_bytes, tenant)
$$;


CREATE FUNCTION oncepost.server_key() RETURNS text
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    return concat_ws('/', extract(epoch from pg_postmaster_start_time()), (select oid from pg_database where datname = current_database()),
        (select concat(tableoid, '/', xmin) from "oncepost".location where only_row));
end $$;


CREATE FUNCTION oncepost.set_cause_id() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    new.cause_id := "oncepost".cause_id_of(new.consumer, new.reason, new.cause);
    return new;
end $$;


CREATE FUNCTION oncepost.set_result(result bytea, refused boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
declare
    state "oncepost".claim_state := "oncepost".current_claim();
    tags  integer[] := concat('{', state.key_tags, '}');
begin
    if state.status is distinct from 'new' then
        raise invalid_transaction_state using message = 'inbox: cannot set a result: ' || case state.status
            when 'duplicate' then format('%L is a duplicate, and keeps its first result; check is_new', state.message_id)
            when 'done' then format('%L has one already', state.message_id)
            else 'this transaction has claimed nothing; use one transaction and one connection from claim to commit' end;
    elsif refused is null then
        raise invalid_parameter_value using message = 'inbox: invalid operation: refused must be true or false';
    elsif octet_length(result) > 1048576 then
        raise invalid_parameter_value using message =
            'inbox: invalid operation: the result is over the limit of 1048576 bytes; store it in a table and return its key';
    end if;
    delete from "oncepost".open_claim where ctid = state.place;
    insert into "oncepost".inbox_batch (id, consumer, refused, results, content_hash, key_tags, key_checks, key_slots)
    values (state.batch, state.consumer, array[refused], array[result], state.content, tags, state.key_checks, array_fill(1, array[cardinality(tags)]))
    returning ctid into state.place;
    state.status := 'done';
    perform "oncepost".save_claim(state);
end $$;


CREATE FUNCTION oncepost.set_result(result json, refused boolean DEFAULT false) RETURNS void
    LANGUAGE sql
    AS $$
    select "oncepost".set_result(convert_to(result::text, 'UTF8'), refused)
$$;


CREATE FUNCTION oncepost.set_result(result jsonb, refused boolean DEFAULT false) RETURNS void
    LANGUAGE sql
    AS $$
    select "oncepost".set_result(convert_to(result::text, 'UTF8'), refused)
$$;


CREATE FUNCTION oncepost.set_result(result text DEFAULT NULL::text, refused boolean DEFAULT false) RETURNS void
    LANGUAGE sql
    AS $$
    select "oncepost".set_result(convert_to(result::text, 'UTF8'), refused)
$$;


CREATE FUNCTION oncepost.set_retention(consumer text, retention interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if coalesce(octet_length(consumer), 0) not between 1 and 255 then
        raise invalid_parameter_value using message = 'inbox: the consumer name must be 1 to 255 bytes long';
    elsif (retention between interval '1 microsecond' and interval '100 years') is not true then
        raise invalid_parameter_value using message = format('inbox: the retention, %s, must be above zero and at most 100 years', coalesce(retention::text, 'null'));
    end if;
    insert into "oncepost".consumer_retention values (consumer, retention)
    on conflict on constraint consumer_retention_pkey do update set retention = excluded.retention;
end $$;


CREATE FUNCTION oncepost.stop_effect(for_tenant text, keys text[], own_key text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    wanted     text;
    e          record;
    stoppable  boolean;
    doubt_from timestamptz;
begin
    foreach wanted in array keys loop
        select key, kind, state, local, declined, ambiguous_since, cancelled_at, origin_at, recorded_at, created_at, cleared_at into e
        from "oncepost".effect
        where key = wanted and for_tenant = coalesce(tenant,
            (select tenant from "oncepost".consumer_inbox where batch = inbox_batch and slot = inbox_slot limit 1), 'default')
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
        doubt_from := "oncepost".effects_in_doubt_from();
        if doubt_from is not null and (e.recorded_at <= doubt_from and e.created_at > clock_timestamp()) is not true
            or exists (select from "oncepost".effect_restores(e.origin_at, e.recorded_at, e.created_at, e.cleared_at) where was_due)
        then
            stoppable := exists (select from "oncepost".effect_runner where e.kind = any(local_kinds));
        end if;
    end if;

    if not stoppable then
        -- Even a second cancel writes the row, so that a follow-up above Read Committed starts again and sees the caller's writes.
        update "oncepost".effect set cancelled_at = coalesce(cancelled_at, now()) where key = e.key;
        return 'too_late';
    end if;
    update "oncepost".effect
    set state = 'cancelled', token = null, cancelled_at = now(), finished_at = now(),
        keep_until = clock_timestamp() + coalesce((select retention from "oncepost".effect_retention r where r.kind = e.kind), interval '30 days')
    where key = e.key;
    return 'cancelled';
end $$;


CREATE FUNCTION oncepost.store_location() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    delete from "oncepost".location;
    insert into "oncepost".location
    select true, system_identifier, timeline, major_version, database_oid, table_oid, '0' from "oncepost".present_location();
    update "oncepost".location set written_by = xmin;
    update "oncepost".installation set server = "oncepost".server_key(), checked_at = now(), copy_cause = null;
end $$;


CREATE FUNCTION oncepost.time_problem(at timestamp with time zone) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN (((at >= (now() - '876000:00:00'::interval)) AND (at <= (now() + '876000:00:00'::interval))) IS NOT TRUE) THEN format('its time, %s, is not within 100 years of now'::text, COALESCE((at)::text, 'null'::text)) ELSE NULL::text END;


CREATE FUNCTION oncepost.with_key(state oncepost.claim_state, key bytea) RETURNS oncepost.claim_state
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
begin
    if coalesce(key, '') = '' or position("oncepost".key_check(key) in state.key_checks) > 0 then
        return state;
    end if;
    state.key_tags := concat_ws(',', state.key_tags, "oncepost".key_tag(key));
    state.key_checks := state.key_checks || "oncepost".key_check(key);
    if state.status = 'done' then
        update "oncepost".inbox_batch set key_tags = key_tags || "oncepost".key_tag(key), key_checks = state.key_checks, key_slots = key_slots || 1
        where ctid = state.place returning ctid into strict state.place;
    end if;
    return state;
end $$;


CREATE TABLE oncepost.audit (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    reason text NOT NULL,
    facts jsonb
);


ALTER TABLE oncepost.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE oncepost.console_repair (
    id text NOT NULL COLLATE pg_catalog."C",
    request bytea NOT NULL,
    kind text NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    renewed_at timestamp with time zone DEFAULT now() NOT NULL,
    stage text DEFAULT ''::text NOT NULL,
    done bigint DEFAULT 0 NOT NULL,
    total bigint DEFAULT 0 NOT NULL,
    finished_at timestamp with time zone,
    failure integer,
    summary text DEFAULT ''::text NOT NULL,
    result text
);


CREATE TABLE oncepost.consumer_group (
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C"
);


CREATE TABLE oncepost.consumer_inbox (
    batch bigint NOT NULL,
    slot integer NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    source text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    payload_hash bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_analyze_scale_factor='0.5', autovacuum_vacuum_cost_limit='2000');


CREATE TABLE oncepost.consumer_name (
    name text NOT NULL COLLATE pg_catalog."C",
    first_name text NOT NULL COLLATE pg_catalog."C",
    renamed_to text COLLATE pg_catalog."C"
);


CREATE TABLE oncepost.consumer_owner (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    owner uuid,
    deaths integer DEFAULT 0 NOT NULL,
    suspect_offset bigint,
    suspect_row bigint,
    suspect_deaths integer DEFAULT 0 NOT NULL,
    activity text,
    CONSTRAINT consumer_owner_activity_check CHECK ((activity = ANY (ARRAY['running'::text, 'waiting'::text])))
)
WITH (fillfactor='20');


CREATE TABLE oncepost.consumer_position (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    topic_id uuid NOT NULL,
    consumer_group text NOT NULL,
    start_offset bigint NOT NULL,
    next_offset bigint NOT NULL,
    leader_epoch integer DEFAULT '-1'::integer NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    failures bigint DEFAULT 0 NOT NULL,
    held bigint DEFAULT 0 NOT NULL,
    replay_due boolean DEFAULT false NOT NULL,
    pause_reason text,
    pause_detail text,
    paused_at timestamp with time zone,
    resume_topic_id uuid,
    resume_offset bigint,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    epoch_changes bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    start_at timestamp with time zone,
    stalled_since timestamp with time zone,
    stalled_next_offset bigint,
    stalled_row bigint,
    stalled_offset bigint,
    stalled_message_id text,
    stalled_cause text,
    CONSTRAINT consumer_position_pause_reason_check CHECK ((pause_reason = ANY (ARRAY['gap'::text, 'truncated'::text, 'topic_recreated'::text, 'compacted'::text, 'unreadable'::text, 'failures'::text, 'too_many_held'::text, 'quarantine_full'::text])))
)
WITH (fillfactor='20');


CREATE TABLE oncepost.consumer_reset (
    consumer text NOT NULL COLLATE pg_catalog."C",
    remove boolean NOT NULL,
    run uuid NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    receipts bigint DEFAULT 0 NOT NULL,
    quarantined bigint DEFAULT 0 NOT NULL,
    effects bigint DEFAULT 0 NOT NULL
);


CREATE TABLE oncepost.consumer_retention (
    consumer text NOT NULL COLLATE pg_catalog."C",
    retention interval NOT NULL,
    CONSTRAINT consumer_retention_retention_check CHECK ((retention > '00:00:00'::interval))
);


CREATE TABLE oncepost.consumer_topic (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C"
);


CREATE TABLE oncepost.effect (
    key text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    payload bytea,
    inbox_batch bigint,
    inbox_slot integer,
    trace_parent text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    origin_at timestamp with time zone DEFAULT now() NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    token uuid,
    claimed_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    tries integer DEFAULT 0 NOT NULL,
    ambiguous_since timestamp with time zone,
    cleared_at timestamp with time zone,
    declined boolean,
    answer bytea,
    finished_at timestamp with time zone,
    keep_until timestamp with time zone,
    name text,
    origin_tenant text COLLATE pg_catalog."C",
    origin_keys bytea[],
    trace_state text,
    tenant text COLLATE pg_catalog."C",
    recorded_at timestamp with time zone,
    local boolean DEFAULT false NOT NULL,
    cancelled_at timestamp with time zone,
    CONSTRAINT effect_check CHECK (((state <> ALL (ARRAY['answered'::text, 'succeeded'::text, 'declined'::text])) OR (declined IS NOT NULL)))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000');


CREATE TABLE oncepost.effect_attempt (
    key text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    token uuid,
    actor text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    ended_at timestamp with time zone,
    outcome text,
    detail text,
    fenced boolean DEFAULT false NOT NULL
);


CREATE TABLE oncepost.effect_restore (
    detected_at timestamp with time zone NOT NULL,
    lost_from timestamp with time zone NOT NULL,
    resumed_at timestamp with time zone DEFAULT now() NOT NULL
);


CREATE TABLE oncepost.effect_retention (
    kind text NOT NULL COLLATE pg_catalog."C",
    retention interval NOT NULL
);


CREATE TABLE oncepost.effect_runner (
    id uuid NOT NULL,
    honours_keys boolean NOT NULL,
    local_kinds text[],
    synchronous boolean NOT NULL,
    server text NOT NULL,
    renewals bigint DEFAULT 1 NOT NULL,
    renewed_at timestamp with time zone DEFAULT now() NOT NULL,
    state text DEFAULT 'running'::text NOT NULL,
    CONSTRAINT effect_runner_state_check CHECK ((state = ANY (ARRAY['running'::text, 'awaited'::text, 'survived'::text, 'stopped'::text])))
)
WITH (fillfactor='20');


CREATE TABLE oncepost.heartbeat (
    sender text NOT NULL COLLATE pg_catalog."C",
    kafka_group text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    beat bigint DEFAULT 0 NOT NULL,
    beat_at timestamp with time zone DEFAULT now() NOT NULL,
    in_kafka boolean,
    server text
)
WITH (fillfactor='20');


CREATE TABLE oncepost.inbox_batch (
    id bigint NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text,
    partition integer,
    offsets bigint[],
    refused boolean[] NOT NULL,
    results bytea[] NOT NULL,
    key_tags integer[],
    key_checks bytea,
    key_slots integer[],
    after_seq bigint,
    last_seq bigint,
    erased integer[],
    content_hash bytea,
    caller text COLLATE pg_catalog."C",
    credentials bigint[]
)
WITH (autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN consumer SET STORAGE MAIN;
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN topic SET STORAGE MAIN;
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN offsets SET COMPRESSION lz4;
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN refused SET STORAGE MAIN;
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN results SET COMPRESSION lz4;
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN key_tags SET STORAGE MAIN;
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN key_checks SET STORAGE EXTERNAL;


CREATE SEQUENCE oncepost.inbox_batch_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


CREATE TABLE oncepost.last_rename (
    only_row boolean DEFAULT true NOT NULL,
    at timestamp with time zone,
    CONSTRAINT last_rename_only_row_check CHECK (only_row)
);


CREATE TABLE oncepost.open_claim (
    batch bigint NOT NULL
)
WITH (vacuum_truncate='false');


CREATE TABLE oncepost.outbox (
    seq bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    inbox_batch bigint,
    hold bigint,
    inbox_slot integer,
    held boolean DEFAULT false NOT NULL,
    id text NOT NULL,
    type text NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    key bytea,
    value bytea,
    headers bytea[],
    source text,
    content_type text,
    trace_parent text,
    in_batch_range boolean
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000', vacuum_truncate='false', autovacuum_vacuum_cost_limit='2000');


CREATE TABLE oncepost.outbox_archive (
    delivered_at timestamp with time zone NOT NULL,
    delivery bigint NOT NULL,
    start_byte bigint NOT NULL,
    size bigint NOT NULL,
    records bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY oncepost.outbox_archive ALTER COLUMN records SET STORAGE EXTERNAL;


CREATE TABLE oncepost.outbox_delivery (
    delivered_at timestamp with time zone DEFAULT now() NOT NULL,
    id bigint NOT NULL,
    event_ids text[] NOT NULL,
    topics text[] NOT NULL,
    partitions integer[] NOT NULL,
    offsets bigint[] NOT NULL,
    inbox_batches bigint[] NOT NULL,
    inbox_slots integer[] NOT NULL,
    tags integer[],
    key_checks bytea,
    erased integer[],
    marks jsonb
)
WITH (autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN event_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN topics SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN partitions SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN offsets SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN inbox_batches SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN inbox_slots SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN tags SET STORAGE MAIN;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN key_checks SET STORAGE EXTERNAL;


ALTER TABLE oncepost.outbox_delivery ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.outbox_delivery_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE oncepost.outbox_hold (
    id bigint NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL,
    key_hash bytea,
    reason text NOT NULL,
    held_at timestamp with time zone DEFAULT now() NOT NULL,
    failures integer DEFAULT 1 NOT NULL,
    retry_at timestamp with time zone DEFAULT (now() + '00:00:01'::interval) NOT NULL,
    sender uuid,
    partition integer,
    partition_count integer,
    healing boolean DEFAULT false NOT NULL,
    CONSTRAINT outbox_hold_check CHECK (((key_hash IS NOT NULL) = (scope = 'key'::text)))
);


ALTER TABLE oncepost.outbox_hold ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.outbox_hold_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE oncepost.outbox_mark (
    topic text NOT NULL COLLATE pg_catalog."C",
    topic_id uuid NOT NULL,
    partition integer NOT NULL,
    leader_epoch integer NOT NULL,
    "offset" bigint NOT NULL,
    acked_at timestamp with time zone NOT NULL,
    delivered_at timestamp with time zone NOT NULL,
    loss text,
    repaired boolean DEFAULT false NOT NULL
);


CREATE TABLE oncepost.outbox_republish (
    topic text NOT NULL COLLATE pg_catalog."C",
    to_topic text NOT NULL COLLATE pg_catalog."C",
    actor text NOT NULL,
    token uuid NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    progress jsonb NOT NULL,
    pause_wanted boolean DEFAULT false NOT NULL,
    paused_relay uuid
);


ALTER TABLE oncepost.outbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.outbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE oncepost.quarantine (
    id bigint NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    topic_id uuid NOT NULL,
    "offset" bigint NOT NULL,
    leader_epoch integer NOT NULL,
    key bytea,
    value bytea,
    headers bytea[] NOT NULL,
    timestamp_ms bigint NOT NULL,
    tenant text COLLATE pg_catalog."C",
    source text COLLATE pg_catalog."C",
    message_id text COLLATE pg_catalog."C",
    reason text NOT NULL,
    cause text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    holds bytea,
    retry boolean DEFAULT false NOT NULL,
    quarantined_at timestamp with time zone DEFAULT now() NOT NULL,
    failed_at timestamp with time zone,
    retry_at timestamp with time zone,
    errors jsonb,
    postponed_at timestamp with time zone,
    cause_id bigint,
    edits integer DEFAULT 0 NOT NULL,
    payload_hash bytea,
    CONSTRAINT quarantine_reason_check CHECK ((reason = ANY (ARRAY['no_identity'::text, 'undecodable'::text, 'conflict'::text, 'failed'::text, 'held'::text, 'postponed'::text])))
);


CREATE TABLE oncepost.quarantine_edit (
    id bigint NOT NULL,
    record_id bigint NOT NULL,
    number integer NOT NULL,
    edited_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    "offset" bigint NOT NULL,
    key bytea,
    value_before bytea,
    headers_before bytea[] NOT NULL,
    value_after bytea,
    headers_after bytea[] NOT NULL,
    erased boolean DEFAULT false NOT NULL,
    tenant text COLLATE pg_catalog."C",
    source text COLLATE pg_catalog."C",
    message_id text COLLATE pg_catalog."C",
    tenant_after text COLLATE pg_catalog."C",
    message_id_after text COLLATE pg_catalog."C",
    stops_repeats boolean NOT NULL,
    only_this_offset boolean NOT NULL,
    content_digest bytea NOT NULL,
    headers_digest bytea NOT NULL,
    payload_hash bytea
);


ALTER TABLE oncepost.quarantine_edit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.quarantine_edit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


ALTER TABLE oncepost.quarantine ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.quarantine_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE VIEW oncepost.receipt AS
 SELECT i.consumer,
    i.tenant,
    i.source,
    i.message_id,
    i.payload_hash,
    i.batch,
    i.slot,
    b.received_at,
    b.topic,
    b.partition,
    b.offsets[i.slot] AS "offset",
    COALESCE(b.refused[i.slot], false) AS refused,
    b.results[i.slot] AS result
   FROM (oncepost.consumer_inbox i
     LEFT JOIN oncepost.inbox_batch b ON ((b.id = i.batch)));


CREATE TABLE oncepost.relay_lease (
    only_row boolean DEFAULT true NOT NULL,
    token uuid,
    holder text,
    acquired_at timestamp with time zone,
    expires_at timestamp with time zone,
    server_started_at timestamp with time zone,
    delivery_retention interval DEFAULT '7 days'::interval NOT NULL,
    transactional boolean DEFAULT false NOT NULL,
    transactional_id text,
    marker_group text,
    token_v2 uuid,
    archive_size bigint DEFAULT '2147483648'::bigint NOT NULL,
    marks_read_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT relay_lease_only_row_check CHECK (only_row)
);


CREATE TABLE oncepost.relay_unsettled (
    only_row boolean DEFAULT true NOT NULL,
    marker uuid NOT NULL,
    held boolean NOT NULL,
    seqs bigint[] NOT NULL,
    event_ids text[] NOT NULL,
    topics text[] NOT NULL,
    partitions integer[] NOT NULL,
    offsets bigint[] NOT NULL,
    inbox_batches bigint[] NOT NULL,
    inbox_slots integer[] NOT NULL,
    tags integer[],
    key_checks bytea,
    erased integer[],
    marks jsonb,
    records bytea,
    CONSTRAINT relay_unsettled_only_row_check CHECK (only_row)
);
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN seqs SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN event_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN topics SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN partitions SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN offsets SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN inbox_batches SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN inbox_slots SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN tags SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN key_checks SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN records SET STORAGE EXTERNAL;


CREATE TABLE oncepost.timer (
    due_at timestamp with time zone NOT NULL,
    scheduled_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    inbox_batch bigint,
    inbox_slot integer,
    tenant text DEFAULT 'default'::text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL,
    type text NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    key bytea,
    value bytea,
    headers bytea[],
    source text,
    content_type text,
    trace_parent text
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='50000', vacuum_truncate='false');


CREATE TABLE public.done (
    seq bigint NOT NULL,
    what text NOT NULL
);


ALTER TABLE public.done ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.done_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


INSERT INTO oncepost.audit (id, at, actor, action, subject, reason, facts) OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-01 05:36:15.499593+00', 'operator', 'effect pause', 'all effects', 'a drill', '{"pause": {"restored": true}}');
INSERT INTO oncepost.audit (id, at, actor, action, subject, reason, facts) OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-01 05:36:15.501641+00', 'operator', 'effect resume', 'all effects', 'a drill', '{"pause": {"restored": true}}');
INSERT INTO oncepost.audit (id, at, actor, action, subject, reason, facts) OVERRIDING SYSTEM VALUE VALUES (3, '2027-01-01 05:36:17.31315+00', 'operator', 'outbox republish', '0 events of topic {events} to {small}, since 2027-01-01T04:36:17Z; 0 not archived', 'a drill', '{"republished": {"lost": 0, "since": "2027-01-01T04:36:17.309968967Z", "topic": "{events}", "events": 0, "to_topic": "{small}", "not_archived": 0}}');
INSERT INTO oncepost.audit (id, at, actor, action, subject, reason, facts) OVERRIDING SYSTEM VALUE VALUES (4, '2027-01-01 05:36:47.899082+00', 'operator', 'quarantine edit', 'the value and headers of record 104 at other/0@5: consumer="paused" tenant="default" source="/till" message="failed"', 'a drill', '{"edit": {"id": 104, "edit": 1, "topic": "other", "number": 1, "offset": 5, "source": "/till", "tenant": "default", "consumer": "paused", "partition": 0, "message_id": "failed", "value_changed": true, "headers_changed": true}}');


INSERT INTO oncepost.console_repair (id, request, kind, actor, reason, started_at, renewed_at, stage, done, total, finished_at, failure, summary, result) VALUES ('AAAAAAAAAAAAAAAAAAAAAAAAAA', '\x68617368', 'prune', 'operator', 'a drill', '2027-01-01 05:36:47.89362+00', '2027-01-01 05:36:47.89362+00', '', 0, 0, NULL, NULL, '', NULL);


INSERT INTO oncepost.consumer_group (consumer_group, consumer) VALUES ('{group}', 'shop');


INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (2, 1, 'shop', 'default', '/till', 'applied', '\x1f84fe09bff1c03e4fce1c5c457420f1328ba1c23983bf96517778cedd37d80e');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (2, 2, 'shop', 'default', '/till', 'refused', '\x69129ce44fc653b9e9d591f58429d56af6ea560f4d61e5c1a82666f2e93f4674');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 3, 'shop', 'default', '/till', 'answered', '\x9633cebe800c6737398f01ce35bf301c338a55e9b8933eb79729f087cc5134a7');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 6, 'shop', 'default', '/till', 'declined', '\xcb1fc2fab5c4628dde0754ae51f3c4fbf0f10a23475af1e9935a636706ef8aaa');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 1, 'shop', 'default', '/till', 'pending', '\x512c5f0761bd0ae3ac60db3c4a40f7856b6de79d85ef25e162daa0dcbdc68dbf');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 2, 'shop', 'default', '/till', 'running', '\x10b1ddc3a5912765603df2fc60ba1ac3fdc3438a7d1c016cebe2476385531e40');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 5, 'shop', 'default', '/till', 'succeeded', '\x5aa5e790b893b95729804cb9ff186e7b3ca15fc46ce7527c542a653de8bb5295');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 4, 'shop', 'default', '/till', 'unknown', '\xa582a4fd50fa5f2f0703ac79d56bc06fff0717060d63db7e08f129a4470346d2');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (5, 1, 'shop', 'acme', '', 'key-1', '\xaccc83242c9d222939417ee6fcf01b984dc8e967a901166ce4ce994d300b8b40');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (6, 1, 'checkout', 'default', '', 'key-1', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855');


INSERT INTO oncepost.consumer_name (name, first_name, renamed_to) VALUES ('till', 'till', 'checkout');
INSERT INTO oncepost.consumer_name (name, first_name, renamed_to) VALUES ('checkout', 'till', NULL);


INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('shop', '{commands}', 0, NULL, 0, NULL, NULL, 0, NULL);
INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('paused', 'other', 0, 'ded9efea-7958-48c8-8d5a-721beccefe97', 4, 0, 0, 2, 'running');
INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('paused', 'other', 1, 'ded9efea-7958-48c8-8d5a-721beccefe97', 4, 0, 0, 2, 'waiting');


INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 0, '22ac87ef-dc0c-419c-8cbc-a654851b8a11', 'paused', 0, 0, -1, 0, 0, 0, true, 'gap', 'a drill', '2027-01-01 05:36:16.222826+00', '22ac87ef-dc0c-419c-8cbc-a654851b8a11', 10, '2027-01-01 05:36:47.899082+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('shop', '{commands}', 0, '{commands-id}', '{group}', 0, 13, 0, 0, 0, 4, false, NULL, NULL, NULL, NULL, NULL, '2027-01-01 05:36:16.130133+00', '{-1,0,0}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 3, '7ca987e2-74d4-4938-afa0-c1c5043a720e', 'paused', 0, 0, -1, 0, 0, 0, false, 'compacted', 'a drill', '2027-01-01 05:36:16.227149+00', '7ca987e2-74d4-4938-afa0-c1c5043a720e', 10, '2027-01-01 05:36:47.899082+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 2, 'eac34bb5-1e50-43c3-9653-91500f911dc2', 'paused', 0, 0, -1, 0, 0, 0, false, 'topic_recreated', 'a drill', '2027-01-01 05:36:16.22594+00', 'eac34bb5-1e50-43c3-9653-91500f911dc2', 10, '2027-01-01 05:36:47.899082+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 1, '7a7cc67f-3af8-471c-873d-f82e2779dc85', 'paused', 0, 0, -1, 0, 0, 0, false, 'truncated', 'a drill', '2027-01-01 05:36:16.224115+00', '7a7cc67f-3af8-471c-873d-f82e2779dc85', 10, '2027-01-01 05:36:47.899082+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 5, '488864f1-680f-48bc-b3c9-cec1085941cc', 'paused', 0, 0, -1, 0, 0, 0, false, 'failures', 'a drill', '2027-01-01 05:36:16.228895+00', '488864f1-680f-48bc-b3c9-cec1085941cc', 10, '2027-01-01 05:36:47.899082+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 6, '968ee807-3795-41b4-ba7f-5d7e5ab521f3', 'paused', 0, 0, -1, 0, 0, 0, false, 'too_many_held', 'a drill', '2027-01-01 05:36:16.229618+00', '968ee807-3795-41b4-ba7f-5d7e5ab521f3', 10, '2027-01-01 05:36:47.899082+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 4, '5aeaaa3a-3fe1-454c-8ece-63dc6f13f511', 'paused', 0, 0, -1, 0, 0, 0, false, 'unreadable', 'a drill', '2027-01-01 05:36:16.228045+00', '5aeaaa3a-3fe1-454c-8ece-63dc6f13f511', 10, '2027-01-01 05:36:47.899082+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 7, '0b32250d-c5dc-435c-8653-646b5046a757', 'paused', 0, 0, -1, 0, 0, 0, false, 'quarantine_full', 'a drill', '2027-01-01 05:36:16.230403+00', '0b32250d-c5dc-435c-8653-646b5046a757', 10, '2027-01-01 05:36:47.899082+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO oncepost.consumer_reset (consumer, remove, run, started_at, receipts, quarantined, effects) VALUES ('retired', true, '6e567eba-9d06-415b-979d-42b4cbd62995', '2027-01-01 05:36:47.907865+00', 0, 0, 0);


INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('shop', '876000:00:00');
INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('checkout', '876000:00:00');


INSERT INTO oncepost.consumer_topic (consumer, topic) VALUES ('shop', '{commands}');


INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, name, origin_tenant, origin_keys, trace_state, tenant, recorded_at, local, cancelled_at) VALUES ('4f37dca6-83ec-8e8d-858d-2b732285cc3a', 'pending', '\x70656e64696e67', 4, 1, NULL, '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:15.503+00', 'pending', '2027-01-01 05:36:16.130133+00', NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', NULL, false, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, name, origin_tenant, origin_keys, trace_state, tenant, recorded_at, local, cancelled_at) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 'answered', '\x616e737765726564', 4, 3, NULL, '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:15.503+00', 'answered', '2027-01-01 05:36:33.701651+00', NULL, '2027-01-01 05:36:32.546694+00', 1, 1, '2027-01-01 05:36:32.546694+00', NULL, false, '\x6f6c6420616e73776572', NULL, NULL, NULL, NULL, NULL, NULL, 'default', NULL, false, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, name, origin_tenant, origin_keys, trace_state, tenant, recorded_at, local, cancelled_at) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 'declined', '\x6465636c696e6564', 4, 6, NULL, '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:15.503+00', 'declined', '2027-01-01 05:36:47.546694+00', '2abc06b2-2a34-47d5-a651-0e61bae5695f', '2027-01-01 05:36:32.546694+00', 1, 1, NULL, NULL, true, '\x6f6c6420616e73776572', '2027-01-01 05:36:32.555683+00', '2126-12-08 05:36:32.555683+00', NULL, NULL, NULL, NULL, 'default', NULL, false, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, name, origin_tenant, origin_keys, trace_state, tenant, recorded_at, local, cancelled_at) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 'succeeded', '\x737563636565646564', 4, 5, NULL, '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:15.503+00', 'succeeded', '2027-01-01 05:36:47.546694+00', '2abc06b2-2a34-47d5-a651-0e61bae5695f', '2027-01-01 05:36:32.546694+00', 1, 1, NULL, NULL, false, '\x6f6c6420616e73776572', '2027-01-01 05:36:32.553801+00', '2126-12-08 05:36:32.553801+00', NULL, NULL, NULL, NULL, 'default', NULL, false, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, name, origin_tenant, origin_keys, trace_state, tenant, recorded_at, local, cancelled_at) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 'unknown', '\x756e6b6e6f776e', 4, 4, NULL, '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:15.503+00', 'unknown', '2027-01-01 05:36:32.56623+00', NULL, '2027-01-01 05:36:32.546694+00', 1, 1, '2027-01-01 05:36:32.546694+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', NULL, false, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, name, origin_tenant, origin_keys, trace_state, tenant, recorded_at, local, cancelled_at) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 'running', '\x72756e6e696e67', 4, 2, NULL, '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:15.503+00', 'running', '2027-01-01 05:37:02.811706+00', '380898d2-745f-4718-85fc-a0648e5d0adf', '2027-01-01 05:36:47.811706+00', 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', NULL, false, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, name, origin_tenant, origin_keys, trace_state, tenant, recorded_at, local, cancelled_at) VALUES ('b6618c60-0036-8de2-8273-67720068daac', 'cancelled', NULL, NULL, NULL, NULL, '2027-01-01 06:36:47.886476+00', '2027-01-01 05:36:47.88458+00', 'cancelled', '2027-01-01 06:36:47.886476+00', NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, '2027-01-01 05:36:47.887098+00', 'infinity', 'charge-1', NULL, NULL, NULL, 'default', '2027-01-01 05:36:47.88458+00', false, '2027-01-01 05:36:47.887098+00');


INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 1, '2abc06b2-2a34-47d5-a651-0e61bae5695f', 'runner', '2027-01-01 05:36:32.546694+00', '2027-01-01 05:36:32.554919+00', 'follow_up_failed', 'call: succeeded; follow-up: the follow-up has a bug', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 1, '2abc06b2-2a34-47d5-a651-0e61bae5695f', 'runner', '2027-01-01 05:36:32.546694+00', '2027-01-01 05:36:32.560108+00', 'declined', 'call: declined', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 1, '2abc06b2-2a34-47d5-a651-0e61bae5695f', 'runner', '2027-01-01 05:36:32.546694+00', '2027-01-01 05:36:32.564756+00', 'succeeded', 'call: succeeded', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 1, '2abc06b2-2a34-47d5-a651-0e61bae5695f', 'runner', '2027-01-01 05:36:32.546694+00', '2027-01-01 05:36:32.56623+00', 'unknown', 'call: the reply was lost; the call may have landed, and it is not safe to repeat', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 1, '380898d2-745f-4718-85fc-a0648e5d0adf', 'runner', '2027-01-01 05:36:47.811706+00', NULL, NULL, NULL, false);


INSERT INTO oncepost.effect_restore (detected_at, lost_from, resumed_at) VALUES ('2027-01-01 05:36:15.499593+00', '2027-01-01 05:36:15.370353+00', '2027-01-01 05:36:15.501641+00');


INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('running', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('answered', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('declined', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('succeeded', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('unknown', '876000:00:00');


INSERT INTO oncepost.effect_runner (id, honours_keys, local_kinds, synchronous, server, renewals, renewed_at, state) VALUES ('c2797c72-02bd-49cc-9e9b-7c8e7fafd144', false, NULL, false, '1798781775.030652/5/16637/725', 1, '2027-01-01 05:36:32.543291+00', 'stopped');
INSERT INTO oncepost.effect_runner (id, honours_keys, local_kinds, synchronous, server, renewals, renewed_at, state) VALUES ('8a28260f-3f86-461d-8c21-9f217b943b08', true, NULL, false, '1798781775.030652/5/16637/725', 1, '2027-01-01 05:36:47.810403+00', 'running');
INSERT INTO oncepost.effect_runner (id, honours_keys, local_kinds, synchronous, server, renewals, renewed_at, state) VALUES ('10813e4c-42eb-4db5-a205-397e1350c45a', true, NULL, true, 'another', 1, '2027-01-01 05:36:47.884083+00', 'awaited');
INSERT INTO oncepost.effect_runner (id, honours_keys, local_kinds, synchronous, server, renewals, renewed_at, state) VALUES ('1a2d0635-4c82-4df7-a81e-f317c6ba5359', true, NULL, true, 'another', 1, '2027-01-01 05:36:47.884083+00', 'survived');


INSERT INTO oncepost.heartbeat (sender, kafka_group, created_at, beat, beat_at, in_kafka, server) VALUES ('consumer group {group}', '{group}', '2027-01-01 05:36:15.877096+00', 1, '2027-01-01 05:36:16.012507+00', NULL, '1798781775.030652/5/16637/725');
INSERT INTO oncepost.heartbeat (sender, kafka_group, created_at, beat, beat_at, in_kafka, server) VALUES ('the relay', 'oncepost-relay-11a9d97f-97cb-4da6-b9e0-256ee1d7057a-heartbeat', '2027-01-01 05:36:16.244942+00', 1, '2027-01-01 05:36:16.270309+00', NULL, '1798781775.030652/5/16637/725');


INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, key_tags, key_checks, key_slots, after_seq, last_seq, erased, content_hash, caller, credentials) VALUES (2, '2027-01-01 05:36:16.109812+00', 'shop', '{commands}', 0, '{0,1}', '{f,t}', '{NULL,"\\x6e6f"}', '{-896040686,-2108374231,-896040686,-2108374231}', '\xca1bbdcafac231b3a92850f6d539dd37ca1bbdcafac231b3a92850f6d539dd37', '{1,1,2,2}', NULL, NULL, NULL, '\x', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, key_tags, key_checks, key_slots, after_seq, last_seq, erased, content_hash, caller, credentials) VALUES (4, '2027-01-01 05:36:16.130133+00', 'shop', '{commands}', 0, '{7,8,9,10,11,12}', '{f,f,f,f,f,f}', '{NULL,NULL,NULL,NULL,NULL,NULL}', '{413941363,-2108374231,413941363,-2108374231,413941363,-2108374231,413941363,-2108374231,413941363,-2108374231,413941363,-2108374231}', '\x43f016890c510e93a92850f6d539dd3743f016890c510e93a92850f6d539dd3743f016890c510e93a92850f6d539dd3743f016890c510e93a92850f6d539dd3743f016890c510e93a92850f6d539dd3743f016890c510e93a92850f6d539dd37', '{1,1,2,2,3,3,4,4,5,5,6,6}', NULL, NULL, NULL, '\x', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, key_tags, key_checks, key_slots, after_seq, last_seq, erased, content_hash, caller, credentials) VALUES (5, '2027-01-01 05:36:16.21329+00', 'shop', NULL, NULL, NULL, '{f}', '{"\\x74686520666972737420616e73776572"}', '{-2108374231}', '\xa92850f6d539dd37', NULL, NULL, NULL, NULL, '\xaccc83242c9d222939417ee6fcf01b984dc8e967a901166ce4ce994d300b8b40', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, key_tags, key_checks, key_slots, after_seq, last_seq, erased, content_hash, caller, credentials) VALUES (6, '2027-01-01 05:36:16.215276+00', 'checkout', NULL, NULL, NULL, '{f}', '{NULL}', '{}', '\x', NULL, NULL, NULL, NULL, '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', NULL, NULL);


INSERT INTO oncepost.installation (only_row, id, version, compatible_with, effects_paused_at, effects_paused_for, restore_detected_at, effects_alive_at, server, checked_at, copy_cause, promoted_at, resumed_on, resumed_at, original_id, cause_salt) VALUES (true, '11a9d97f-97cb-4da6-b9e0-256ee1d7057a', 2, 1, NULL, NULL, NULL, '2027-01-01 05:36:15.370353+00', '1798781775.030652/5/16637/725', '2027-01-01 05:35:15.370353+00', NULL, NULL, '1798781775.030652/5/16637/725', '2027-01-01 05:36:15.501641+00', NULL, '5510e3ff-7e8c-4140-92f6-ecf4cbc28f7e');


INSERT INTO oncepost.last_rename (only_row, at) VALUES (true, '2027-01-01 05:36:47.907865+00');


INSERT INTO oncepost.location (only_row, system_identifier, timeline, major_version, database_oid, table_oid, written_by) VALUES (true, 7725708894042703367, 1, 15, 5, 16637, '725');


INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent, in_batch_range) OVERRIDING SYSTEM VALUE VALUES (10, '2027-01-01 05:36:16.232258+00', NULL, 1, NULL, true, '66896f37-fab8-424c-b585-813d3a8c8fe5', 'Lost', '{missing}', NULL, '\x7b7d', '{"\\x61","\\x62","\\x6e756c6c",NULL}', '/shop', NULL, NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent, in_batch_range) OVERRIDING SYSTEM VALUE VALUES (11, '2027-01-01 05:36:16.232258+00', NULL, 2, NULL, true, '07cfc69d-f0f6-4d95-8db6-1115442c2d9a', 'Large', '{small}', '\x6b', '\x5050473752464f504c4e43444f414945564e4c53564533414f344f54554a4e414c434f515359505433334e50503744484e594355484141465050535133414d554c56433658425143454e5a4d4b4634574e4b51534f504e4946455a54594c4e52454e51495a4b4c4b474d5537584141585358584e484d324b555648543741414156435349444c4f51424f4a344933473757344b52515341424d4d4c464e3350324b57584a54434a4a4a5555324458455748414e4332545434484a59594c4a553456465a584c3234475859465956505757354f5056525a4451545a494947594a375a334542564a435041344c474f5549574b43504b4353355647594b433251584752564a364e3250535232413648554c35474a574f36424e4b443252484f47474c4b434b32493248505842494653495a4b45424147564432354d50334f4759433335594432465a564753524441534c4e4e505351333454534f4c374a464655524d4b514a4a4d5256495a435557484456374c503547414f32534f4152364d475556594a4f37474d414d3448463556365a4b534c50545146564f554b4f5546334c355432454e5345524b5651594c424b4534524754414635354255593645455537505845424e434645494c524e41435641375a36594743564632515757514d474d545343434b4f32484d44504337425453344546484b324a33494c424159554d3354554e4a4b5a4e344450365235523735564359554c4e52595a33495a54564c4d32483357503237574751524c595457363446574f425351514d36354a324a5441415942414f4f3756494237555650374b4437584251354844434c5053483756435853345a555a5a4a5a374b494f4d42434c564b513345584d545858365543353259484535484d54584a333741413336465736503255505046595437325853374c434248374a414b35504335324a4f434d5259465a4f46554d4a58475a32584856594c583637464d474c4d3257515843585a42365047325355554d4b504f44474445364c545243354d4e4c4134534e59534736434947533742454245324f575836414d4d4d5a5a534856574a4c525a4a554e4444484459425a33484c47474c5933434a3254524e453533533349324e594d4f33435a5742444a3448495057505153554b46515654484f55425a334352564d323258504a364a424f37375237424c5034324c324758574e48584248524736504358504251544f545a4650324e49434b59444d4b5236563537544d4c5342354652585842544433444433433656484b4a57373556423534584954574b50494d5753555256533733584f435045424d4a375a574f36375a42325054525550414352494b425447565148494f4e4a344552574e5237584f55545659514d4f335550524e414b434d44454752563244574e33364654455359363459574e335a44434a4745', NULL, '/shop', NULL, NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent, in_batch_range) OVERRIDING SYSTEM VALUE VALUES (12, '2027-01-01 05:36:16.232258+00', NULL, 3, NULL, true, '1f72b044-967e-43c0-9f5b-4da61f4378c4', 'Large', '{small}', NULL, '\x5050473752464f504c4e43444f414945564e4c53564533414f344f54554a4e414c434f515359505433334e50503744484e594355484141465050535133414d554c56433658425143454e5a4d4b4634574e4b51534f504e4946455a54594c4e52454e51495a4b4c4b474d5537584141585358584e484d324b555648543741414156435349444c4f51424f4a344933473757344b52515341424d4d4c464e3350324b57584a54434a4a4a5555324458455748414e4332545434484a59594c4a553456465a584c3234475859465956505757354f5056525a4451545a494947594a375a334542564a435041344c474f5549574b43504b4353355647594b433251584752564a364e3250535232413648554c35474a574f36424e4b443252484f47474c4b434b32493248505842494653495a4b45424147564432354d50334f4759433335594432465a564753524441534c4e4e505351333454534f4c374a464655524d4b514a4a4d5256495a435557484456374c503547414f32534f4152364d475556594a4f37474d414d3448463556365a4b534c50545146564f554b4f5546334c355432454e5345524b5651594c424b4534524754414635354255593645455537505845424e434645494c524e41435641375a36594743564632515757514d474d545343434b4f32484d44504337425453344546484b324a33494c424159554d3354554e4a4b5a4e344450365235523735564359554c4e52595a33495a54564c4d32483357503237574751524c595457363446574f425351514d36354a324a5441415942414f4f3756494237555650374b4437584251354844434c5053483756435853345a555a5a4a5a374b494f4d42434c564b513345584d545858365543353259484535484d54584a333741413336465736503255505046595437325853374c434248374a414b35504335324a4f434d5259465a4f46554d4a58475a32584856594c583637464d474c4d3257515843585a42365047325355554d4b504f44474445364c545243354d4e4c4134534e59534736434947533742454245324f575836414d4d4d5a5a534856574a4c525a4a554e4444484459425a33484c47474c5933434a3254524e453533533349324e594d4f33435a5742444a3448495057505153554b46515654484f55425a334352564d323258504a364a424f37375237424c5034324c324758574e48584248524736504358504251544f545a4650324e49434b59444d4b5236563537544d4c5342354652585842544433444433433656484b4a57373556423534584954574b50494d5753555256533733584f435045424d4a375a574f36375a42325054525550414352494b425447565148494f4e4a344552574e5237584f55545659514d4f335550524e414b434d44454752563244574e33364654455359363459574e335a44434a4745', NULL, '/shop', NULL, NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent, in_batch_range) OVERRIDING SYSTEM VALUE VALUES (14, '2027-01-01 05:36:32.553801+00', 4, NULL, 5, false, '97f2a996-115b-8668-b273-9d3e8f4b4d31', 'Done', '{events}', '\x6b', '\x656666656374207375636365656465643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent, in_batch_range) OVERRIDING SYSTEM VALUE VALUES (13, '2027-01-01 05:36:32.555683+00', 4, 4, 6, true, '9b3ac5b9-a59b-875a-821d-279fb812eb37', 'Done', '{events}', '\x6b', '\x656666656374206465636c696e65643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL, NULL);


INSERT INTO oncepost.outbox_archive (delivered_at, delivery, start_byte, size, records) VALUES ('2027-01-01 05:36:16.343901+00', 1, 0, 614, '\x28b52ffd64fb048d0d00f2205b212051ebcf99fde7251e267d8592a083081041ec951562bacd0934545643d18d62174e6d52ab9b5cf9d2b3f7a6d239a7eba8b5f53265fccda124936e3cc4e134ff5c3c9380607bf6562ec5acfba05318b7d57b3165093bb2f63389f847c73a73fbe0c6e7a46af153d9defa9e82caf19b44fbe2bffbd330b07c0ba518177ca6ed9b53766fddded66d2d5f6469662813329fa69c63aac15d6feafb509f8cad113ad6c8f225c889f98c663e8754b2796c68a153ea1ab7a65dad8c29a42bad96eadf9c0fb39bd03e7a4c39623145a64835a8ccb9f5976c75fbd4bf278a99c4f90b92ff4b3296ea55b27aca606a95a83d6dc9cb2373f3c86766f2228b83a3f1cec12f1b8e3af39da938c2844aed506ae0f4c0fbc09044429a90368514bf45e23cde0b7e2a1002bf6c388ff78245a9681c06de9947691eef060e11334292a37c4db1b5b2de56d8bcfadf0afa7a113179bc0fa086143095a4611ec37f691eef0a04f193c8b23cc753bca6798b050840180000e44501cd083ca400112a224ccf656e81f712617a59eb1a782f114c0f4283b5204000e90910b7c07b89607a402401a909203d08cd44cbd2d7b2ab55add84801be9b57d1');


INSERT INTO oncepost.outbox_delivery (delivered_at, id, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots, tags, key_checks, erased, marks) OVERRIDING SYSTEM VALUE VALUES ('2027-01-01 05:36:16.343901+00', 1, '{a4cb28ee-368b-8385-87d1-efd6f00660bc,66dc46f8-a70f-81b5-a26f-e2f65f4eef0c,1cee2a39-8f4e-86c5-b720-5d1d50c25a0e,ae2f8414-0255-8431-8679-29b307dc7f2f,16b1af6d-69bd-8dfa-be3c-7c33b7259927,15daf873-8383-8cc6-97e7-5eb4dd104af6,a30f7ed6-b2aa-8c8f-a642-16ed3ba395c3,e75d8bf6-548c-83db-9ba3-6624f3a5e7b0,f1097e65-5387-80c3-999f-7ce5e1af3f78}', '{{events},{events},{events},{events},{events},{events},{events},{events},{events}}', '{0,0,0,0,0,0,0,0,0}', '{0,1,2,3,4,5,6,7,8}', '{2,2,4,4,4,4,4,4,5}', '{1,2,1,2,3,4,5,6,1}', '{-2108374231,-30213008,-2108374231,1140654908,-2108374231,-2016900423,-2108374231,-750857585,-2108374231,336585628,-2108374231,-1017140002,-2108374231,-1935349668,-2108374231,-692990711,-2108374231,1090873567}', '\xa92850f6d539dd37a92850f6d539dd37a92850f6d539dd37a92850f6d539dd37a92850f6d539dd37a92850f6d539dd37a92850f6d539dd37a92850f6d539dd37a92850f6d539dd37', NULL, '[{"topic": "{events}", "offset": 8, "acked_at": "2027-01-01T05:36:16.316653959Z", "topic_id": "19767775-18ad-4af1-82fe-cdef4f518461", "partition": 0, "leader_epoch": 0}]');


INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (1, '{missing}', 'topic', NULL, 'the topic does not exist; create it: UNKNOWN_TOPIC_OR_PARTITION: This server does not host this topic-partition.', '2027-01-01 05:36:16.317656+00', 1, '2027-01-01 05:36:17.317656+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (2, '{small}', 'key', '\x8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a', 'the event is too large, at about 1247 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1208, compressed_bytes=1208)', '2027-01-01 05:36:16.317656+00', 1, '2027-01-01 05:36:17.317656+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (3, '{small}', 'event', NULL, 'the event is too large, at about 1246 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1207, compressed_bytes=1207)', '2027-01-01 05:36:16.317656+00', 1, '2027-01-01 05:36:17.317656+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (4, '{events}', 'partition', NULL, 'it has no leader', '2027-01-01 05:36:32.605662+00', 1, '2027-01-01 05:36:33.605662+00', NULL, 0, 1, true);


INSERT INTO oncepost.outbox_mark (topic, topic_id, partition, leader_epoch, "offset", acked_at, delivered_at, loss, repaired) VALUES ('{events}', '19767775-18ad-4af1-82fe-cdef4f518461', 0, 0, 8, '2027-01-01 05:36:16.316654+00', '2027-01-01 05:36:16.343901+00', NULL, false);


INSERT INTO oncepost.outbox_republish (topic, to_topic, actor, token, expires_at, progress, pause_wanted, paused_relay) VALUES ('{events}', '{small}', 'operator', '3395f53b-d6f8-495c-8674-3d4f17e78f9e', '2027-01-01 05:36:22.31315+00', '{"all": {"index": 0, "delivery": 0, "delivered_at": "2027-01-01T04:36:17.309968967Z"}, "since": "2027-01-01T04:36:17.309968967Z", "topic_id": "a58a924d-9eef-45dc-833f-ac4d48f70c8d", "partitions": 1}', false, NULL);


INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors, postponed_at, cause_id, edits, payload_hash) OVERRIDING SYSTEM VALUE VALUES (1, 'shop', '{commands}', 0, '{commands-id}', 2, 0, '\x61', '\x7b22616d6f756e74223a2033317d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6170706c696564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798781775503, 'default', '/till', 'applied', 'conflict', 'its identity was already used for other content', 0, NULL, false, '2027-01-01 05:36:16.109812+00', NULL, NULL, NULL, NULL, 1683362985838029313, 0, '\x1279012cc3dcbd3c257acbe2c83d66a468008aae04600d401910d83dd1cbf7f9');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors, postponed_at, cause_id, edits, payload_hash) OVERRIDING SYSTEM VALUE VALUES (2, 'shop', '{commands}', 0, '{commands-id}', 3, 0, '\x62', '\x7b7d', '{}', 1798781775503, NULL, '', NULL, 'no_identity', 'header "ce_id" is missing', 0, '\x3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d', false, '2027-01-01 05:36:16.109812+00', NULL, NULL, NULL, NULL, 2416693758135302909, 0, NULL);
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors, postponed_at, cause_id, edits, payload_hash) OVERRIDING SYSTEM VALUE VALUES (3, 'shop', '{commands}', 0, '{commands-id}', 4, 0, '\x62', '\x00ff', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x756e6465636f6461626c65","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798781775503, 'default', '/till', 'undecodable', 'undecodable', 'jsontext: invalid character ''\x00'' at start of value', 0, '\x3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d', false, '2027-01-01 05:36:16.109812+00', NULL, NULL, NULL, NULL, 6868502316269894441, 0, NULL);
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors, postponed_at, cause_id, edits, payload_hash) OVERRIDING SYSTEM VALUE VALUES (4, 'shop', '{commands}', 0, '{commands-id}', 5, 0, '\x63', '\x7b226661696c223a20747275657d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6661696c6564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798781775503, 'default', '/till', 'failed', 'failed', 'the handler has a bug', 1, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:16.130133+00', NULL, '[{"at": "2027-01-01T05:36:16.129343588Z", "error": "the handler has a bug"}]', NULL, -4542614673350363167, 0, '\x70f7ec0740f293b00c9b5b4fff2d3929e6d270de1c4c5b6a2c288c55a5cf63c0');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors, postponed_at, cause_id, edits, payload_hash) OVERRIDING SYSTEM VALUE VALUES (5, 'shop', '{commands}', 0, '{commands-id}', 6, 0, '\x63', '\x7b7d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x68656c64","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798781775503, 'default', '/till', 'held', 'held', 'an earlier message of its key is in quarantine', 0, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2027-01-01 05:36:16.130133+00', NULL, NULL, NULL, NULL, -9207444488418113619, 0, '\x27c6e892624e28e164a56cb16e124dfa37413ecd1cdee2d561ced5bef1c6c6e2');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors, postponed_at, cause_id, edits, payload_hash) OVERRIDING SYSTEM VALUE VALUES (104, 'paused', 'other', 0, '{commands-id}', 5, 0, '\x63', '\x7b7d', '{}', 1798781775503, 'default', '/till', 'failed', 'postponed', 'the handler has a bug', 1, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', true, '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:16.130133+00', '2027-01-01 05:36:47.889281+00', '[{"at": "2027-01-01T05:36:16.129343588Z", "error": "the handler has a bug"}]', '2027-01-01 05:36:47.889281+00', -4542614673350363167, 1, '\x70f7ec0740f293b00c9b5b4fff2d3929e6d270de1c4c5b6a2c288c55a5cf63c0');


INSERT INTO oncepost.quarantine_edit (id, record_id, number, edited_at, consumer, topic, partition, "offset", key, value_before, headers_before, value_after, headers_after, erased, tenant, source, message_id, tenant_after, message_id_after, stops_repeats, only_this_offset, content_digest, headers_digest, payload_hash) OVERRIDING SYSTEM VALUE VALUES (1, 104, 1, '2027-01-01 05:36:47.903684+00', 'paused', 'other', 0, 5, '\x63', '\x7b226661696c223a20747275657d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6661696c6564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', '\x7b7d', '{}', false, 'default', '/till', 'failed', NULL, NULL, true, false, '\x99199a4769ccf4764767d14cef82356f1be39319e6a0a4eac99be3d267dcdb04', '\x0dc0539c9e303947997b2c22eff8fde04d11e07d856c70530cb7c97c15be05ea', '\x70f7ec0740f293b00c9b5b4fff2d3929e6d270de1c4c5b6a2c288c55a5cf63c0');


INSERT INTO oncepost.relay_lease (only_row, token, holder, acquired_at, expires_at, server_started_at, delivery_retention, transactional, transactional_id, marker_group, token_v2, archive_size, marks_read_at) VALUES (true, '8d4fe69f-858f-4d55-a5ff-3cf2c814f4fb', 'relay', '2027-01-01 05:36:32.608123+00', '2027-01-01 05:36:37.608123+00', '2027-01-01 05:36:15.030652+00', '876000:00:00', false, NULL, NULL, '8d4fe69f-858f-4d55-a5ff-3cf2c814f4fb', 2147483648, '2027-01-01 05:36:16.343901+00');


INSERT INTO oncepost.relay_unsettled (only_row, marker, held, seqs, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots, tags, key_checks, erased, marks, records) VALUES (true, '99f32536-ad1c-4c56-a254-0a3ad6998921', false, '{14}', '{97f2a996-115b-8668-b273-9d3e8f4b4d31}', '{{events}}', '{0}', '{100}', '{0}', '{0}', '{0,658033692}', '\x0000000000000000', NULL, '[]', NULL);


INSERT INTO oncepost.timer (due_at, scheduled_at, inbox_batch, inbox_slot, tenant, name, id, type, topic, key, value, headers, source, content_type, trace_parent) VALUES ('2027-01-01 05:36:47.886747+00', '2027-01-01 05:36:47.885752+00', NULL, NULL, 'acme', 'expire-1', '4e8043da-3c98-4f7b-ad8c-d7321980363d', 'Expired', '{events}', NULL, '\x7b7d', '{"\\x61","\\x62"}', '/shop', NULL, NULL);


INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (3, 'message applied');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (4, 'message refused');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (5, 'message pending');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (6, 'message running');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (7, 'message answered');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (8, 'message unknown');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (9, 'message succeeded');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (10, 'message declined');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (11, 'request key-1');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (12, 'effect declined: old answer');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (13, 'effect succeeded: old answer');


SELECT pg_catalog.setval('oncepost.audit_id_seq', 4, true);


SELECT pg_catalog.setval('oncepost.inbox_batch_id', 6, true);


SELECT pg_catalog.setval('oncepost.outbox_delivery_id_seq', 1, true);


SELECT pg_catalog.setval('oncepost.outbox_hold_id_seq', 4, true);


SELECT pg_catalog.setval('oncepost.outbox_seq_seq', 14, true);


SELECT pg_catalog.setval('oncepost.quarantine_edit_id_seq', 1, true);


SELECT pg_catalog.setval('oncepost.quarantine_id_seq', 5, true);


SELECT pg_catalog.setval('public.done_seq_seq', 13, true);


ALTER TABLE ONLY oncepost.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.console_repair
    ADD CONSTRAINT console_repair_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.consumer_group
    ADD CONSTRAINT consumer_group_pkey PRIMARY KEY (consumer_group);


ALTER TABLE ONLY oncepost.consumer_inbox
    ADD CONSTRAINT consumer_inbox_pkey PRIMARY KEY (message_id, consumer, tenant, source);


ALTER TABLE ONLY oncepost.consumer_name
    ADD CONSTRAINT consumer_name_pkey PRIMARY KEY (name);


ALTER TABLE ONLY oncepost.consumer_owner
    ADD CONSTRAINT consumer_owner_pkey PRIMARY KEY (consumer, topic, partition);


ALTER TABLE ONLY oncepost.consumer_position
    ADD CONSTRAINT consumer_position_pkey PRIMARY KEY (consumer, topic, partition);


ALTER TABLE ONLY oncepost.consumer_reset
    ADD CONSTRAINT consumer_reset_pkey PRIMARY KEY (consumer);


ALTER TABLE ONLY oncepost.consumer_retention
    ADD CONSTRAINT consumer_retention_pkey PRIMARY KEY (consumer);


ALTER TABLE ONLY oncepost.consumer_topic
    ADD CONSTRAINT consumer_topic_pkey PRIMARY KEY (consumer, topic);


ALTER TABLE ONLY oncepost.effect_attempt
    ADD CONSTRAINT effect_attempt_pkey PRIMARY KEY (key, number);


ALTER TABLE ONLY oncepost.effect
    ADD CONSTRAINT effect_pkey PRIMARY KEY (key);


ALTER TABLE ONLY oncepost.effect_restore
    ADD CONSTRAINT effect_restore_pkey PRIMARY KEY (resumed_at);


ALTER TABLE ONLY oncepost.effect_retention
    ADD CONSTRAINT effect_retention_pkey PRIMARY KEY (kind);


ALTER TABLE ONLY oncepost.effect_runner
    ADD CONSTRAINT effect_runner_pkey PRIMARY KEY (id);


ALTER TABLE oncepost.effect
    ADD CONSTRAINT effect_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'running'::text, 'answered'::text, 'unknown'::text, 'succeeded'::text, 'declined'::text, 'cancelled'::text]))) NOT VALID;


ALTER TABLE ONLY oncepost.heartbeat
    ADD CONSTRAINT heartbeat_pkey PRIMARY KEY (sender);


ALTER TABLE ONLY oncepost.inbox_batch
    ADD CONSTRAINT inbox_batch_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (only_row);


ALTER TABLE ONLY oncepost.last_rename
    ADD CONSTRAINT last_rename_pkey PRIMARY KEY (only_row);


ALTER TABLE ONLY oncepost.location
    ADD CONSTRAINT location_pkey PRIMARY KEY (only_row);


ALTER TABLE ONLY oncepost.open_claim
    ADD CONSTRAINT open_claim_pkey PRIMARY KEY (batch);


ALTER TABLE ONLY oncepost.outbox_archive
    ADD CONSTRAINT outbox_archive_pkey PRIMARY KEY (delivered_at, delivery);


ALTER TABLE ONLY oncepost.outbox_archive
    ADD CONSTRAINT outbox_archive_start_byte_key UNIQUE (start_byte);


ALTER TABLE ONLY oncepost.outbox_delivery
    ADD CONSTRAINT outbox_delivery_pkey PRIMARY KEY (delivered_at, id);


ALTER TABLE ONLY oncepost.outbox_hold
    ADD CONSTRAINT outbox_hold_pkey PRIMARY KEY (id);


ALTER TABLE oncepost.outbox_hold
    ADD CONSTRAINT outbox_hold_scope_check CHECK ((scope = ANY (ARRAY['topic'::text, 'partition'::text, 'key'::text, 'event'::text]))) NOT VALID;


ALTER TABLE ONLY oncepost.outbox_hold
    ADD CONSTRAINT outbox_hold_topic_key_hash_key UNIQUE (topic, key_hash);


ALTER TABLE ONLY oncepost.outbox_mark
    ADD CONSTRAINT outbox_mark_pkey PRIMARY KEY (topic, topic_id, partition, leader_epoch);


ALTER TABLE ONLY oncepost.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (held, seq);


ALTER TABLE ONLY oncepost.outbox_republish
    ADD CONSTRAINT outbox_republish_pkey PRIMARY KEY (topic, to_topic);


ALTER TABLE ONLY oncepost.quarantine
    ADD CONSTRAINT quarantine_consumer_topic_partition_offset_topic_id_leader__key UNIQUE (consumer, topic, partition, "offset", topic_id, leader_epoch);


ALTER TABLE ONLY oncepost.quarantine_edit
    ADD CONSTRAINT quarantine_edit_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.quarantine
    ADD CONSTRAINT quarantine_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.relay_lease
    ADD CONSTRAINT relay_lease_pkey PRIMARY KEY (only_row);


ALTER TABLE ONLY oncepost.relay_lease
    ADD CONSTRAINT relay_lease_token_key UNIQUE (token);


ALTER TABLE ONLY oncepost.relay_unsettled
    ADD CONSTRAINT relay_unsettled_pkey PRIMARY KEY (only_row);


ALTER TABLE ONLY oncepost.timer
    ADD CONSTRAINT timer_pkey PRIMARY KEY (tenant, name);


CREATE INDEX audit_key ON oncepost.audit USING btree ((((facts -> 'record'::text) ->> 'key_hash'::text)), id) WHERE (((facts -> 'record'::text) ->> 'key_hash'::text) IS NOT NULL);


CREATE INDEX audit_message ON oncepost.audit USING btree ((((facts -> 'record'::text) ->> 'message_id'::text))) WHERE (((facts -> 'record'::text) ->> 'message_id'::text) IS NOT NULL);


CREATE INDEX audit_without_facts ON oncepost.audit USING btree (action) WHERE (facts IS NULL);


CREATE INDEX console_repair_started_at_id_idx ON oncepost.console_repair USING btree (started_at, id);


CREATE INDEX consumer_inbox_batch_idx ON oncepost.consumer_inbox USING btree (batch);


CREATE INDEX effect_inbox_batch_inbox_slot_idx ON oncepost.effect USING btree (inbox_batch, inbox_slot) WHERE (inbox_batch IS NOT NULL);


CREATE INDEX effect_keep_until_idx ON oncepost.effect USING btree (keep_until) WHERE (keep_until IS NOT NULL);


CREATE INDEX effect_kind_due_at_idx ON oncepost.effect USING btree (kind, due_at) WHERE (state = ANY (ARRAY['pending'::text, 'running'::text, 'answered'::text]));


CREATE INDEX effect_name ON oncepost.effect USING btree (name) WHERE (name IS NOT NULL);


CREATE INDEX effect_origin_keys ON oncepost.effect USING gin (origin_keys) WITH (fastupdate=off) WHERE (origin_keys IS NOT NULL);


CREATE INDEX effect_state_created_at_idx ON oncepost.effect USING btree (state, created_at);


CREATE INDEX inbox_batch_consumer_received_at_id_idx ON oncepost.inbox_batch USING btree (consumer, received_at, id);


CREATE INDEX inbox_batch_events ON oncepost.inbox_batch USING btree (last_seq) WHERE (last_seq IS NOT NULL);


CREATE INDEX inbox_batch_keys ON oncepost.inbox_batch USING gin ((ARRAY[(id >> 16)]), (
CASE
    WHEN (key_tags IS NULL) THEN '{1}'::integer[]
    WHEN (cardinality(key_tags) > 64) THEN '{0}'::integer[]
    ELSE key_tags
END)) WITH (fastupdate=off) WHERE (key_tags IS DISTINCT FROM '{}'::integer[]);


CREATE INDEX outbox_delivery_inbox_batches_idx ON oncepost.outbox_delivery USING gin (inbox_batches);


CREATE INDEX outbox_delivery_tags ON oncepost.outbox_delivery USING gin ((ARRAY[(id >> 16)]), (
CASE
    WHEN (tags IS NULL) THEN '{1}'::integer[]
    WHEN (cardinality(tags) > 128) THEN '{0}'::integer[]
    ELSE tags
END)) WITH (fastupdate=off);


CREATE INDEX outbox_hold_retry_at_idx ON oncepost.outbox_hold USING btree (retry_at);


CREATE INDEX outbox_hold_retry_at_idx1 ON oncepost.outbox_hold USING btree (retry_at) WHERE (failures = 0);


CREATE INDEX outbox_hold_seq_idx ON oncepost.outbox USING btree (hold, seq) WHERE (hold IS NOT NULL);


CREATE UNIQUE INDEX outbox_hold_topic_idx ON oncepost.outbox_hold USING btree (topic) WHERE (scope = 'topic'::text);


CREATE UNIQUE INDEX outbox_hold_topic_partition_count_partition_idx ON oncepost.outbox_hold USING btree (topic, partition_count, partition) WHERE (scope = 'partition'::text);


CREATE INDEX outbox_key ON oncepost.outbox USING btree (SUBSTRING(key FROM 1 FOR 200), seq) WHERE ((held OR (in_batch_range IS NULL)) AND (key IS NOT NULL));


CREATE INDEX outbox_receipt ON oncepost.outbox USING btree (inbox_batch) WHERE ((held OR (in_batch_range IS NULL)) AND (inbox_batch IS NOT NULL));


CREATE INDEX quarantine_by_cause ON oncepost.quarantine USING btree (cause_id, id) INCLUDE (consumer, reason, quarantined_at, retry_at);


CREATE INDEX quarantine_by_reason ON oncepost.quarantine USING btree (consumer, reason, id) INCLUDE (retry_at, failed_at, postponed_at, quarantined_at);


CREATE INDEX quarantine_consumer_reason_topic_partition_id_idx ON oncepost.quarantine USING btree (consumer, reason, topic, partition, id);


CREATE INDEX quarantine_consumer_topic_partition_holds_id_idx ON oncepost.quarantine USING btree (consumer, topic, partition, holds, id) WHERE (holds IS NOT NULL);


CREATE INDEX quarantine_consumer_topic_partition_holds_id_idx1 ON oncepost.quarantine USING btree (consumer, topic, partition, holds, id) WHERE ((holds IS NOT NULL) AND (reason = 'failed'::text) AND (NOT retry));


CREATE INDEX quarantine_consumer_topic_partition_id_idx ON oncepost.quarantine USING btree (consumer, topic, partition, id) WHERE (retry OR (reason = 'held'::text));


CREATE INDEX quarantine_consumer_topic_partition_retry_at_id_idx ON oncepost.quarantine USING btree (consumer, topic, partition, retry_at, id) WHERE ((retry_at IS NOT NULL) AND (reason = 'failed'::text));


CREATE INDEX quarantine_consumer_topic_partition_retry_at_id_idx1 ON oncepost.quarantine USING btree (consumer, topic, partition, retry_at, id) WHERE (reason = 'postponed'::text);


CREATE INDEX quarantine_edit_record_id_idx ON oncepost.quarantine_edit USING btree (record_id);


CREATE INDEX quarantine_key ON oncepost.quarantine USING btree (SUBSTRING(key FROM 1 FOR 200), id) WHERE (key IS NOT NULL);


CREATE INDEX quarantine_message_id_idx ON oncepost.quarantine USING btree (message_id) WHERE (message_id IS NOT NULL);


CREATE INDEX timer_due ON oncepost.timer USING btree (due_at, scheduled_at);


CREATE INDEX timer_key ON oncepost.timer USING btree (SUBSTRING(key FROM 1 FOR 200), scheduled_at) WHERE (key IS NOT NULL);


CREATE INDEX timer_receipt ON oncepost.timer USING btree (inbox_batch) WHERE (inbox_batch IS NOT NULL);


CREATE TRIGGER change_cause_id BEFORE UPDATE OF reason, cause ON oncepost.quarantine FOR EACH ROW WHEN (((new.reason <> old.reason) OR (new.cause <> old.cause))) EXECUTE FUNCTION oncepost.set_cause_id();


CREATE CONSTRAINT TRIGGER claim_needs_result AFTER INSERT ON oncepost.open_claim DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION oncepost.refuse_open_claim();


CREATE TRIGGER refuse_old_name AFTER INSERT ON oncepost.consumer_inbox FOR EACH ROW WHEN ((new.slot = 1)) EXECUTE FUNCTION oncepost.refuse_old_name();


CREATE TRIGGER refuse_old_name AFTER INSERT ON oncepost.consumer_position FOR EACH ROW EXECUTE FUNCTION oncepost.refuse_old_name();


CREATE TRIGGER refuse_old_relay BEFORE UPDATE OF token ON oncepost.relay_lease FOR EACH ROW WHEN (((new.token IS NOT NULL) AND (new.token IS DISTINCT FROM new.token_v2))) EXECUTE FUNCTION oncepost.refuse_old_relay();


CREATE TRIGGER set_cause_id BEFORE INSERT ON oncepost.quarantine FOR EACH ROW WHEN ((new.cause_id IS NULL)) EXECUTE FUNCTION oncepost.set_cause_id();


ALTER TABLE ONLY oncepost.outbox_archive
    ADD CONSTRAINT outbox_archive_delivered_at_delivery_fkey FOREIGN KEY (delivered_at, delivery) REFERENCES oncepost.outbox_delivery(delivered_at, id) ON UPDATE CASCADE ON DELETE CASCADE;


