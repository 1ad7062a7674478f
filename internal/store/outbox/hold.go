package outboxstore

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/safetext"
)

// Scope says which events wait in a hold: a topic's, a key's, or one event with no
// key. An event waits first in its topic's hold and then in its key's, if they
// exist. Each releases its oldest events first, so a key keeps its order through both.
type Scope string

// The scopes, widest first.
const (
	ScopeTopic Scope = "topic"
	ScopeKey   Scope = "key"
	ScopeEvent Scope = "event"
)

// From says where events are before they move into a hold. Its value is their column "held".
type From bool

// Events enter a hold from one of two places.
const (
	FromPending   From = false
	FromTopicHold From = true
)

const (
	// This skips through the index from one topic to the next, however many holds each has.
	selectHeldTopics = `
		with recursive topics as (
			select min(topic) as topic from {schema}.outbox_hold
			union all
			select (select min(topic) from {schema}.outbox_hold where topic > t.topic) from topics t where t.topic is not null
		)
		select topic from topics where topic is not null`
	selectTopicHold = `select id, key_hash from {schema}.outbox_hold where topic = $1 and scope = 'topic'`
	selectKeyHolds  = `select id, key_hash from {schema}.outbox_hold where topic = $1 and key_hash = any($2)`

	// A discard can end the hold after it was looked up. The lock makes one of the
	// two wait, so either the discard sees these events or they see no hold.
	joinHold = `
		with hold as (select id from {schema}.outbox_hold where id = $3 for key share),
		joined as (update {schema}.outbox set held = true, hold = $3 where held = $1 and seq = any($2) and exists (select from hold))
		select exists (select from hold)`
	startHold = `
		with started as (insert into {schema}.outbox_hold (topic, scope, key_hash, reason) values ($3, $4, $5, $6) returning id)
		update {schema}.outbox set held = true, hold = (select id from started) where held = $1 and seq = any($2)`

	takeDueHold = `
		update {schema}.outbox_hold set sender = $1
		where id = (select id from {schema}.outbox_hold where retry_at <= now() order by retry_at limit 1)
		returning id, topic, scope, failures`
	failAttempt = `
		update {schema}.outbox_hold
		set sender = null, reason = $2, failures = failures + 1, retry_at = now() + least(failures + 1, 10) * interval '1 second'
		where id = $1`
	finishAttempt = `update {schema}.outbox_hold set sender = null, failures = 0, retry_at = now() where id = $1`
	dropEmptyHold = `
		delete from {schema}.outbox_hold where id = $1
		and (select seq from {schema}.outbox where hold = $1 order by seq limit 1) is null`
)

var selectHeldEvents = selectEvents(`hold = $3`)

// Refusal is an event that Kafka refused, followed by the events that must wait behind it.
type Refusal struct {
	Scope  Scope
	Events []*Event
	Cause  error
}

// HeldTopics returns the topics that have a hold of any scope.
func (l *Lease) HeldTopics(ctx context.Context) (topics []string, err error) {
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(selectHeldTopics)).Query(collectInto(&topics, pgx.RowTo[string]))
	})
	return topics, err
}

// StartHolds starts a hold for each refusal.
func (l *Lease) StartHolds(ctx context.Context, from From, refusals []Refusal) error {
	return l.fenced(ctx, func(batch *pgx.Batch) {
		for _, refusal := range refusals {
			first := refusal.Events[0]
			var hash []byte
			if refusal.Scope == ScopeKey {
				hash = keyHash(first.Key)
			}
			batch.Queue(l.schema.SQL(startHold), bool(from), seqsOf(refusal.Events), first.Topic, string(refusal.Scope), hash, safetext.Error(refusal.Cause))
		}
	})
}

type holdKey struct {
	ID      int64
	KeyHash []byte
}

