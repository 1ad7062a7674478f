package inbox

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	"github.com/oncepost/oncepost/internal/txn"
)

// callersOwn is the identity of a caller's key when another caller of the tenant
// used that key first. It is a stored format.
//
// The first caller takes the plain identity. So the unique key also decides
// between its attempts and those that reach a process that names no callers,
// as they do while a service starts to name them.
func callersOwn(id identity.Identity, caller string) identity.Identity {
	id.Source = "oncepost:caller:" + caller
	return id
}

// place is where an attempt's receipt is: newly claimed if batch is set, and otherwise stored.
type place struct {
	id     identity.Identity
	batch  int64
	stored inboxstore.Stored
	// firstName is set with batch if the consumer was renamed.
	firstName string
}

// choose follows the claim of the plain identity, and the read of the caller's
// own if it can have one. It returns the place that decides the attempt.
func (c *call) choose(ctx context.Context, tx *txn.Tx, plain, own place) (place, error) {
	switch {
	case own.stored.Found && plain.batch != 0: // the first caller's receipt has expired, and this one's has not
		return own, tx.Send(ctx, func(b *pgx.Batch) { c.receipts.QueueRelease(b, plain.id) })
	case own.stored.Found:
		return own, nil
	case plain.batch != 0:
		return plain, nil
	}
	err := c.read(ctx, tx, &plain)
	if owner := plain.stored.Owner.Caller; err != nil || !c.request.KeyPerCaller || owner == "" || owner == c.request.Caller {
		return plain, err
	}

	// The lock keeps the plain receipt from being pruned until this commits.
	// Without it, a retry could claim the plain identity and not yet see this claim.
	var locked inboxstore.Stored
	err = tx.Send(ctx, func(b *pgx.Batch) {
		c.receipts.QueueWrite(b, plain.id)
		c.receipts.QueueRead(b, plain.id, &locked)
		c.queueClaim(b, &own)
	})
	switch {
	case err != nil:
	case locked.Batch != plain.stored.Batch:
		err = inboxstore.ErrPruned
	case own.batch == 0:
		err = c.read(ctx, tx, &own)
	}
	return own, err
}

// read fetches the receipt that was in the way of a claim.
func (c *call) read(ctx context.Context, tx *txn.Tx, at *place) error {
	err := tx.Send(ctx, func(b *pgx.Batch) { c.receipts.QueueRead(b, at.id, &at.stored) })
	if err == nil && !at.stored.Found {
		return inboxstore.ErrPruned
	}
	return err
}
