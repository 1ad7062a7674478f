-- Refuses an event that could never be sent. These checks are not constraints,
-- which would also refuse to move an event that is already stored.
create function {schema}.check_event(
    topic text, type text, key bytea, value bytea, id text, content_type text, headers bytea[], source text, trace_parent text, max_bytes integer
) returns void language plpgsql as $$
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
end $$;

-- As in version 1, but the source must be a URI reference, and the event belongs to the transaction's latest claim.
create or replace function {schema}.enqueue(
    topic text, type text, key bytea, value bytea,
    id text default null, content_type text default null, headers bytea[] default null,
    source text default null, trace_parent text default null, max_bytes integer default 1000000
) returns text language plpgsql as $$
declare
    link record;
begin
    perform {schema}.check_event(topic, type, key, value, id, content_type, headers, source, trace_parent, max_bytes);
    link := {schema}.link_to_claim('event', key, nullif(id, ''));
    id := coalesce(link.id, gen_random_uuid()::text);
    insert into {schema}.outbox (id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot)
    values (id, type, topic, key, value, nullif(array(select unnest(headers)), '{}'),
            nullif(source, ''), nullif(content_type, ''), nullif(trace_parent, ''), link.batch, link.slot);
    return id;
end $$;