// MoveToHolds moves into existing holds those events of one topic that must wait,
// and returns the rest.
func (l *Lease) MoveToHolds(ctx context.Context, from From, events []*Event) (free []*Event, err error) {
	// A discard can end a hold between the look-up and the move. Its events are
	// then looked up again, since they may have to wait in another hold.
	for free = events; len(free) > 0; {
		holdOf, err := l.findHolds(ctx, from, free)
		if err != nil {
			return nil, err
		}
		joined, err := l.joinHolds(ctx, from, holdOf)
		if err != nil {
			return nil, err
		}
		before := len(free)
		free = slices.DeleteFunc(slices.Clone(free), func(event *Event) bool { return joined[holdOf[event.Seq]] })
		if before-len(free) == len(holdOf) {
			break
		}
	}
	return free, nil
}

// findHolds returns, by seq, the hold of each event that must wait.
func (l *Lease) findHolds(ctx context.Context, from From, events []*Event) (map[int64]int64, error) {
	hashes := make([][]byte, len(events))
	for i, event := range events {
		hashes[i] = keyHash(event.Key)
	}
	var topicHolds, keyHolds []holdKey
	err := l.queryByIndex(ctx, func(batch *pgx.Batch) {
		if from == FromPending {
			batch.Queue(l.schema.SQL(selectTopicHold), events[0].Topic).Query(collectInto(&topicHolds, pgx.RowToStructByPos[holdKey]))
		}
		batch.Queue(l.schema.SQL(selectKeyHolds), events[0].Topic, hashes).Query(collectInto(&keyHolds, pgx.RowToStructByPos[holdKey]))
	})
	if err != nil {
		return nil, err
	}
	byHash := make(map[string]int64, len(keyHolds))
	for _, hold := range keyHolds {
		byHash[string(hold.KeyHash)] = hold.ID
	}
	holdOf := map[int64]int64{}
	for i, event := range events {
		if len(topicHolds) > 0 {
			holdOf[event.Seq] = topicHolds[0].ID
		} else if hold, waits := byHash[string(hashes[i])]; waits {
			holdOf[event.Seq] = hold
		}
	}
	return holdOf, nil
}

// joinHolds moves events into their holds, and reports which holds were still there to take them.
func (l *Lease) joinHolds(ctx context.Context, from From, holdOf map[int64]int64) (joined map[int64]bool, err error) {
	if len(holdOf) == 0 {
		return nil, nil
	}
	joining := map[int64][]int64{}
	for seq, hold := range holdOf {
		joining[hold] = append(joining[hold], seq)
	}
	joined = make(map[int64]bool, len(joining))
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		for hold, seqs := range joining {
			slices.Sort(seqs)
			batch.Queue(l.schema.SQL(joinHold), bool(from), seqs, hold).QueryRow(func(row pgx.Row) error {
				var exists bool
				err := row.Scan(&exists)
				joined[hold] = exists
				return err
			})
		}
	})
	return joined, err
}

// Attempt is one try at the oldest events of a hold. It ends with [Lease.FailAttempt] or [Lease.FinishAttempt].
type Attempt struct {
	Hold     int64
	Topic    string
	Scope    Scope
	Failures int
	Events   []*Event `db:"-"`
}

// NextAttempt takes the hold that has been due for longest, if any is.
func (l *Lease) NextAttempt(ctx context.Context) (attempt Attempt, due bool, err error) {
	var taken []Attempt
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(takeDueHold), l.token).Query(collectInto(&taken, pgx.RowToStructByPos[Attempt]))
	})
	if err != nil || len(taken) == 0 {
		return attempt, false, err
	}
	attempt = taken[0]
	limit := BatchEvents
	if attempt.Failures > 0 {
		limit = 1 // enough to learn whether anything has changed
	}
	err = l.queryByIndex(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(selectHeldEvents), limit, batchBytes, attempt.Hold).Query(scanEvents(&attempt.Events))
	})
	return attempt, err == nil, err
}

// FailAttempt ends an attempt that Kafka refused, and sets the time of the next.
func (l *Lease) FailAttempt(ctx context.Context, hold int64, cause error) error {
	return l.fenced(ctx, func(batch *pgx.Batch) { batch.Queue(l.schema.SQL(failAttempt), hold, safetext.Error(cause)) })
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
