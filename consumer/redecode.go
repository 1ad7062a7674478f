package consumer

import (
	"context"

	"github.com/jackc/pgx/v5"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// redecoding goes through the records that could not be decoded or identified
// before this program started, since it may have a fix. It does so once for each
// partition. Outside careful mode it writes nothing for a record that still cannot be read.
type redecoding struct {
	// The rows that are left have IDs above after, and at most last.
	after, last int64
	// yielded says that another batch has run since the last page.
	yielded bool
}

func (w *worker) startRedecoding(last int64) {
	if _, done := w.redecoded.Load(w.key); done || last == 0 {
		w.redecoded.Store(w.key, true)
	} else {
		w.redecoding = redecoding{last: last, yielded: true}
	}
}

// redecodingIsDue lets pages take turns with live batches. A live stall must not stop them.
func (w *worker) redecodingIsDue() bool {
	r := &w.redecoding
	return r.after < r.last && !w.suspectsLiveRecord() &&
		(r.yielded || w.stall != nil || !w.takesLiveRecords() || w.stream != nil && !w.stream.Pending())
}

// redecode reads a page of the rows, and marks for replay those that can now be read.
func (w *worker) redecode(ctx context.Context) error {
	r := &w.redecoding
	var rows []positionstore.Quarantined
	var mended []int64
	err := w.runBatches(ctx, func(ctx context.Context) error {
		permit, err := w.applier.Acquire(ctx)
		if err != nil {
			return err
		}
		defer w.applier.Release(permit)
		err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
			rows, err = w.positions.Unreadable(ctx, tx, w.key, w.config.BatchSize, w.rowBytes, r.after, r.last)
			return err
		})
		for _, row := range rows {
			// Careful mode leaves decoding to the replay, which names each record first.
			if w.keepsOrder(&row) && (w.isCareful() || w.canRead(ctx, row)) {
				mended = append(mended, row.ID)
			}
		}
		return err
	}, func() bool { return false })
	if err == nil && len(mended) > 0 {
		w.stale = true
		err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error {
			_, err := w.positions.Retry(ctx, tx, mended)
			return err
		})
	}
	switch {
	case err != nil:
		return err
	case len(rows) > 0 && rows[len(rows)-1].ID < r.last:
		r.after, r.yielded = rows[len(rows)-1].ID, false
	default:
		*r = redecoding{}
		w.redecoded.Store(w.key, true)
	}
	return nil
}

// keepsOrder is false if later messages of the row's key may have applied, in a consumer
// that asks for order. A tombstone or an earlier release's row is then left to an operator.
func (w *worker) keepsOrder(row *positionstore.Quarantined) bool {
	return row.Holds || row.Record.Key == nil || w.config.DisableHolding || w.config.HoldFailedOnly
}

// canRead is also true if the decoder hangs or reports an outage, which the replay deals with.
func (w *worker) canRead(ctx context.Context, row positionstore.Quarantined) bool {
	b, records := w.batchOfRows([]positionstore.Quarantined{row}, nil)
	_ = w.reader.readBatch(ctx, b, records)
	return !b.Items[0].IsUnreadable()
}
