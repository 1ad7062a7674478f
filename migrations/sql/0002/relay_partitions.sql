-- A hold can be for one partition. It takes the keys that hash to that partition
-- out of partition_count, and goes on doing so if the topic gains partitions.
alter table {schema}.outbox_hold
    add column partition       integer,
    add column partition_count integer,
    add column healing         boolean not null default false, -- it waits for Kafka to recover, and needs nobody
    drop constraint outbox_hold_scope_check,
    add constraint outbox_hold_scope_check check (scope in ('topic', 'partition', 'key', 'event')) not valid;
create unique index on {schema}.outbox_hold (topic, partition_count, partition) where scope = 'partition';
create index on {schema}.outbox_hold (retry_at) where failures = 0;

alter table {schema}.relay_lease
    -- The names that a transactional relay last used. Null is the usual name.
    add column transactional_id text,
    add column marker_group     text,
    -- A relay that knows these columns copies its token here.
    add column token_v2         uuid;

-- A relay of schema version 1 would send a key's later events past a partition's
-- hold, and would repeat a batch that is in doubt under another name.
create function {schema}.refuse_old_relay() returns trigger language plpgsql as $$
begin
    if exists (select from {schema}.outbox_hold where scope = 'partition')
        or coalesce(old.transactional_id, old.marker_group) is not null and exists (select from {schema}.relay_unsettled) then
        raise object_not_in_prerequisite_state using
            message = 'events wait for a Kafka partition, and this relay is too old to keep them in order; run a newer relay until they have gone out';
    end if;
    new.transactional_id := null;
    new.marker_group := null;
    return new;
end $$;
revoke execute on function {schema}.refuse_old_relay() from public;

create trigger refuse_old_relay before update of token on {schema}.relay_lease
for each row when (new.token is not null and new.token is distinct from new.token_v2) execute function {schema}.refuse_old_relay();
