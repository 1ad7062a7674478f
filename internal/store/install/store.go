// Package installstore is the SQL for the installation as a whole: the audit
// trail, the server's settings, and the rights that each job needs on the tables.
package installstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// Now reads the database's clock, which is the one that timestamps the rows.
func Now(ctx context.Context, db pg.Querier) (time.Time, error) {
	rows, _ := db.Query(ctx, `select now()`)
	return pgx.CollectOneRow(rows, pgx.RowTo[time.Time])
}
