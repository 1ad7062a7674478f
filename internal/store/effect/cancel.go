package effectstore

import (
	"context"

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
	Keys []string
	// OwnKey is that of the effect whose follow-up or work is asking, if any.
	OwnKey string
}

// Cancel returns [Cancelled] if the effect is stopped once tx commits. It comes after what tx has buffered.
func (s *Store) Cancel(ctx context.Context, tx pgx.Tx, r CancelRequest) (found State, err error) {
	err = txn.Query(ctx, tx, func(batch *pgx.Batch) {
		batch.Queue(s.schema.SQL(`select {schema}.cancel_effect($1, $2, $3)`), r.Tenant, r.Keys, r.OwnKey).
			QueryRow(func(row pgx.Row) error { return row.Scan(&found) })
	})
	return found, err
}
