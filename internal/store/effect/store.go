// Package effectstore is the effects' SQL, shared by the runner and the
// operator's command.
package effectstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// State is where an effect stands.
type State string

const (
	// Pending waits for its next attempt.
	Pending State = "pending"
	// Running is leased to a runner.
	Running State = "running"
	// Answered has its final answer, and waits for its follow-up to commit.
	Answered State = "answered"
	// Unknown may or may not have happened, and waits for an operator.
	Unknown State = "unknown"
	// Succeeded is finished.
	Succeeded State = "succeeded"
	// Declined is finished: the provider's final answer was no.
	Declined State = "declined"
)

// OpenStates are those of an effect that has not finished, the most urgent first.
var OpenStates = []State{Unknown, Answered, Running, Pending}

// States are the open ones, and then the finished.
var States = []State{Unknown, Answered, Running, Pending, Succeeded, Declined}

// Answer is the provider's final answer, or an operator's in its place.
type Answer struct {
	Declined bool
	Body     []byte
}

// State is the one that the answer's follow-up leads to.
func (a Answer) State() State {
	if a.Declined {
		return Declined
	}
	return Succeeded
}

// Querier is a pool or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// replan has a statement planned each time. A plan cached while the table was
// empty would go on scanning it as it grows.
const replan = pgx.QueryExecModeCacheDescribe

// Store is the effects of one schema.
type Store struct{ schema pg.Schema }

// New does not use the database.
func New(schema pg.Schema) *Store { return &Store{schema} }

// ShowCommand is the command line that shows an effect, for a hint.
func (s *Store) ShowCommand(key string) string {
	return s.schema.Command("effect show " + safetext.ShellWord(key))
}

// Intent is an effect as a handler records it. Zero values are stored as null.
type Intent struct {
	Key, Kind string
	Payload   []byte
	Batch     int64
	Slot      int32
	Trace     telemetry.Trace
	Origin    time.Time
}

const (
	insert = `
		insert into {schema}.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, trace_state, origin_at)
		values ($1, $2, $3, nullif($4::bigint, 0), nullif($5::integer, 0), nullif($6, ''), nullif($7, ''), least($8::timestamptz, now()))`
	uniqueViolation = "23505"
)

// Insert reports false, and leaves tx usable, if the key is taken.
func (s *Store) Insert(ctx context.Context, tx pgx.Tx, intent Intent) (bool, error) {
	return s.insert(ctx, tx, insert+` on conflict do nothing`, intent)
}

// InsertOrAbort reports false, and leaves tx unable to commit, if the key is taken.
func (s *Store) InsertOrAbort(ctx context.Context, tx pgx.Tx, intent Intent) (bool, error) {
	inserted, err := s.insert(ctx, tx, insert, intent)
	if pg.Code(err) == uniqueViolation {
		return false, nil
	}
	return inserted, err
}

func (s *Store) insert(ctx context.Context, tx pgx.Tx, statement string, intent Intent) (bool, error) {
	var origin *time.Time
	if !intent.Origin.IsZero() {
		origin = &intent.Origin
	}
	tag, err := tx.Exec(ctx, s.schema.SQL(statement),
		intent.Key, intent.Kind, intent.Payload, intent.Batch, intent.Slot, intent.Trace.Parent, intent.Trace.State, origin)
	return tag.RowsAffected() == 1, pg.MarkInternal(err)
}
