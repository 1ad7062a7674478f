-- Receipts for programs in other languages: inbox.Claim as SQL. The functions run as their caller,
-- and remember the claim in a setting that ends with the transaction, so they work through a pooler.

-- The latest claim of a transaction. The events, timers and effects that follow are its own.
create type {schema}.claim_state as (
    status      text, -- 'new' until its result is set, and then 'done'; or 'duplicate'
    consumer    text,
    first_name  text, -- of the consumer, which IDs derive from
    tenant      text,
    source      text,
    message_id  text,
    content     bytea, -- its hash
    sent_at     timestamptz,
    batch       bigint,
    place       tid, -- of its row in open_claim, and then in inbox_batch
    -- The keys in whose stories it is, as inbox_batch has them. The tags are joined by commas, since an array is slow to save.
    key_tags    text,
    key_checks  bytea,
    -- How many IDs of each kind have been derived.
    events      integer,
    effects     integer
);

create function {schema}.current_claim() returns {schema}.claim_state language plpgsql as $$
declare
    saved jsonb := nullif(current_setting('oncepost.claim', true), '')::jsonb -> '{schema}';
begin
    if saved is null then
        return null;
    end if;
    return jsonb_populate_record(null::{schema}.claim_state, saved);
end $$;

-- The setting has a member for each schema, since a transaction may work in two.
create function {schema}.save_claim(state {schema}.claim_state) returns void language plpgsql as $$
begin
    perform set_config('oncepost.claim',
        jsonb_set(coalesce(nullif(current_setting('oncepost.claim', true), ''), '{}')::jsonb, array['{schema}'], to_jsonb(state))::text, true);
end $$;

-- A row from a new claim until its result is set. No transaction can commit one, so a receipt never
-- commits before its work. The trigger is not on the receipts, where it would stop handlers from sharing a transaction.
create table {schema}.open_claim (batch bigint primary key) with (vacuum_truncate = false);

-- Rows are found by their place. Reading the index would make unrelated serializable claims fail each other.
create function {schema}.refuse_open_claim() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
begin
    if exists (select from {schema}.open_claim where ctid = new.ctid) then
        raise invalid_transaction_state using message = 'inbox: a new claim cannot commit without its result, so nothing was stored; '
            'in one transaction and on one connection, call claim, do the work, and call set_result';
    end if;
    return null;
end $$;
revoke execute on function {schema}.refuse_open_claim() from public;

create constraint trigger claim_needs_result after insert on {schema}.open_claim
deferrable initially deferred for each row execute function {schema}.refuse_open_claim();

