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
