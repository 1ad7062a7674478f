package apply

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// V1Reading is the identity and the fingerprint that a record had under schema
// version 1, whose receipts may still be stored.
type V1Reading struct {
	Entry inboxstore.Entry
	// TenantInDoubt says that this reading gives another tenant, and a fingerprint
	// that may leave the tenant out. A receipt that matches could then be for
	// another tenant's message.
	TenantInDoubt bool
}

var errOtherTenant = errors.New("its ID was already used for the same content under the tenant that it has with its envelope unopened, " +
	"so it may have been applied")

// matchV1Receipts makes a record a duplicate if a receipt matches its [V1Reading].
func (a *Applier) matchV1Receipts(ctx context.Context, b *Batch) error {
	var items []*Item
	var entries []*inboxstore.Entry
	for i := range b.Items {
		if it := &b.Items[i]; it.V1 != nil {
			items, entries = append(items, it), append(entries, &it.V1.Entry)
		}
	}
	if len(items) == 0 {
		return nil
	}
	var stored []bool
	err := txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		stored, err = a.inbox.Exist(ctx, tx, entries)
		return err
	})
	if err != nil {
		return err
	}
	for i, it := range items {
		switch {
		case !stored[i]:
		case it.V1.TenantInDoubt:
			it.Quarantine(positionstore.Conflict, errOtherTenant)
		default:
			it.Entry, it.quarantine, it.hasV1Receipt = it.V1.Entry, nil, true
		}
	}
	return nil
}
