package inbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/request"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	"github.com/oncepost/oncepost/internal/txn"
)

// ErrNoReceipt is the cause of a look-up that found nothing. That proves
// nothing: the operation may be about to commit, or its receipt may have expired.
var ErrNoReceipt = errors.New("inbox: no receipt yet; the operation may be in flight, so retry it with the same identity")

// Lookup reports a stored result as Replayed or Refused, and anything else as
// Unknown: it never says that an operation did not happen. Only the primary
// can answer, within [Config.Wait].
func (b *Inbox) Lookup(ctx context.Context, id Identity) Report {
	stored, err := b.lookup(ctx, id)
	if err == nil && !stored.Found {
		err = ErrNoReceipt
	}
	if err != nil {
		return Report{Outcome: Unknown, Identity: id, Cause: err}
	}
	report := reportOf(replayedResult(stored))
	report.Identity = id
	return report
}

func (b *Inbox) lookup(ctx context.Context, id Identity) (stored inboxstore.Stored, err error) {
	full, err := b.fullIdentity(id)
	if err != nil {
		return stored, err
	}
	if b.pool == nil {
		return stored, errNoPool
	}
	ctx, details := request.Take(ctx)
	ctx, cancel := context.WithTimeout(ctx, b.config.Wait)
	defer cancel()
	var perCaller inboxstore.Stored
	// A look-up often follows a lost COMMIT reply, so the receipt may not be durable yet.
	// Locking it makes this commit wait until it is.
	err = txn.RunInternal(ctx, b.pool, func(ctx context.Context, tx pgx.Tx) error {
		var batch pgx.Batch
		b.receipts.QueueRead(&batch, full, &stored)
		b.receipts.QueueLock(&batch, full)
		if details.KeyPerCaller {
			id := perCallerIdentity(full, details.Caller)
			b.receipts.QueueRead(&batch, id, &perCaller)
			b.receipts.QueueLock(&batch, id)
		}
		return tx.SendBatch(ctx, &batch).Close()
	})
	if err != nil {
		return stored, fmt.Errorf("inbox: look up: %w", b.withMigrateHint(err))
	}
	// A receipt that this sender may not read is reported as missing.
	if perCaller.Found || details.MayRead(stored.Owner) != nil {
		return perCaller, nil
	}
	return stored, nil
}
