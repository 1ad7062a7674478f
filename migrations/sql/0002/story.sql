-- For the discards of a key or of a message. An entry of version 1 has only its subject to go by.
create index audit_key on {schema}.audit ((facts->'record'->>'key_hash'), id) where facts->'record'->>'key_hash' is not null;
create index audit_message on {schema}.audit ((facts->'record'->>'message_id')) where facts->'record'->>'message_id' is not null;
create index audit_without_facts on {schema}.audit (action) where facts is null;

-- The two parts of a key's hash. They are a stored format, the same as identity.KeyHash in Go.
create function {schema}.key_tag(key bytea) returns integer language sql immutable strict
return ('x' || encode(substring(sha256(key) for 4), 'hex'))::bit(32)::integer;
create function {schema}.key_check(key bytea) returns bytea language sql immutable strict
return substring(sha256(key) from 5 for 8);

-- The highest seq that an event has drawn. Any role may call it, since it tells only a count.
create function {schema}.last_event_seq() returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    return coalesce(pg_sequence_last_value('{schema}.outbox_seq_seq'), 0);
end $$;

-- The rest puts a request in the story of a key that no buffer of oncepost's sees: one used from SQL, or in the user's own transaction.

-- Adds a key, up to a thousand, to the receipt that this transaction has claimed. The keys collect in two
-- settings, from which the batch's row takes them when it is inserted. If that is stored already, it is updated.
create function {schema}.note_key(batch bigint, is_stored boolean, key bytea) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    tags   integer[] := {schema}.noted_tags();
    checks bytea := {schema}.noted_checks();
    is_own boolean;
begin
    if coalesce(key, '') = '' or cardinality(tags) >= 1000 or position({schema}.key_check(key) in checks) > 0 then
        return;
    end if;
    tags := tags || {schema}.key_tag(key);
    checks := checks || {schema}.key_check(key);
    perform set_config('oncepost.key_tags', tags::text, true), set_config('oncepost.key_checks', encode(checks, 'hex'), true);
    if is_stored then
        -- An update would read the index, which makes unrelated serializable claims fail each other.
        insert into {schema}.inbox_batch as b (id, received_at, consumer, refused, results) values (batch, '-infinity', '', '{}', '{}')
        on conflict (id) do update set key_tags = tags, key_checks = checks returning b.received_at = now() into is_own;
        if not is_own then
            raise invalid_transaction_state using message = 'inbox: a key can be added only to a receipt of this transaction';
        end if;
    end if;
end $$;

create function {schema}.noted_tags() returns integer[] language sql stable
return coalesce(nullif(current_setting('oncepost.key_tags', true), ''), '{}')::integer[];
create function {schema}.noted_checks() returns bytea language sql stable
return decode(coalesce(current_setting('oncepost.key_checks', true), ''), 'hex');

-- Returns the batch of the request that Go has claimed in this transaction, if there is just one, and notes the key.
create function {schema}.link_to_request(key bytea) returns bigint language plpgsql as $$
declare
    -- The schema, the batch, and whether its row is stored.
    request text[] := string_to_array(current_setting('oncepost.request', true), ' ');
begin
    if request[1] is distinct from '{schema}' then
        return null;
    end if;
    perform {schema}.note_key(request[2]::bigint, request[3]::boolean, key);
    return request[2]::bigint;
end $$;

-- Adds the keys that an effect's follow-up has used to the request that the effect came from.
-- A batch of messages is left alone: its follow-ups would all wait for the one row.
create function {schema}.add_follow_up_keys(batch bigint, tags integer[], checks bytea[]) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
begin
    for i in 1 .. cardinality(tags) loop
        update {schema}.inbox_batch set key_tags = key_tags || tags[i], key_checks = coalesce(key_checks, '') || checks[i]
        where id = batch and topic is null and key_tags is not null and coalesce(position(checks[i] in key_checks), 0) = 0;
    end loop;
end $$;
revoke execute on function {schema}.add_follow_up_keys from public;

-- Comes before these batches' receipts are deleted. An effect can outlive its receipt, and a story or an erase
-- must still find it by key and by tenant. Any role may call it, since it stores only what follows from the receipts.
create function {schema}.keep_effect_origins(batches bigint[]) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    b      record;
    origin record;
begin
    for b in
        -- The concatenation reads the checks once, and not for each key.
        select id, cardinality(refused) as size, key_tags, key_slots, key_checks || ''::bytea as checks from {schema}.inbox_batch
        where id = any(array(select distinct inbox_batch from {schema}.effect where inbox_batch = any(batches) and origin_tenant is null)) order by id
    loop
        for origin in
            select slot, max(tenant) as tenant, array_agg(hash) filter (where hash is not null) as keys from (
                select slot, tenant, null::bytea as hash from {schema}.consumer_inbox where batch = b.id
                union all
                select least(coalesce(slot, n::integer), b.size), null, int4send(tag) || substring(b.checks from n::integer * 8 - 7 for 8)
                from unnest(b.key_tags, b.key_slots) with ordinality k(tag, slot, n)) parts
            group by slot having max(tenant) is not null order by slot
        loop
            update {schema}.effect set origin_tenant = origin.tenant, origin_keys = origin.keys
            where inbox_batch = b.id and inbox_slot = origin.slot and origin_tenant is null;
        end loop;
    end loop;
end $$;
