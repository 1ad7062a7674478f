// Package installstore is the SQL for the installation as a whole: the audit
// trail, the server's settings, and the rights that each job needs on the tables.
package installstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Querier is a pool or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Now reads the database's clock, which is the one that timestamps the rows.
func Now(ctx context.Context, db Querier) (time.Time, error) {
	rows, _ := db.Query(ctx, `select now()`)
	return pgx.CollectOneRow(rows, pgx.RowTo[time.Time])
}
