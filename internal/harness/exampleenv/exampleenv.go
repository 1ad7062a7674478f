// Package exampleenv is the set-up of the runnable examples. It gives each a
// database and topics of its own on the test servers, and prints what they hold.
// Everything here panics on failure, since an example has no test to fail.
package exampleenv

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
)

// Env is one example's database and Kafka. Close it to remove them.
type Env struct {
	Pool        *pgxpool.Pool
	DatabaseURL string
	Brokers     []string
	// Group is a consumer group that nothing else uses.
	Group string

	t *exampleT
}

// New creates a database with oncepost's tables, and runs the example's own SQL in it.
func New(sql ...string) *Env {
	env := NewUnmigrated()
	env.t.closeOnPanic(func() {
		Check(migrations.Apply(env.t.ctx, env.Pool, ""))
		env.Exec(sql...)
	})
	return env
}

// NewUnmigrated creates an empty database.
func NewUnmigrated() *Env {
	t := newExampleT()
	env := &Env{t: t, Brokers: testenv.Brokers(t), Group: testenv.Name(t, "group"), DatabaseURL: testenv.DatabaseURL(t)}
	env.Pool = testenv.Pool(t, env.DatabaseURL)
	return env
}

// Close stops what was started, and removes the database and the topics.
func (e *Env) Close() { e.t.close() }

// T stands in for the *testing.T of a test.
func (e *Env) T() testing.TB { return e.t }

// Start calls run in a goroutine, with a context that ends at Close.
// An error is printed, so that it fails the example.
func (e *Env) Start(run func(context.Context) error) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := run(e.t.ctx); err != nil {
			fmt.Println("stopped with an error:", err)
		}
	}()
	e.t.Cleanup(func() { <-stopped })
}

// Role creates a role with no rights, and returns its name.
func (e *Env) Role() string {
	role := testenv.Role(e.t)
	// A role cannot be dropped while a database grants it anything.
	e.t.Cleanup(func() { Must(e.Pool.Exec(context.Background(), "drop owned by "+role)) })
	return role
}

// Exec runs the statements.
func (e *Env) Exec(sql ...string) {
	for _, statement := range sql {
		Must(e.Pool.Exec(e.t.ctx, statement))
	}
}

// Await waits until an SQL condition holds.
func (e *Env) Await(condition string) {
	testenv.Eventually(e.t, condition, func() (holds bool) {
		Check(e.Pool.QueryRow(e.t.ctx, "select "+condition).Scan(&holds))
		return holds
	})
}

// Print writes a line for each row of the query: the label, then the columns.
func (e *Env) Print(label, query string) {
	rows := Must(e.Pool.Query(e.t.ctx, query, pgx.QueryExecModeSimpleProtocol))
	defer rows.Close()
	for rows.Next() {
		line := label + ":"
		for _, text := range rows.RawValues() {
			line += " " + string(text)
		}
		fmt.Println(strings.TrimSpace(line))
	}
	Check(rows.Err())
}

// PrintOutbox writes the type, key and value of each event that waits for a relay.
func (e *Env) PrintOutbox() {
	e.Print("event", `select type, convert_from(key, 'UTF8'), convert_from(value, 'UTF8') from oncepost.outbox order by seq`)
}

// Must returns value, or panics with err.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check panics with err, unless it is nil.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}
