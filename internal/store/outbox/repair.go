package outboxstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/internal/txn"
)

// discardStep is how many events one transaction discards.
const discardStep = 10_000

const (
	matchingHolds = `($1::bigint = 0 or h.id = $1) and ($2 = '' or h.topic = $2)`

	selectHolds = `
		select h.id, h.topic, h.scope, h.partition, h.healing, case when h.scope = 'key' then substring(first.key for 1024) end,
			h.scope = 'key' and octet_length(first.key) > 1024, counted.events, first.id,
			coalesce(octet_length(first.key), 0) + coalesce(octet_length(first.value), 0), h.reason, h.held_at, h.retry_at, first.seq, counted.last
		from {schema}.outbox_hold h,
			lateral (select seq, id, key, value from {schema}.outbox where hold = h.id order by seq limit 1) first,
			lateral (select count(*) as events, max(seq) as last from {schema}.outbox where hold = h.id) counted
		where ` + matchingHolds + ` and h.id > $4 order by h.id limit $3`
	retryHolds = `update {schema}.outbox_hold h set retry_at = least(retry_at, now()) where ` + matchingHolds

	lockHold = `select from {schema}.outbox_hold where id = $1 for update`
	// This is a statement of its own, so that it sees what committed during the wait for the lock.
	isSending = `
		select exists (select from {schema}.relay_lease where token = h.sender and expires_at > now())
			or exists (select from {schema}.relay_unsettled where held)
		from {schema}.outbox_hold h where id = $1`
	discardHeld = `
		with discarded as (
			delete from {schema}.outbox
			where held and seq = any(array(select seq from {schema}.outbox where hold = $1 and seq between $2 and $3 order by seq limit $4))
			returning seq, id
		)
		select count(*), coalesce((array_agg(id order by seq))[1], ''), coalesce((array_agg(id order by seq desc))[1], '') from discarded`
)

var errSending = errors.New("a relay is sending held events, or stopped while it was")

// Hold is a topic, a partition, a key or a lone event that waits because Kafka refused it.
type Hold struct {
	ID    int64  `json:"hold"`
	Topic string `json:"topic"`
	Scope Scope  `json:"scope"`
	// Partition is nil unless the scope is a partition.
	Partition *int32 `json:"partition,omitempty"`
	// Healing says that it waits for Kafka to recover, and needs nobody.
	Healing bool `json:"healing"`
	// Key is nil unless the scope is a key. It has at most the key's first 1,024 bytes.
	Key          []byte    `json:"key,omitzero"`
	KeyTruncated bool      `json:"key_truncated,omitempty"`
	Events       int64     `json:"events"`
	FirstEvent   string    `json:"first_event_id"`
	FirstBytes   int64     `json:"first_event_bytes"`
	Reason       string    `json:"reason"`
	Since        time.Time `json:"since"`
	RetryAt      time.Time `json:"retry_at"`
	FirstSeq     int64     `json:"-"`
	LastSeq      int64     `json:"-"`
}

// HoldFilter picks holds. A zero field matches all.
type HoldFilter struct {
	ID    int64
	Topic string
}

// Holds returns up to limit holds, oldest first.
func (q *Queue) Holds(ctx context.Context, filter HoldFilter, limit int) ([]Hold, error) {
	return q.HoldsAfter(ctx, filter, 0, limit)
}

// HoldsAfter is [Queue.Holds] for those that have an ID above after.
func (q *Queue) HoldsAfter(ctx context.Context, filter HoldFilter, after int64, limit int) (holds []Hold, err error) {
	var batch pgx.Batch
	batch.Queue(`select ` + pg.ByIndex)
	batch.Queue(q.schema.SQL(selectHolds), filter.ID, filter.Topic, limit, after).Query(collectInto(&holds, pgx.RowToStructByPos[Hold]))
	err = q.send(ctx, &batch)
	return holds, err
}

// Retry makes holds due now, and counts them.
func (q *Queue) Retry(ctx context.Context, filter HoldFilter, by installstore.By) (holds int64, err error) {
	err = txn.RunInternal(ctx, q.pool, func(ctx context.Context, tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, q.schema.SQL(retryHolds), filter.ID, filter.Topic)
		if holds = tag.RowsAffected(); err != nil || holds == 0 {
			return err
		}
		retried := installstore.RetriedHolds{Hold: filter.ID, Topic: filter.Topic, Count: holds}
		return installstore.Record(ctx, tx, q.schema, by, installstore.OutboxRetry, installstore.Facts{Holds: &retried})
	})
	return holds, err
}

// Discard deletes a hold's events from hold.FirstSeq to lastSeq, in short audited
// transactions, and has the relay try the rest. An older event that has committed
// since the hold was read is kept. Discard calls progress with the count so far.
func (q *Queue) Discard(ctx context.Context, hold Hold, lastSeq int64, by installstore.By, progress func(int64)) (discarded int64, err error) {
	for {
		step, err := backoff.Retry(ctx, func() (step int64, err error) {
			err = txn.RunInternal(ctx, q.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
				step, err = q.discardStep(ctx, tx, hold, lastSeq, by)
				return err
			})
			if err != nil && !errors.Is(err, errSending) {
				return 0, backoff.Permanent(err)
			}
			return step, err
		}, backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxElapsedTime(pg.Timeout))
		if err != nil {
			return discarded, err
		}
		discarded += step
		progress(discarded)
		if step < discardStep {
			return discarded, nil
		}
	}
}

func (q *Queue) discardStep(ctx context.Context, tx pgx.Tx, hold Hold, lastSeq int64, by installstore.By) (count int64, err error) {
	// The lock keeps the relay from sending events that are being deleted, and from adding to a hold that is being dropped.
	if _, err := tx.Exec(ctx, q.schema.SQL(lockHold), hold.ID); err != nil {
		return 0, err
	}
	var sending bool
	switch err := tx.QueryRow(ctx, q.schema.SQL(isSending), hold.ID).Scan(&sending); {
	case errors.Is(err, pgx.ErrNoRows):
		return 0, nil
	case err != nil:
		return 0, err
	case sending:
		return 0, fmt.Errorf("%w; see that one is running with %s, then try again", errSending, q.schema.Command("status"))
	}
	var first, last string
	var batch pgx.Batch
	batch.Queue(`select ` + pg.ByIndex)
	batch.Queue(q.schema.SQL(discardHeld), hold.ID, hold.FirstSeq, lastSeq, discardStep).QueryRow(scanInto(&count, &first, &last))
	batch.Queue(q.schema.SQL(retryHolds), hold.ID, "")
	batch.Queue(q.schema.SQL(dropEmptyHold), hold.ID)
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil || count == 0 {
		return 0, err
	}
	events := installstore.DiscardedEvents{Hold: hold.ID, Topic: hold.Topic, Count: count, FirstID: first, LastID: last}
	return count, installstore.Record(ctx, tx, q.schema, by, installstore.OutboxDiscard, installstore.Facts{Events: &events})
}
