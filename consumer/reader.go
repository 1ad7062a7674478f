package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/fingerprint"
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
// can commit. If it is the first, readBatch fails. If that code runs out of time,
// the batch ends with the record, as failed.
func (rd reader) readBatch(ctx context.Context, b *apply.Batch, records []*kgo.Record) error {
	// The user's code writes to a copy, which an abandoned call can keep.
	var i int
	var current apply.Item
	var r *kgo.Record
	contexts := &recordContexts{timeout: rd.config.Timeout}
	readCurrent := func() error {
		differsInV1, err := rd.read(r, &current, &contexts.offered)
		if err == nil && differsInV1 {
			current.V1, err = rd.readAsV1(r, &current, &contexts.offered)
		}
		return err
	}
	err := rd.applier.Supervise(ctx, func(call apply.Call) error {
		defer contexts.close()
		for i, r = range records {
			current = b.Items[i]
			r.Context = contexts.next(ctx, b.TopicIDOf(&current))
			err := call(rd.subject(r, &current), readCurrent)
			r.Context = nil // it ends before the handler gets the record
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
	case ctx.Err() != nil:
		return pg.Blame(pg.Outage, context.Cause(ctx))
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

// read fills in the item, or marks it as ignored or for quarantine. It fails only if the user's
// code reports an outage or runs out of time. It also reports whether schema version 1 may
// have read the record differently. The decoder may fill in offered.
func (rd reader) read(r *kgo.Record, it *apply.Item, offered *fingerprint.Offered) (differsInV1 bool, err error) {
	it.Record = kafkaRecord{r}
	reason, idInEnvelope := positionstore.Undecodable, false
	var chosen choice
	err = txn.Protect(func() (err error) {
		var routeErr error
		// The type comes first, since a record that is ignored needs no ID.
		if chosen, routeErr = rd.config.Handler.choose(r); routeErr == nil && chosen.target == nil {
			it.Ignored = true
			return nil
		}
		reason = positionstore.NoIdentity
		if idInEnvelope, err = rd.identify(r, it, chosen.isTombstone); err != nil && routeErr == nil {
			return err
		}
		if reason = positionstore.Undecodable; routeErr != nil {
			return routeErr
		}
		return rd.decode(r, it, chosen, idInEnvelope, offered)
	})
	differsInV1 = !idInEnvelope && !it.Ignored && mayDifferInV1(r, err)
	if err == nil || it.PostponeIfAsked(err) {
		return differsInV1, nil
	}
	if pg.FaultOf(err) != pg.Message {
		return differsInV1, err
	}
	// Running out of time says nothing of the record, so it is not called undecodable.
	if r.Context.Err() != nil {
		return differsInV1, fmt.Errorf("it was cut off, or passed its timeout of %s: %w", rd.config.Timeout, err)
	}
	if _, is := errors.AsType[undecodableError](err); is {
		reason = positionstore.Undecodable
	}
	if isTombstone(r) && !chosen.isTombstone {
		err = fmt.Errorf("it is a tombstone, and the handler has no OnTombstone: %w", err)
	}
	it.Quarantine(reason, err)
	return differsInV1, nil
}

func (rd reader) identify(r *kgo.Record, it *apply.Item, asTombstone bool) (idInEnvelope bool, err error) {
	id, err := rd.config.Identity.in(r)
	if id.text == "" && asTombstone && pg.FaultOf(err) == pg.Message {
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
func (rd reader) decode(r *kgo.Record, it *apply.Item, chosen choice, idInEnvelope bool, offered *fingerprint.Offered) error {
	if chosen.isTombstone && it.MayBeOvertaken && !rd.config.DisableHolding {
		return errTombstoneOvertaken
	}
	*offered = fingerprint.Offered{Value: r.Value} // a field may have decoded the record too
	m, err := chosen.target.decode(r, it.Entry.Identity)
	if it.Message = m; err != nil { // a record that the decoder refused still gets a span
		return err
	}
	var content []byte
	if rd.config.Fingerprint != nil && !chosen.isTombstone {
		content, err = rd.config.Fingerprint(r)
		chosen.types = nil
	} else {
		content, err = fingerprintOf(m, r, offered.Content, idInEnvelope)
	}
	it.Entry.SetContent(content)
	if !isMarkedV1(r) {
		it.Entry.SetTypes(chosen.types)
	}
	return err
}

// fingerprintOf takes the value's own, or else the decoder's, or else the record's.
func fingerprintOf(m message, r *kgo.Record, offered []byte, idInEnvelope bool) ([]byte, error) {
	switch own, has := m.fingerprint(); {
	case has:
		return own, nil
	case offered != nil:
		return keyAndOffered(r, offered), nil
	case idInEnvelope:
		return unwrappedContentOf(r)
	}
	return contentOf(r)
}
