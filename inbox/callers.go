package inbox

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	"github.com/oncepost/oncepost/internal/txn"
)

// Callers of one tenant may pick the same key. The first to use it gets the plain
// identity, and each later one an identity that includes its name. The first could
// have had one too, but then a retry that reached a process with no Config.Caller,
// as during the deploy that adds it, would not collide with the first attempt.

// perCallerIdentity is the identity of a key that another caller used first. It is a stored format.
func perCallerIdentity(id identity.Identity, caller string) identity.Identity {
	id.Source = "oncepost:caller:" + caller
	return id
}

// receipt is what an attempt knows of one identity's row in the inbox.
type receipt struct {
	id identity.Identity
	// newBatch is the row's batch ID if this transaction inserted it, and otherwise 0.
	newBatch int64
	// firstName is set with newBatch if the consumer was renamed.
	firstName string
	// stored is the row that was already there, once it has been read.
	stored inboxstore.Stored
}

func (r *receipt) isNew() bool { return r.newBatch != 0 }

// chooseReceipt returns the receipt that applies to this caller: a new one, whose work
// must run, or a stored one to replay. The transaction has already tried to claim plain,
// and has read perCaller if the route gives each caller its own keys.
func (c *call) chooseReceipt(ctx context.Context, tx *txn.Tx, plain, perCaller receipt) (receipt, error) {
	switch {
	case perCaller.stored.Found && plain.isNew(): // the first caller's receipt has expired, and this one's has not
		return perCaller, tx.Send(ctx, func(b *pgx.Batch) { c.receipts.QueueRelease(b, plain.id) })
	case perCaller.stored.Found:
		return perCaller, nil
	case plain.isNew():
		return plain, nil
	}
	err := c.readStored(ctx, tx, &plain)
	if owner := plain.stored.Owner.Caller; err != nil || !c.request.KeyPerCaller || owner == "" || owner == c.request.Caller {
		return plain, err
	}

	// Another caller has the plain identity, so claim this caller's. The lock keeps the
	// plain receipt from being pruned until this commits. Without it, a retry could
	// claim the plain identity before it can see this claim, and run the work again.
	var locked inboxstore.Stored
	err = tx.Send(ctx, func(b *pgx.Batch) {
		c.receipts.QueueLock(b, plain.id)
		c.receipts.QueueRead(b, plain.id, &locked)
		c.queueClaim(b, &perCaller)
	})
	switch {
	case err != nil:
	case locked.Batch != plain.stored.Batch:
		err = inboxstore.ErrPruned
	case !perCaller.isNew():
		err = c.readStored(ctx, tx, &perCaller)
	}
	return perCaller, err
}

// readStored reads the row that a claim collided with.
func (c *call) readStored(ctx context.Context, tx *txn.Tx, r *receipt) error {
	err := tx.Send(ctx, func(b *pgx.Batch) { c.receipts.QueueRead(b, r.id, &r.stored) })
	if err == nil && !r.stored.Found {
		return inboxstore.ErrPruned
	}
	return err
}
