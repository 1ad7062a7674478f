package inbox

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/sqltx"
)

// FuncSQL makes a [Func] of work that uses database/sql. If work calls Commit or Rollback,
// even a deferred one, it fails and nothing is stored. The *sql.Tx ends when work returns.
func FuncSQL(work func(ctx context.Context, tx *sql.Tx) (Result, error)) Func {
	return func(ctx context.Context, tx pgx.Tx) (result Result, err error) {
		err = sqltx.Run(ctx, tx, func(tx *sql.Tx) (err error) {
			result, err = work(ctx, tx)
			return err
		})
		return result, err
	}
}
