package outboxstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/safetext"
)

// checkStep is how many partitions one check takes on.
const checkStep = 2000

const (
	selectSickPartitions = `
		select id, topic, partition, partition_count from {schema}.outbox_hold
		where scope = 'partition' and failures > 0 and retry_at <= now() order by retry_at limit $1`
	// A hold that a discard has locked is left for the next check, which rules out a deadlock with it.
	recordCheck = `
		update {schema}.outbox_hold
		set reason = coalesce($2, reason), healing = healing or $2 is not null, failures = case when $2 is null then 0 else failures + 1 end,
			retry_at = now() + case when $2 is null then 0 else least(failures, 3) end * interval '1 second'
		where id = (select id from {schema}.outbox_hold where id = $1 for no key update skip locked)`
)

// SickPartition is a partition's hold whose last attempt or check failed.
type SickPartition struct {
	Hold           int64
	Topic          string
	Partition      int32
	PartitionCount int32
	// Cause is what a check found wrong, or nil if the hold's events should be tried.
	Cause error `db:"-"`
}

// SickPartitions returns those that are due for a check.
func (l *Lease) SickPartitions(ctx context.Context) (sick []SickPartition, err error) {
	err = l.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(selectSickPartitions), checkStep).Query(collectInto(&sick, pgx.RowToStructByPos[SickPartition]))
	})
	return sick, err
}

// RecordChecks stores each cause, and makes the holds that have none due for an attempt.
func (l *Lease) RecordChecks(ctx context.Context, checked []SickPartition) error {
	return l.fenced(ctx, func(batch *pgx.Batch) {
		for _, partition := range checked {
			var reason *string
			if partition.Cause != nil {
				reason = new(safetext.Error(partition.Cause))
			}
			batch.Queue(l.schema.SQL(recordCheck), partition.Hold, reason)
		}
	})
}
