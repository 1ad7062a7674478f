package effectstore

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/txn"
)

// What a cancel can find, besides the finished states.
const (
	// TooLate is an unfinished effect that may have reached its provider.
	TooLate State = "too_late"
	// Missing is no effect of the tenant's.
	Missing State = "missing"
)

// CancelRequest names an effect to cancel.
type CancelRequest struct {
	Tenant string
	// Keys are tried in order, until one is that of an effect of the tenant's.
	Keys [2]string
	// OwnKey is that of the effect whose follow-up or work is asking, if any.
	OwnKey string
}

// The keys are separate parameters, since a driver of database/sql may not send an array.
const cancelEffect = `select {schema}.stop_effect($1, array[$2::text, $3::text], $4)`

// Cancel returns [Cancelled] if the effect is stopped once tx commits. It comes after what tx has buffered.
func (s *Store) Cancel(ctx context.Context, tx pgx.Tx, r CancelRequest) (found State, err error) {
	err = txn.Query(ctx, tx, func(batch *pgx.Batch) {
		batch.Queue(s.schema.SQL(cancelEffect), r.Tenant, r.Keys[0], r.Keys[1], r.OwnKey).
			QueryRow(func(row pgx.Row) error { return row.Scan(&found) })
	})
	return found, err
}

// CancelSQL is [Store.Cancel] for database/sql.
func (s *Store) CancelSQL(ctx context.Context, tx *sql.Tx, r CancelRequest) (found State, err error) {
	err = tx.QueryRowContext(ctx, s.schema.SQL(cancelEffect), r.Tenant, r.Keys[0], r.Keys[1], r.OwnKey).Scan(&found)
	return found, err
}
