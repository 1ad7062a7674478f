// Package outboxstore is the outbox's SQL, shared by the relay and the operator's command.
//
// An event is pending, then perhaps held, then delivered. Whatever moves it is a
// method of [Lease], and fails with [ErrDeposed] once another relay is active.
package outboxstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
)

// Queue is one schema's outbox.
type Queue struct {
	pool   *pgxpool.Pool
	schema pg.Schema
}

// New does no I/O.
func New(pool *pgxpool.Pool, schema pg.Schema) *Queue {
	return &Queue{pool: pool, schema: schema}
}

const selectInstallationID = `select id::text from {schema}.installation`

// InstallationID returns the random ID that was made with the schema.
func (q *Queue) InstallationID(ctx context.Context) (id string, err error) {
	err = q.bounded(ctx, func(ctx context.Context) error {
		return q.pool.QueryRow(ctx, q.schema.SQL(selectInstallationID)).Scan(&id)
	})
	return id, err
}

func (q *Queue) bounded(ctx context.Context, exchange func(context.Context) error) error {
	return pg.Bounded(ctx, q.pool, pg.Timeout, exchange)
}

// transact runs a whole Read Committed transaction in one round trip, so that a
// process that freezes cannot keep its locks.
func (q *Queue) transact(ctx context.Context, statements func(*pgx.Batch)) error {
	var batch pgx.Batch
	batch.Queue(`begin isolation level read committed`)
	statements(&batch)
	batch.Queue(`commit`)
	return q.send(ctx, &batch)
}

// queryByIndex runs reads in one round trip, planned as [pg.ByIndex] says.
func (q *Queue) queryByIndex(ctx context.Context, statements func(*pgx.Batch)) error {
	var batch pgx.Batch
	batch.Queue(`select ` + pg.ByIndex)
	statements(&batch)
	return q.send(ctx, &batch)
}

func (q *Queue) send(ctx context.Context, batch *pgx.Batch) error {
	return q.bounded(ctx, func(ctx context.Context) error { return q.pool.SendBatch(ctx, batch).Close() })
}

func scanInto(targets ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(targets...) }
}

// noteMatched has a queued statement report whether it changed any row.
func noteMatched(statement *pgx.QueuedQuery, matched *bool) {
	statement.Fn = func(results pgx.BatchResults) error {
		tag, err := results.Exec()
		*matched = tag.RowsAffected() > 0
		return err
	}
}

func collectInto[T any](target *[]T, scan pgx.RowToFunc[T]) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*target, err = pgx.CollectRows(rows, scan)
		return err
	}
}
