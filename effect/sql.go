package effect

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/sqltx"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

// EnqueueSQL is [Queue.Enqueue] for database/sql, with any PostgreSQL driver.
func (q *Queue) EnqueueSQL(ctx context.Context, tx *sql.Tx, effect Effect) (key string, err error) {
	inHandler, err := sqltx.WithPgx(tx, func(tx pgx.Tx) (err error) {
		key, err = q.Enqueue(ctx, tx, effect)
		return err
	})
	if inHandler {
		return key, err
	}
	intent, err := q.intent(ctx, effect, nil)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	inserted, err := q.store.InsertSQL(ctx, tx, intent)
	return q.enqueued(intent.Key, inserted, err)
}

// CancelSQL is [Queue.Cancel] for database/sql, with any PostgreSQL driver.
func (q *Queue) CancelSQL(ctx context.Context, tx *sql.Tx, nameOrKey string) (outcome Cancellation, err error) {
	inHandler, err := sqltx.WithPgx(tx, func(tx pgx.Tx) (err error) {
		outcome, err = q.Cancel(ctx, tx, nameOrKey)
		return err
	})
	if inHandler {
		return outcome, err
	}
	return q.cancel(nameOrKey, nil, func(r effectstore.CancelRequest) (effectstore.State, error) { return q.store.CancelSQL(ctx, tx, r) })
}

// WorkSQL makes the Work of a [Kind] from a function that uses database/sql. If work calls Commit
// or Rollback, even a deferred one, that try fails. The *sql.Tx ends when work returns.
func WorkSQL(work func(ctx context.Context, tx *sql.Tx, job Effect) error) func(context.Context, pgx.Tx, Effect) error {
	return sqltx.Adapt(work)
}

// FollowUpSQL is [WorkSQL] for the FollowUp of a [Kind].
func FollowUpSQL(followUp func(ctx context.Context, tx *sql.Tx, effect Effect, answer Answer) error) func(context.Context, pgx.Tx, Effect, Answer) error {
	return sqltx.Adapt2(followUp)
}