-- Writes the identity's receipt, or returns what its first use stored. It waits for a transaction that
-- is claiming the same identity. A conflict is an error, so that no caller can take it for either.
create function {schema}.claim(
    consumer text, message_id text, content bytea,
    tenant text default null, source text default null, sent_at timestamptz default null, key text default null,
    out is_new boolean, out refused boolean, out result bytea, out erased boolean
) language plpgsql set enable_seqscan = off set jit = off as $$
declare
    state   {schema}.claim_state := {schema}.current_claim();
    stored  record;
    problem text := case
        when coalesce(octet_length(consumer), 0) not between 1 and 255 then 'the consumer name must be 1 to 255 bytes long'
        when coalesce(octet_length(message_id), 0) not between 1 and 1024 then 'the message ID must be 1 to 1024 bytes long'
        when octet_length(tenant) > 255 then 'the tenant is over the limit of 255 bytes'
        when octet_length(source) > 1024 then 'the source is over the limit of 1024 bytes'
        when content is null then 'the content is null; give what a repeat must match, or '''' if any repeat is a duplicate'
        when sent_at is not null then {schema}.time_problem(sent_at)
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
    if not {schema}.is_original() then
        if (select max(id) from {schema}.inbox_batch) > coalesce(pg_sequence_last_value('{schema}.inbox_batch_id'), 0) then
            perform {schema}.advance_sequences();
        end if;
    end if;

    loop -- the receipt that the insert collides with may be pruned before it is read
        insert into {schema}.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash)
        values (nextval('{schema}.inbox_batch_id'), 1, state.consumer, state.tenant, state.source, state.message_id, state.content)
        on conflict do nothing returning batch into state.batch;
        is_new := found;
        exit when is_new;
        -- A hash of zeros stands for a message that was erased from quarantine, and matches any content.
        select state.content = coalesce(nullif(b.content_hash, ''), i.payload_hash) or i.payload_hash = decode(repeat('00', 32), 'hex') as matches,
            coalesce(b.refused[i.slot], false) as refused, b.results[i.slot] as result, coalesce(i.slot = any(b.erased), false) as erased,
            b.caller is not null or cardinality(b.credentials) > 0 as has_owner
        into stored from {schema}.consumer_inbox i left join {schema}.inbox_batch b on b.id = i.batch
        where (i.message_id, i.consumer, i.tenant, i.source) = (state.message_id, state.consumer, state.tenant, state.source);
        exit when found;
    end loop;

    if is_new then
        state.first_name := coalesce((select first_name from {schema}.consumer_name where name = state.consumer), state.consumer);
        set constraints {schema}.claim_needs_result deferred; -- the caller may have made all constraints immediate
        insert into {schema}.open_claim values (state.batch) returning ctid into state.place;
        select false, false, '' into refused, erased, state.key_checks;
        state := {schema}.with_key(state, convert_to(key, 'UTF8'));
    elsif stored.has_owner or not stored.matches then
        -- Not unique_violation, which callers take for a harmless duplicate.
        raise sqlstate 'OP001' using message = format('inbox: conflict: the identity %L was already used %s', message_id,
            case when stored.has_owner then 'by a request whose result only its sender may read' else 'for other content' end);
    else
        -- The receipt may be visible before the standby has it. Locking it is a write, so this commit waits until then.
        if current_setting('synchronous_standby_names') <> '' then
            perform from {schema}.consumer_inbox i
            where (i.message_id, i.consumer, i.tenant, i.source) = (state.message_id, state.consumer, state.tenant, state.source) for key share;
            if current_setting('synchronous_commit') <> 'remote_apply' then
                perform set_config('synchronous_commit', 'on', true);
            end if;
        end if;
        select 'duplicate', stored.refused, stored.result, stored.erased into state.status, refused, result, erased;
    end if;
    perform {schema}.save_claim(state);
end $$;

-- Stores what duplicates of the latest claim will be given. Each new claim needs one call.
create function {schema}.set_result(result bytea, refused boolean default false) returns void
language plpgsql set enable_seqscan = off as $$
declare
    state {schema}.claim_state := {schema}.current_claim();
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
    delete from {schema}.open_claim where ctid = state.place;
    insert into {schema}.inbox_batch (id, consumer, refused, results, content_hash, key_tags, key_checks, key_slots)
    values (state.batch, state.consumer, array[refused], array[result], state.content, tags, state.key_checks, array_fill(1, array[cardinality(tags)]))
    returning ctid into state.place;
    state.status := 'done';
    perform {schema}.save_claim(state);
end $$;

-- Records how long the consumer's receipts last, for every pruner to follow.
create function {schema}.set_retention(consumer text, retention interval) returns void language plpgsql as $$
begin
    if coalesce(octet_length(consumer), 0) not between 1 and 255 then
        raise invalid_parameter_value using message = 'inbox: the consumer name must be 1 to 255 bytes long';
    elsif (retention between interval '1 microsecond' and interval '100 years') is not true then
        raise invalid_parameter_value using message = format('inbox: the retention, %s, must be above zero and at most 100 years', coalesce(retention::text, 'null'));
    end if;
    insert into {schema}.consumer_retention values (consumer, retention)
    on conflict on constraint consumer_retention_pkey do update set retention = excluded.retention;
end $$;
