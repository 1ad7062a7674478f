-- Makes a cause's ID useless for testing a guess at the text that it came from.
alter table {schema}.installation add column cause_salt uuid not null default gen_random_uuid();

-- The same for the records of one consumer that have one reason and one fault. It is null
-- in a row from schema version 1, until group_quarantine has reached it.
alter table {schema}.quarantine add column cause_id bigint;
create index quarantine_by_cause on {schema}.quarantine (cause_id, id) include (consumer, reason, quarantined_at, retry_at);

-- What is left of an error's text without the parts that differ from one record to the next.
-- A line end is stored as the two characters \n.
create function {schema}.fault_of(cause text) returns text
language plpgsql immutable strict parallel safe as $body$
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
end $body$;

-- It is never 0. A rename does not change it.
create function {schema}.cause_id_of(consumer text, reason text, cause text) returns bigint
language plpgsql stable as $$
begin
    return 1 | ('x' || left(encode(sha256(convert_to(concat_ws(chr(10),
        (select cause_salt from {schema}.installation where only_row),
        coalesce((select first_name from {schema}.consumer_name where name = consumer), consumer),
        reason, case when reason <> 'held' then {schema}.fault_of(cause) end), 'UTF8')), 'hex'), 16))::bit(64)::bigint;
end $$;

-- A trigger also covers the programs of schema version 1.
create function {schema}.set_cause_id() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    new.cause_id := {schema}.cause_id_of(new.consumer, new.reason, new.cause);
    return new;
end $$;
revoke execute on function {schema}.set_cause_id() from public;

create trigger set_cause_id before insert on {schema}.quarantine
for each row when (new.cause_id is null) execute function {schema}.set_cause_id();
create trigger change_cause_id before update of reason, cause on {schema}.quarantine
for each row when (new.reason <> old.reason or new.cause <> old.cause) execute function {schema}.set_cause_id();

-- Gives the next rows from schema version 1 their cause_id, and counts them. Doing that here would keep
-- the table locked for too long. Any role may call it, since it stores only what follows from the row.
create function {schema}.group_quarantine() returns integer
language sql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
    with grouped as (
        update {schema}.quarantine set cause_id = {schema}.cause_id_of(consumer, reason, cause)
        where id = any(array(select id from {schema}.quarantine where cause_id is null order by cause_id, id limit 1000 for update skip locked))
        returning 1)
    select count(*)::integer from grouped
$$;
