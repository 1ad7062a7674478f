package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// reader finds each record's identity, value and fingerprint, using the user's fields and decoder.
type reader struct {
	config  *Config
	applier *apply.Applier
}

// readBatch fills in the batch's items, one from each record. If the user's code
// reports an outage, the batch ends before that record so that the earlier ones
// can commit. If it is the first, readBatch fails. If that code is abandoned, the
// batch ends with the record, as failed.
func (rd reader) readBatch(ctx context.Context, b *apply.Batch, records []*kgo.Record) error {
	// The user's code writes to a copy, which an abandoned call can keep.
	var i int
	var current apply.Item
	var r *kgo.Record
	readCurrent := func() error {
		differsInV1, err := rd.read(r, &current)
		if err == nil && differsInV1 {
			current.V1, err = rd.readAsV1(r, &current)
		}
		return err
	}
	err := rd.applier.Supervise(ctx, func(call apply.Call) error {
		for i, r = range records {
			current = b.Items[i]
			err := call(rd.subject(r, &current), readCurrent)
			if b.Items[i] = current; err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		return nil
	}
	it := &b.Items[i]
	it.Record = kafkaRecord{records[i]}
	switch {
	case pg.FaultOf(err) == pg.Message:
		b.Items = b.Items[:i+1]
		rd.applier.RetryLater(it, fmt.Errorf("decode: %w", err), 1)
	case i > 0:
		b.Items = b.Items[:i]
	case b.Automatic && it.QuarantineID != 0:
		// Without a new time, it would stay ahead of all other retries.
		b.Items = b.Items[:1]
		rd.applier.RetryLater(it, err, 0)
	default:
		return err
	}
	return nil
}

// subject names a record by its place, so that one which hangs the decoder is not read
// again and again. It is nil for a live record while nothing hangs, which saves the work.
func (rd reader) subject(r *kgo.Record, it *apply.Item) *identity.Identity {
	if it.QuarantineID == 0 && !txn.AnyAbandoned() {
		return nil
	}
	return &identity.Identity{Consumer: rd.config.Name, MessageID: fmt.Sprintf("%s/%d@%d", r.Topic, r.Partition, r.Offset)}
}

// read fills in the item, or marks it for quarantine. It fails only if the user's
// code reports an outage. It also reports whether schema version 1 may have read
// the record differently.
func (rd reader) read(r *kgo.Record, it *apply.Item) (differsInV1 bool, err error) {
	it.Record = kafkaRecord{r}
	reason, idInEnvelope := positionstore.NoIdentity, false
	err = txn.Protect(func() (err error) {
		if idInEnvelope, err = rd.identify(r, it); err != nil {
			return err
		}
		reason = positionstore.Undecodable
		return rd.decode(r, it, idInEnvelope)
	})
	differsInV1 = !idInEnvelope && mayDifferInV1(r, err)
	if err == nil || it.PostponeIfAsked(err) {
		return differsInV1, nil
	}
	if pg.FaultOf(err) != pg.Message {
		return differsInV1, err
	}
	if _, is := errors.AsType[undecodableError](err); is {
		reason = positionstore.Undecodable
	}
	if isTombstone(r) && !rd.config.Handler.takesTombstones {
		err = fmt.Errorf("it is a tombstone, and the handler has no OnTombstone: %w", err)
	}
	it.Quarantine(reason, err)
	return differsInV1, nil
}

func (rd reader) identify(r *kgo.Record, it *apply.Item) (idInEnvelope bool, err error) {
	id, err := rd.config.Identity.in(r)
	if id.text == "" && rd.config.Handler.takesAsTombstone(r) && pg.FaultOf(err) == pg.Message {
		id, err = fieldValue{text: tombstoneID(r)}, nil
	}
	if err != nil {
		return false, err
	}
	tenant, err := rd.config.Tenant.in(r)
	if err != nil {
		return false, err
	}
	found := identity.Identity{Consumer: rd.config.Name, Tenant: tenant.text, Source: id.source, MessageID: id.text}
	if err := found.Check(); err != nil {
		return false, err
	}
	it.Entry = inboxstore.Entry{Identity: found, Offset: r.Offset}
	return id.inEnvelope, nil
}

// decode sets the item's message and its fingerprint.
func (rd reader) decode(r *kgo.Record, it *apply.Item, idInEnvelope bool) (err error) {
	var m message
	tombstone := rd.config.Handler.takesAsTombstone(r)
	switch {
	case !tombstone:
		m, err = rd.config.Handler.decode(r, it.Entry.Identity)
	case it.MayBeOvertaken && !rd.config.DisableHolding:
		err = errTombstoneOvertaken
	default:
		m = newMessage(r, it.Entry.Identity, Tombstone{})
	}
	if it.Message = m; err != nil { // a record that the decoder refused still gets a span
		return err
	}
	var content []byte
	if rd.config.Fingerprint != nil && !tombstone {
		content, err = rd.config.Fingerprint(r)
	} else if own, has := m.fingerprint(); has {
		content = own
	} else if idInEnvelope {
		content, err = unwrappedContentOf(r)
	} else {
		content, err = contentOf(r)
	}
	it.Entry.SetContent(content)
	return err
}
