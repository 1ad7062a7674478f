-- The functions that take bytes also take text, json and jsonb.
--
-- PostgreSQL picks a function before it sees the values, and gives an argument of no stated type to text if it can.
-- That is every literal, every parameter from Node, and Python's str. It has to be so, because bytea would read their
-- backslashes as escapes. So each of a key and a value has a text form whatever the type of the other.

-- Text beside a bytea. Version 1 read it as a bytea, so bytea's own hex form still means its bytes.
create function {schema}.bytes_beside_bytea(value text) returns bytea language sql stable
return case when value collate "C" ~ E'^\\\\x([0-9A-Fa-f]{2})*$' then decode(substr(value, 3), 'hex') else convert_to(value, 'UTF8') end;

create function {schema}.header_bytes(headers text[], beside_bytea boolean) returns bytea[] language plpgsql as $$
declare
    element text;
    bytes   bytea[];
begin
    foreach element in array coalesce(headers, '{}') loop
        if beside_bytea then
            bytes := array_append(bytes, {schema}.bytes_beside_bytea(element));
        -- A driver writes bytes in a list in the hex form, so a parameter could mean either. A literal is text.
        elsif element collate "C" ~ E'^\\\\x([0-9a-f]{2})*$' and strpos(current_query(), element) = 0 then
            raise invalid_parameter_value using message = format(
                'outbox: invalid event: the header %s may be text or bytes, such as a Buffer; send the key and the value as bytea, and the headers as bytea[]', left(element, 60));
        else
            bytes := array_append(bytes, convert_to(element, 'UTF8'));
        end if;
    end loop;
    return bytes;
end $$;

-- Equal for two values exactly when they mean the same. It is a stored format, the same as fingerprint.JSON in Go.
create function {schema}.json_fingerprint(value jsonb, depth integer default 0) returns text language plpgsql immutable strict as $$
declare
    number text;
    digits text;
begin
    if depth >= 64 and jsonb_typeof(value) in ('object', 'array') then
        raise invalid_parameter_value using message = 'inbox: invalid operation: the JSON nests deeper than the limit of 64';
    end if;
    case jsonb_typeof(value)
    when 'object' then
        return (select concat('{', string_agg(name || ':' || {schema}.json_fingerprint(member, depth + 1), ',' order by left(name, -1) collate "C"), '}')
                from jsonb_each(value) m(key, member), concat(to_jsonb(key)) name);
    when 'array' then
        return (select concat('[', string_agg({schema}.json_fingerprint(element, depth + 1), ',' order by n), ']')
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

-- enqueue and schedule, for each pair of a key's type and a value's.
do $do$
declare
    pair record;
begin
    for pair in
        select key_type, value_type, beside_bytea,
            case when key_type = 'bytea' then 'key' when beside_bytea then '{schema}.bytes_beside_bytea(key)' else 'convert_to(key, ''UTF8'')' end as key,
            case when value_type = 'bytea' then 'value' when beside_bytea and value_type = 'text' then '{schema}.bytes_beside_bytea(value)'
                else 'convert_to(value::text, ''UTF8'')' end as value
        from unnest(array['text', 'bytea']) key_type, unnest(array['text', 'bytea', 'json', 'jsonb']) value_type,
            lateral (select 'bytea' in (key_type, value_type)) b(beside_bytea)
        where (key_type, value_type) <> ('bytea', 'bytea')
    loop
        execute format($sql$
create or replace function {schema}.enqueue(
    topic text, type text, key %1$s, value %2$s,
    id text default null, content_type text default null, headers text[] default null,
    source text default null, trace_parent text default null, max_bytes integer default 1000000
) returns text language sql as $$
    select {schema}.enqueue(topic, type, %3$s, %4$s, id, content_type, {schema}.header_bytes(headers, %5$L), source, trace_parent, max_bytes)
$$;
create function {schema}.schedule(
    name text, at timestamptz, topic text, type text, key %1$s, value %2$s,
    id text default null, content_type text default null, headers text[] default null,
    source text default null, trace_parent text default null, max_bytes integer default 1000000, tenant text default null
) returns text language sql as $$
    select {schema}.schedule(name, at, topic, type, %3$s, %4$s, id, content_type, {schema}.header_bytes(headers, %5$L), source, trace_parent, max_bytes, tenant)
$$$sql$, pair.key_type, pair.value_type, pair.key, pair.value, pair.beside_bytea);
    end loop;
end $do$;

-- claim, set_result and enqueue_effect. Only one type can have a default, or a call without the argument would fit several.
do $do$
declare
    form record;
begin
    for form in
        select * from (values
            ('text', 'content', 'default null'),
            ('json', '{schema}.json_fingerprint(content::jsonb)', ''),
            ('jsonb', '{schema}.json_fingerprint(content)', '')) f(type, content, optional)
    loop
        execute format($sql$
create function {schema}.claim(
    consumer text, message_id text, content %1$s,
    tenant text default null, source text default null, sent_at timestamptz default null, key text default null,
    out is_new boolean, out refused boolean, out result bytea, out erased boolean
) language sql as $$
    select * from {schema}.claim(consumer, message_id, convert_to(%2$s, 'UTF8'), tenant, source, sent_at, key)
$$;
create function {schema}.set_result(result %1$s %3$s, refused boolean default false) returns void language sql as $$
    select {schema}.set_result(convert_to(result::text, 'UTF8'), refused)
$$;
create function {schema}.enqueue_effect(
    kind text, payload %1$s %3$s, key text default null, name text default null, at timestamptz default null,
    tenant text default null, trace_parent text default null
) returns text language sql as $$
    select {schema}.enqueue_effect(kind, convert_to(payload::text, 'UTF8'), key, name, at, tenant, trace_parent)
$$$sql$, form.type, form.content, form.optional);
    end loop;
end $do$;
