-- Effects for triggers and programs in other languages: effect.Queue as SQL.

-- Records an effect, and returns its key. After a claim the key can be derived; elsewhere give a key or a name.
create function {schema}.enqueue_effect(
    kind text, payload bytea, key text default null, name text default null, at timestamptz default null,
    tenant text default null, trace_parent text default null
) returns text language plpgsql as $$
declare
    visible constant text := '^[A-Za-z0-9][!-~]{0,254}$';
    rule    constant text := 'the %s %L must be 1 to 255 visible ASCII characters, the first a letter or a digit';
    claim   {schema}.claim_state := {schema}.current_claim();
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
        when at is not null then {schema}.time_problem(at)
    end;
    if problem is not null then
        raise invalid_parameter_value using message = 'effect: invalid effect: ' || problem;
    end if;
    tenant := {schema}.acting_tenant(tenant, 'effect: invalid effect: ');
    link := {schema}.link_to_claim('effect', convert_to(coalesce(name, key), 'UTF8'), coalesce(key, {schema}.key_of_name(tenant, name)));

    insert into {schema}.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, origin_at, tenant, name, due_at, created_at, recorded_at)
    values (link.id, kind, payload, link.batch, link.slot, trace_parent, origin, tenant, name, due, due, case when due > now() then now() end)
    on conflict do nothing;
    if found then
        return link.id;
    elsif name is not null then
        if {schema}.replace_cancelled_effect(link.id, kind, payload, link.batch, link.slot, trace_parent, null, origin, tenant, name, due) then
            return link.id;
        end if;
    end if;
    -- The caller's writes expect a call that will not be made, so they must not commit unawares.
    raise sqlstate 'OP002' using message = format('effect: an earlier effect has the key %L', link.id) || coalesce(', from the name ' || quote_literal(name), '');
end $$;

-- A stored format, the same as keyOfName in Go.
create function {schema}.key_of_name(tenant text, name text) returns text language sql stable
return {schema}.derive_id('effect', '', tenant, 'name', name, 0);

-- Stops, if it still can, the tenant's effect with that name, or else the one with that key. The answers are those of effect.Cancellation.
create function {schema}.cancel_effect(name_or_key text, tenant text default null) returns text language plpgsql as $$
declare
    -- A runner sets it for a follow-up or a local job, which cannot stop itself.
    own_key text := coalesce(current_setting('oncepost.effect', true), '');
begin
    if coalesce(octet_length(name_or_key), 0) not between 1 and 1024 then
        raise invalid_parameter_value using message = 'effect: invalid effect: the name or key must be 1 to 1024 bytes long';
    end if;
    tenant := {schema}.acting_tenant(tenant, 'effect: invalid effect: ');
    return case {schema}.stop_effect(tenant, array[{schema}.key_of_name(tenant, name_or_key), name_or_key], own_key)
        when 'cancelled' then 'stopped'
        when 'too_late' then 'too_late'
        when 'succeeded' then 'already_succeeded'
        when 'declined' then 'already_declined'
        when 'missing' then 'no_such_effect' end;
end $$;
