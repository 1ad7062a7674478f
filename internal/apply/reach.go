package apply

import (
	"context"

	"github.com/jackc/pgx/v5"

	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// LikelyToReachHandler returns those of the wanted items that are not, as things stand, duplicates, held,
// postponed or out of attempts. It only spares work before the transaction, which decides for itself.
func (a *Applier) LikelyToReachHandler(ctx context.Context, b *Batch, wanted func(Message) bool) (map[*Item]bool, error) {
	a.matchOriginals(ctx, b)
	var items []*Item
	var entries []*inboxstore.Entry
	for i := range b.Items {
		it := &b.Items[i]
		_, postponed := b.Postponements[it.recordID()]
		givenUp := b.Bisector.quarantineCause != nil && b.Bisector.first == it.place()
		if it.quarantine == nil && !it.Ignored && !it.repeatsOriginal && !postponed && !givenUp && wanted(it.Message) {
			items, entries = append(items, it), append(entries, &it.Entry)
		}
	}
	if len(items) == 0 {
		return nil, nil
	}
	var heldKeys map[positionstore.KeyHash]bool
	var stored []bool
	var err error
	if !a.config.DisableHolding {
		if heldKeys, err = a.heldKeys(ctx, b); err != nil {
			return nil, err
		}
	}
	err = txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		stored, err = a.inbox.Exist(ctx, tx, entries)
		return err
	})
	if err != nil {
		return nil, err
	}
	reaching := make(map[*Item]bool, len(items))
	for i, it := range items {
		key := it.Record.Key()
		reaching[it] = !stored[i] && (key == nil || len(heldKeys) == 0 || !heldKeys[positionstore.HashKey(key)])
	}
	return reaching, nil
}
