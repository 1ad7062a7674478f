package apply

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

var errHeld = errors.New("an earlier message of its key is in quarantine")

// heldKeys returns those of the batch's keys that a stored quarantine row holds.
// A replay needs no look-up, since a row is not due while one before it holds its key.
func (a *Applier) heldKeys(ctx context.Context, b *Batch) (heldKeys map[positionstore.KeyHash]bool, err error) {
	if b.Position.Held <= 0 || b.isReplay() {
		return nil, nil
	}
	keys := map[positionstore.KeyHash]bool{}
	for i := range b.Items {
		if key := b.Items[i].Record.Key(); key != nil {
			keys[positionstore.HashKey(key)] = true
		}
	}
	err = txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		heldKeys, err = a.positions.HeldKeys(ctx, tx, b.Position.Key, keys)
		return err
	})
	return heldKeys, err
}

// hold quarantines the records whose key is held, whether by a stored row or by
// an earlier record of this batch.
func (b *Batch) hold(heldKeys map[positionstore.KeyHash]bool, failedOnly bool) {
	for i := range b.Items {
		it := &b.Items[i]
		switch key := it.Record.Key(); {
		case key == nil, it.repeatsOriginal, it.Ignored && it.quarantine == nil:
		case (it.quarantine == nil || it.isPostponed()) && len(heldKeys) > 0 && heldKeys[positionstore.HashKey(key)]:
			it.Quarantine(positionstore.Held, errHeld)
		case it.quarantine == nil:
		case it.quarantine.Reason == positionstore.Failed, it.isPostponed(), it.IsUnreadable() && !failedOnly && !it.Record.IsTombstone():
			if heldKeys == nil {
				heldKeys = map[positionstore.KeyHash]bool{}
			}
			it.quarantine.Holds, heldKeys[positionstore.HashKey(key)] = true, true
		}
	}
}
