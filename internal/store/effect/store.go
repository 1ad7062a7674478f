// Package effectstore is the effects' SQL, shared by the runner and the
// operator's command.
package effectstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// State is where an effect stands.
type State string

const (
	// Scheduled waits for its time. It is stored as pending, with a created_at in the future.
	Scheduled State = "scheduled"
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
	// Cancelled is finished: it was stopped before it could reach the provider, and has no follow-up.
	Cancelled State = "cancelled"
)

// OpenStates are those of an effect whose time has come and that has not finished, the most urgent first.
var OpenStates = []State{Unknown, Answered, Running, Pending}

// States are the open ones, and then the rest.
var States = []State{Unknown, Answered, Running, Pending, Succeeded, Declined, Cancelled, Scheduled}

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
