package consumer

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// Receipts from schema version 1 were made without opening any envelope that a
// header did not declare, and without checking an object's fields. A record for
// which that makes a difference is read both ways, so that it is still a repeat.

type unopenedKey struct{}

// unopened returns a copy of r that [JSON], [Data] and the fields read as version 1 did.
func unopened(r *kgo.Record) *kgo.Record {
	marked := *r
	marked.Context = context.WithValue(context.Background(), unopenedKey{}, true)
	return &marked
}

func isUnopened(r *kgo.Record) bool { return r.Context != nil && r.Context.Value(unopenedKey{}) != nil }

// readsOtherwiseUnopened takes the error of reading the record.
func readsOtherwiseUnopened(r *kgo.Record, err error) bool {
	if errors.Is(err, errNoFields) {
		return true
	}
	data := r.Value
	if structured(r) && mentions(data, "payload") {
		data, _ = eventData(data)
	} else if structured(r) {
		return false
	}
	_, is := openEnvelope(r, data)
	return is
}

var errOtherTenant = errors.New("its ID was already used for the same content under the tenant that it has with its envelope unopened, " +
	"so it may have been applied")

// findUnopenedRepeats gives a record the identity and the fingerprint of its
// unopened reading, if a receipt has both.
func (w *worker) findUnopenedRepeats(ctx context.Context, b *batch) error {
	var items []*item
	var entries []*inboxstore.Entry
	for i := range b.items {
		it := &b.items[i]
		if !it.ambiguous {
			continue
		}
		other := &item{record: unopened(it.record)}
		if err := w.read(other); err != nil {
			return err
		}
		if other.aside == nil && (it.aside != nil || other.entry.Identity != it.entry.Identity || other.entry.Hash != it.entry.Hash) {
			items, entries = append(items, it), append(entries, &other.entry)
		}
	}
	if len(items) == 0 {
		return nil
	}
	var stored []bool
	err := txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		stored, err = w.receipts.Exist(ctx, tx, entries)
		return err
	})
	if err != nil {
		return err
	}
	for i, it := range items {
		switch {
		case !stored[i]:
		// The user's fingerprint may leave the tenant out, and so match another tenant's message.
		case it.aside == nil && entries[i].Identity.Tenant != it.entry.Identity.Tenant && !hasDefaultFingerprint(it.record, entries[i]):
			it.setAside(positionstore.Conflict, errOtherTenant)
		default:
			it.entry, it.aside, it.repeat = *entries[i], nil, true
		}
	}
	return nil
}

func hasDefaultFingerprint(r *kgo.Record, entry *inboxstore.Entry) bool {
	content, err := contentOf(r)
	return err == nil && inboxstore.HashOf(content) == entry.Hash
}
