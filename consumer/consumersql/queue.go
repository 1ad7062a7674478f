package consumersql

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/sqltx"
)

// QueueExec is [consumer.QueueExec] in the *sql.Tx that a handler was given. The arguments are pgx's.
func QueueExec(ctx context.Context, tx *sql.Tx, query string, arguments ...any) error {
	return withPgx(tx, func(tx pgx.Tx) error { return consumer.QueueExec(ctx, tx, query, arguments...) })
}

// QueueExecRows is [consumer.QueueExecRows] in the *sql.Tx that a handler was given.
func QueueExecRows(ctx context.Context, tx *sql.Tx, rows int64, query string, arguments ...any) error {
	return withPgx(tx, func(tx pgx.Tx) error { return consumer.QueueExecRows(ctx, tx, rows, query, arguments...) })
}

func withPgx(tx *sql.Tx, use func(pgx.Tx) error) error {
	found, err := sqltx.WithPgx(tx, use)
	if !found {
		return errors.New("consumersql: a write can be queued only in the transaction of a handler that is still running")
	}
	return err
}
