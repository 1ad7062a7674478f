package consumer

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/fingerprint"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
)

// Schema version 1 made its receipts without opening any envelope that a header
// did not declare, and without checking an object's fields. If that could change
// a record's identity or fingerprint, the record is read both ways, so that a
// receipt from then still makes it a duplicate.

type v1Key struct{}

// markV1 returns a copy of r that [JSON], [Data] and the fields read as version 1 did.
func markV1(r *kgo.Record) *kgo.Record {
	marked := *r
	marked.Context = context.WithValue(r.Context, v1Key{}, true)
	return &marked
}

func isMarkedV1(r *kgo.Record) bool { return r.Context != nil && r.Context.Value(v1Key{}) != nil }

// mayDifferInV1 takes the record and the error, if any, from reading it as usual.
func mayDifferInV1(r *kgo.Record, err error) bool {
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

// readAsV1 returns nil if version 1 could not read the record, or read it just as it has been read into current.
func (rd reader) readAsV1(r *kgo.Record, current *apply.Item, offered *fingerprint.Offered) (*apply.V1Reading, error) {
	var v1 apply.Item
	if _, err := rd.read(markV1(r), &v1, offered); err != nil || v1.IsUnreadable() || v1.Ignored {
		return nil, err
	}
	if current.IsUnreadable() {
		return &apply.V1Reading{Entry: v1.Entry}, nil
	}
	if v1.Entry.Identity == current.Entry.Identity && v1.Entry.Hash == current.Entry.ContentHash() {
		return nil, nil
	}
	// The default fingerprint covers the whole value, tenant included. The user's may not.
	inDoubt := v1.Entry.Identity.Tenant != current.Entry.Identity.Tenant && !hasDefaultFingerprint(r, &v1.Entry)
	return &apply.V1Reading{Entry: v1.Entry, TenantInDoubt: inDoubt}, nil
}

func hasDefaultFingerprint(r *kgo.Record, entry *inboxstore.Entry) bool {
	content, err := contentOf(r)
	return err == nil && inboxstore.HashOf(content) == entry.Hash
}
