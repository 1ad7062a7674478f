package outboxstore

import (
	"context"
	"crypto/sha256"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// Scope says which events wait in a hold: a topic's, a partition's, a key's, or one
// event with no key. An event waits first in its topic's hold, then in its partition's,
// and then in its key's, if they exist. Each releases its oldest events first, so a
// key keeps its order through all of them.
type Scope string

// The scopes, widest first.
const (
	ScopeTopic     Scope = "topic"
	ScopePartition Scope = "partition"
	ScopeKey       Scope = "key"
	ScopeEvent     Scope = "event"
)

// Stage is where a hold stands on an event's way out. The zero value stands before
// every hold, and is where pending events are.
type Stage struct {
	Scope Scope
	// PartitionCount is the topic's when a partition's hold began, and else 0. The hold
	// keeps the keys that it had then, so a key can pass through one hold for each count.
	PartitionCount int32
}

// Before reports whether events go from s to next, and never back.
func (s Stage) Before(next Stage) bool {
	switch s.Scope {
	case ScopeTopic:
		return next.Scope != ScopeTopic
	case ScopePartition:
		return next.Scope == ScopeKey || next.Scope == ScopeEvent || next.PartitionCount > s.PartitionCount
	case ScopeKey, ScopeEvent:
		return false
	default:
		return true
	}
}

// held is the value of that column for events at this stage.
func (s Stage) held() bool { return s.Scope != "" }

const (
	selectAnyHold = `select min(id) is not null from {schema}.outbox_hold`

	// Only a partition's hold can exist already: events with no key go to one when every partition has one.
	startHold = `
		with started as (
			insert into {schema}.outbox_hold as h (topic, scope, key_hash, reason, partition, partition_count, healing)
			values ($3, $4, $5, $6, case when $8 > 0 then $7::integer end, nullif($8, 0), $8 > 0)
			on conflict (topic, partition_count, partition) where scope = 'partition' do update set sender = h.sender
			returning id
		)
		update {schema}.outbox set held = true, hold = (select id from started) where held = $1 and seq = any($2)`

	takeHold = `
		update {schema}.outbox_hold set sender = $1
		where id = (select id from {schema}.outbox_hold where retry_at <= now() and `
	taken = ` order by retry_at limit 1)
		returning id, topic, scope, coalesce(partition_count, 0), coalesce(partition, 0), failures`
	// A partition's hold is tried only once a check has found the partition well, and cleared its failures.
	takeDueHold      = takeHold + `(scope <> 'partition' or failures = 0)` + taken
	takeDrainingHold = takeHold + `failures = 0` + taken

	failAttempt = `
		update {schema}.outbox_hold
		set sender = null, reason = $2, healing = scope = 'partition' and $3, failures = failures + 1,
			retry_at = now() + least(failures + 1, 10) * interval '1 second'
		where id = $1`
	finishAttempt = `update {schema}.outbox_hold set sender = null, failures = 0, retry_at = now() where id = $1`
	dropEmptyHold = `
		delete from {schema}.outbox_hold where id = $1
		and (select seq from {schema}.outbox where hold = $1 order by seq limit 1) is null`
)

var selectHeldEvents = selectEvents(`hold = $3`)

// Refusal is an event that Kafka refused, followed by the events that must wait behind it.
type Refusal struct {
	Stage
	Partition int32 // if that is the scope
	Events    []*Event
	Cause     error
}

// AnyHold reports whether the outbox has a hold of any scope.
func (l *Lease) AnyHold(ctx context.Context) (exists bool, err error) {
	err = l.fenced(ctx, func(batch *pgx.Batch) { batch.Queue(l.schema.SQL(selectAnyHold)).QueryRow(scanInto(&exists)) })
	return exists, err
}

// StartHolds starts a hold for each refusal.
func (l *Lease) StartHolds(ctx context.Context, from Stage, refusals []Refusal) error {
	return l.fenced(ctx, func(batch *pgx.Batch) {
		for _, refusal := range refusals {
			first := refusal.Events[0]
			var hash []byte
			if refusal.Scope == ScopeKey {
				hash = keyHash(first.Key)
			}
			batch.Queue(l.schema.SQL(startHold), from.held(), seqsOf(refusal.Events), first.Topic, string(refusal.Scope), hash,
				safetext.Error(refusal.Cause), refusal.Partition, refusal.PartitionCount)
		}
	})
}

// Attempt is one try at the oldest events of a hold. It ends with [Lease.FailAttempt] or [Lease.FinishAttempt].
type Attempt struct {
	Hold  int64
	Topic string
	Stage
	Partition int32
	Failures  int
	Events    []*Event `db:"-"`
}

// NextAttempt takes the hold that has been due for longest, if any is. With
// onlyDraining, it passes over the holds whose last attempt failed.
func (l *Lease) NextAttempt(ctx context.Context, onlyDraining bool) (attempt Attempt, due bool, err error) {
	take := takeDueHold
	if onlyDraining {
		take = takeDrainingHold
	}
	var attempts []Attempt
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(take), l.token).Query(collectInto(&attempts, pgx.RowToStructByPos[Attempt]))
	})
	if err != nil || len(attempts) == 0 {
		return attempt, false, err
	}
	attempt = attempts[0]
	limit := l.heldLimit.rows()
	if attempt.Failures > 0 {
		limit = 1 // enough to learn whether anything has changed
	}
	var hasStandby bool
	err = l.queryByIndex(ctx, func(batch *pgx.Batch) {
		batch.Queue(`select ` + pg.HasSyncStandby).QueryRow(scanInto(&hasStandby))
		batch.Queue(l.schema.SQL(selectHeldEvents), limit, batchBytes, attempt.Hold).Query(scanEvents(&attempt.Events))
	})
	l.heldLimit.adjust(attempt.Events, err)
	if err == nil && hasStandby && len(attempt.Events) > 0 {
		err = l.awaitStandby(ctx)
	}
	return attempt, err == nil, err
}

// FailAttempt ends an attempt that Kafka refused, and sets the time of the next.
func (l *Lease) FailAttempt(ctx context.Context, hold int64, refusal Refusal) error {
	return l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(failAttempt), hold, safetext.Error(refusal.Cause), refusal.Scope == ScopePartition)
	})
}

// FinishAttempt ends an attempt whose events have left the hold, and reports whether they were its last.
func (l *Lease) FinishAttempt(ctx context.Context, hold int64) (ended bool, err error) {
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(finishAttempt), hold)
		noteMatched(batch.Queue(l.schema.SQL(dropEmptyHold), hold), &ended)
	})
	return ended, err
}

// keyHash stands for a key in an index, which a long key would not fit. It is nil for a nil key.
func keyHash(key []byte) []byte {
	if key == nil {
		return nil
	}
	hash := sha256.Sum256(key)
	return hash[:]
}

func seqsOf(events []*Event) []int64 {
	seqs := make([]int64, len(events))
	for i, event := range events {
		seqs[i] = event.Seq
	}
	return seqs
}
