-- Why a partition makes no progress while its worker retries without limit.
-- They hold only while next_offset is still stalled_next_offset.
alter table {schema}.consumer_position
    add column stalled_since       timestamptz,
    add column stalled_next_offset bigint,
    -- The quarantine row that a stalled replay has reached.
    add column stalled_row         bigint,
    -- The record that failed, unless the failure came before any was read.
    add column stalled_offset      bigint,
    add column stalled_message_id  text,
    add column stalled_cause       text;
