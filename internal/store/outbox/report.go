package outboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// Past this many pending events, the backlog is estimated.
	countLimit = 100_000
	// Counts of held events stop here, so that they stay quick however long a hold lasts.
	heldCountLimit = 1_000_000
	// Status lists this many partitions at most.
	partitionListLimit = 20
)

const (
	selectBacklog = `
		select (select count(*) from (select from {schema}.outbox where not held order by seq limit $1) counted),
			(select coalesce(max(seq) - min(seq) + 1, 0) from {schema}.outbox where not held),
			coalesce((select extract(epoch from now() - created_at)::float8 from {schema}.outbox where not held order by seq limit 1), 0),
			(select count(*) from (select from {schema}.outbox where held order by seq limit $2) counted),
			(select count(*) from (
				select from {schema}.outbox_hold h, lateral (select from {schema}.outbox where hold = h.id limit $2) events
				where h.scope = 'partition' and h.healing limit $2) counted),
			(select count(*) from {schema}.outbox_hold), (select count(*) from {schema}.outbox_hold where scope = 'partition' and healing)`
	selectHealing = `
		select topic, partition, min(reason), min(held_at), extract(epoch from now() - min(held_at))::float8 from {schema}.outbox_hold
		where scope = 'partition' and healing group by topic, partition order by 4, 1, 2 limit $1`
	selectActive = `select holder, acquired_at, expires_at from {schema}.relay_lease where token is not null and expires_at > now()`
)

// Status is the outbox at a glance.
type Status struct {
	// Pending counts the events to be sent, held ones aside.
	Pending int64 `json:"pending"`
	// Estimated says that Pending is too large to count quickly, and is an upper bound.
	Estimated bool `json:"estimated"`
	// OldestSeconds is the age of the first pending event.
	OldestSeconds float64 `json:"oldest_seconds"`
	// Held counts held events, and Holds the topics, partitions and keys that they wait for.
	Held  int64 `json:"held"`
	Holds int64 `json:"holds"`
	// Healing and HealingHolds are the part of each that waits for a partition to recover,
	// and needs nobody. Held and Healing stop at a million.
	Healing      int64 `json:"healing"`
	HealingHolds int64 `json:"healing_holds"`
	// Partitions are those that have waited longest.
	Partitions []HealingPartition `json:"partitions,omitempty"`
	// Relay is nil if none is active.
	Relay   *ActiveRelay  `json:"relay"`
	Archive ArchiveStatus `json:"archive"`
	// Losses has the first topics, by name, that no republish has dealt with.
	Losses []Loss `json:"losses,omitempty"`
	// Republishes are running, or were interrupted.
	Republishes []UnfinishedRepublish `json:"republishes,omitempty"`
}

// HealingPartition is a partition whose events are held until it takes writes again.
type HealingPartition struct {
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Reason    string    `json:"reason"`
	Since     time.Time `json:"since"`
	Seconds   float64   `json:"seconds"`
}

// Refused counts the held events that need a person.
func (s Status) Refused() int64 {
	if s.Held < heldCountLimit {
		return s.Held - s.Healing
	}
	return max(s.Held-s.Healing, s.Holds-s.HealingHolds) // the counts have stopped
}

// ActiveRelay is the holder of the lease.
type ActiveRelay struct {
	Name      string    `json:"name"`
	Since     time.Time `json:"since"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Status reads the backlog and the lease.
func (q *Queue) Status(ctx context.Context) (Status, error) {
	var (
		status Status
		span   int64
		active []*ActiveRelay
		batch  pgx.Batch
	)
	batch.Queue(`select ` + pg.ByIndex)
	batch.Queue(q.schema.SQL(selectBacklog), countLimit+1, heldCountLimit).
		QueryRow(scanInto(&status.Pending, &span, &status.OldestSeconds, &status.Held, &status.Healing, &status.Holds, &status.HealingHolds))
	batch.Queue(q.schema.SQL(selectHealing), partitionListLimit).Query(collectInto(&status.Partitions, pgx.RowToStructByPos[HealingPartition]))
	batch.Queue(q.schema.SQL(selectActive)).Query(collectInto(&active, pgx.RowToAddrOfStructByPos[ActiveRelay]))
	batch.Queue(q.schema.SQL(selectArchive)).QueryRow(scanInto(&status.Archive.Since, &status.Archive.Bytes, &status.Archive.Limit))
	batch.Queue(q.schema.SQL(selectLosses), partitionListLimit).Query(collectInto(&status.Losses, pgx.RowToStructByPos[Loss]))
	batch.Queue(q.schema.SQL(selectRepublishes), "", "", partitionListLimit).
		Query(collectInto(&status.Republishes, pgx.RowToStructByPos[UnfinishedRepublish]))
	err := q.send(ctx, &batch)
	if status.Pending > countLimit {
		status.Pending, status.Estimated = span, true
	}
	if len(active) > 0 {
		status.Relay = active[0]
	}
	return status, err
}

// EventState is where one event is.
type EventState struct {
	ID string `json:"id"`
	// State is "pending", "held" or "delivered"; a search also gives "scheduled", for a timer's.
	State     string `json:"state"`
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition,omitempty"`
	Offset    *int64 `json:"offset,omitempty"`
	// At is when it was delivered, or else enqueued.
	At time.Time `json:"at"`
	// Reason says why it is held.
	Reason string `json:"reason,omitempty"`
	// Erased says that an operator has erased it from the archive.
	Erased bool `json:"erased,omitzero"`
}
