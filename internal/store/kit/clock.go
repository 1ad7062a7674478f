// Package kitstore is the test kit's SQL: it reads what a test's work has added, and
// moves stored times. It scans whole tables, so it is for test databases only.
package kitstore

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
)

// Store is one consumer's view of a schema.
type Store struct {
	pool     *pgxpool.Pool
	schema   pg.Schema
	consumer string
}

// New does not use the database.
func New(pool *pgxpool.Pool, schema pg.Schema, consumer string) *Store {
	return &Store{pool: pool, schema: schema, consumer: consumer}
}

// Waits is how long it is until the first of each kind is due. It is zero while
// one is being worked on, and the longest duration if there is none.
type Waits struct{ Message, Effect, Timer time.Duration }

// A message is in this table until it has an outcome, and a replay is due until the messages held behind it have theirs.
const (
	messageWait = `(
		select min(wait) from (
			select retry_at - now() from {schema}.quarantine q
			where consumer = $1 and reason in ('failed', 'postponed') and not exists (
				select from {schema}.quarantine earlier
				where (earlier.consumer, earlier.topic, earlier.holds) = (q.consumer, q.topic, coalesce(q.holds, sha256(q.key))) and earlier.id < q.id)
			union all
			select interval '0' from {schema}.consumer_position where consumer = $1 and replay_due) m(wait))`
	effectWait = `(
		select min(case state when 'running' then interval '0' else due_at - now() end) from {schema}.effect
		where kind = any($2) and state in ('pending', 'running', 'answered'))`
	timerWait = `(select min(due_at) - now() from {schema}.timer)`
)

// Waits is one statement, so that it sees whatever a finished piece of work has left.
func (s *Store) Waits(ctx context.Context, effectKinds []string) (Waits, error) {
	var message, effect, timer *time.Duration
	err := s.pool.QueryRow(ctx, s.schema.SQL(`select `+messageWait+`, `+effectWait+`, `+timerWait), s.consumer, effectKinds).Scan(&message, &effect, &timer)
	return Waits{orNever(message), orNever(effect), orNever(timer)}, err
}

func orNever(wait *time.Duration) time.Duration {
	if wait == nil {
		return math.MaxInt64
	}
	return *wait
}

const touchPositions = `
	update {schema}.consumer_position p set updated_at = now()
	where consumer = $1 and exists (select from {schema}.quarantine q where (q.consumer, q.topic) = (p.consumer, p.topic) and retry_at is not null)`

// TouchPositions makes each worker that has messages to retry read their times again.
func (s *Store) TouchPositions(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, s.schema.SQL(touchPositions), s.consumer)
	return err
}

// MoveTimes makes everything that waits due sooner. A running effect's time is the end of its lease, which stays.
func (s *Store) MoveTimes(ctx context.Context, by time.Duration) error {
	var batch pgx.Batch
	batch.Queue(s.schema.SQL(touchPositions), s.consumer)
	batch.Queue(s.schema.SQL(`
		update {schema}.quarantine
		set retry_at = retry_at - $2::interval, failed_at = failed_at - $2::interval, postponed_at = postponed_at - $2::interval
		where consumer = $1 and retry_at is not null`), s.consumer, by)
	batch.Queue(s.schema.SQL(`
		update {schema}.effect
		set due_at = due_at - $1::interval, ambiguous_since = ambiguous_since - $1::interval,
			created_at = created_at - $1::interval, recorded_at = recorded_at - $1::interval
		where state in ('pending', 'answered')`), by)
	batch.Queue(s.schema.SQL(`update {schema}.timer set due_at = due_at - $1::interval`), by)
	return s.pool.SendBatch(ctx, &batch).Close()
}

// DeleteTimers removes those that were scheduled since the mark.
func (s *Store) DeleteTimers(ctx context.Context, since Mark) error {
	_, err := s.pool.Exec(ctx, s.schema.SQL(`delete from {schema}.timer where scheduled_at >= $1`), since.at)
	return err
}

// DeleteWaitingEffects removes those that were recorded since the mark and would still run.
func (s *Store) DeleteWaitingEffects(ctx context.Context, since Mark) error {
	_, err := s.pool.Exec(ctx, s.schema.SQL(`
		with deleted as (
			delete from {schema}.effect where state in ('pending', 'answered') and key not in (select unnest($1::text[])) returning key)
		delete from {schema}.effect_attempt where key in (select key from deleted)`), since.effectKeys)
	return err
}
