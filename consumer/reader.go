package consumer

import (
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
type reader struct{ config *Config }

// readBatch fills in the batch's items, one from each record. If the user's code
// reports an outage, the batch ends before that record so that the earlier ones
// can commit. If it is the first, readBatch fails.
func (rd reader) readBatch(b *apply.Batch, records []*kgo.Record) error {
	for i, r := range records {
		it := &b.Items[i]
		differsInV1, err := rd.read(r, it)
		if err != nil && i > 0 {
			b.Items = b.Items[:i]
			return nil
		}
		if err == nil && differsInV1 {
			it.V1, err = rd.readAsV1(r, it)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
	if err == nil || pg.FaultOf(err) != pg.Message {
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
