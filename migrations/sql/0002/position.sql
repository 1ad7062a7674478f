alter table {schema}.consumer_position
    -- The latest changes of leader_epoch, oldest first, three numbers each: the old
    -- epoch, next_offset at the change, and the new epoch. They show where a log
    -- that was cut back differs from the one that was read.
    add column epoch_changes bigint[] not null default '{}',
    -- Set if the partition had no leader when its first position was stored. It
    -- starts at the first record from this time on, once a leader can say which.
    add column start_at      timestamptz;
