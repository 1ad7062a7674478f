-- The one consumer name that a Kafka group works under. A group with no row
-- here is bound to the name of the positions that it last wrote.
create table {schema}.consumer_group (
    consumer_group text collate "C" primary key,
    consumer       text collate "C" not null
);

-- The topics that a consumer has been started on, whether or not they existed.
-- Its Start setting applies only to a topic that is not listed yet.
create table {schema}.consumer_topic (
    consumer text collate "C" not null,
    topic    text collate "C" not null,
    primary key (consumer, topic)
);

-- Every name that a renamed consumer has had, its present one included.
create table {schema}.consumer_name (
    name       text collate "C" primary key,
    -- Its first name, from which event IDs, effect keys and offset metadata derive.
    first_name text collate "C" not null,
    -- Its present name, or null if that is this one.
    renamed_to text collate "C"
);

-- One row, which every rename and reset updates. See refuse_old_name.
create table {schema}.last_rename (
    only_row boolean primary key default true check (only_row),
    at       timestamptz
);
insert into {schema}.last_rename default values;

-- The advisory lock that work under a name shares, and a rename takes alone.
create function {schema}.name_lock(name text) returns bigint
language sql immutable parallel safe
return pg_catalog.hashtextextended('oncepost consumer {schema} ' || name, 0);

-- After a rename the old name has no receipts, so all work under it would look
-- new, and during a reset it has only some. Checking here stops programs of every version, whatever their grants.
create function {schema}.refuse_old_name() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    present text;
begin
    -- Waiting could deadlock with the rename, which may need the row just inserted.
    if not pg_try_advisory_xact_lock_shared({schema}.name_lock(new.consumer)) then
        raise exception 'the consumer name "%" is being changed; try again', new.consumer using errcode = 'lock_not_available';
    end if;
    -- A snapshot from before a rename would not see it. This inserts nothing, takes
    -- no row lock, and gives a serialization failure if the row is newer than the snapshot.
    if current_setting('transaction_isolation') <> 'read committed' then
        insert into {schema}.last_rename default values on conflict do nothing;
    end if;
    if exists (select from {schema}.consumer_reset where consumer = new.consumer) then
        raise exception 'consumer "%" is being reset or removed; see oncepost status', new.consumer using errcode = 'lock_not_available';
    end if;
    select renamed_to into present from {schema}.consumer_name where name = new.consumer;
    if present is not null then
        raise exception 'consumer "%" was renamed to "%"; use that name', new.consumer, present
            using errcode = 'object_not_in_prerequisite_state';
    end if;
    return null;
end $$;
revoke execute on function {schema}.refuse_old_name() from public;

create trigger refuse_old_name after insert on {schema}.consumer_position
for each row execute function {schema}.refuse_old_name();
-- A request's receipt has slot 1. A batch needs no check on each row, since it holds its position.
create trigger refuse_old_name after insert on {schema}.consumer_inbox
for each row when (new.slot = 1) execute function {schema}.refuse_old_name();
