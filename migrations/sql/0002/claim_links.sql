-- What the SQL functions for events, timers and effects share: their tenant, their time, and their tie to a claim.

-- Null if the time can be stored. One further off is taken for a mistake, such as milliseconds read as seconds.
create function {schema}.time_problem(at timestamptz) returns text language sql stable
return case when (at between now() - interval '876000 hours' and now() + interval '876000 hours') is not true
    then format('its time, %s, is not within 100 years of now', coalesce(at::text, 'null')) end;

-- The tenant that was given, or that of the latest claim or of the message being handled, or 'default'. An error begins with the prefix.
create function {schema}.acting_tenant(tenant text, prefix text) returns text language plpgsql as $$
declare
    -- oncepost sets it to "=" and the tenant, or to "?" for a batch handler's messages of several tenants.
    handling text := coalesce(nullif(current_setting('oncepost.tenant', true), ''), '=default');
begin
    tenant := coalesce(tenant, ({schema}.current_claim()).tenant);
    if octet_length(tenant) not between 1 and 255 then
        raise invalid_parameter_value using message = prefix || 'the tenant must be 1 to 255 bytes long';
    elsif tenant is null and handling = '?' then
        raise invalid_parameter_value using message = prefix || 'the batch has messages of several tenants, so give the argument tenant';
    end if;
    return coalesce(tenant, substr(handling, 2));
end $$;

-- A stored format, the same as Identity.Derive in Go. The kind is 'event' or 'effect'.
create function {schema}.derive_id(kind text, consumer text, tenant text, source text, message_id text, ordinal integer) returns text
language plpgsql stable strict as $$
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

-- Puts a new claim in the story of a key.
create function {schema}.with_key(state {schema}.claim_state, key bytea) returns {schema}.claim_state
language plpgsql set enable_seqscan = off as $$
begin
    if coalesce(key, '') = '' or position({schema}.key_check(key) in state.key_checks) > 0 then
        return state;
    end if;
    state.key_tags := concat_ws(',', state.key_tags, {schema}.key_tag(key));
    state.key_checks := state.key_checks || {schema}.key_check(key);
    if state.status = 'done' then
        update {schema}.inbox_batch set key_tags = key_tags || {schema}.key_tag(key), key_checks = state.key_checks, key_slots = key_slots || 1
        where ctid = state.place returning ctid into strict state.place;
    end if;
    return state;
end $$;

-- Ties an event or an effect and its key to the latest claim's receipt, and derives its ID unless it has one. With no claim from SQL,
-- it ties it to any request that Go has claimed.
create function {schema}.link_to_claim(kind text, key bytea, inout id text, out batch bigint, out slot integer) language plpgsql as $$
declare
    state {schema}.claim_state := {schema}.current_claim();
begin
    if state.status = 'duplicate' and id is null then
        raise invalid_transaction_state using message = format('inbox: %L is a duplicate, so it can have no new %s; check is_new', state.message_id, kind),
            hint = 'If it belongs to no message, give an event an id, or an effect a key or a name.';
    elsif state.batch is null then
        batch := {schema}.link_to_request(key);
        slot := case when batch is not null then 1 end;
        return;
    end if;
    batch := state.batch;
    slot := 1;
    if id is null then
        id := {schema}.derive_id(kind, state.first_name, state.tenant, state.source, state.message_id, case kind when 'event' then state.events else state.effects end);
        state.events := state.events + (kind = 'event')::integer;
        state.effects := state.effects + (kind = 'effect')::integer;
    end if;
    perform {schema}.save_claim({schema}.with_key(state, key));
end $$;
