package consumer

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// outcome is how a record ends, in logs and metrics.
type outcome int

const (
	applied outcome = iota
	refused
	duplicate
	conflict
	quarantined
	held
	outcomes // how many there are
)

func (o outcome) String() string {
	return [...]string{"applied", "refused", "duplicate", "conflict", "quarantined", "held"}[o]
}

// item is one record in one transaction. A retry starts from the record again,
// so nothing that a handler did to its value survives a rollback.
type item struct {
	record *kgo.Record
	// row is the record's quarantine ID in a replay.
	row int64
	// passed says that the row held no key, so later records may have gone before it.
	passed  bool
	entry   inboxstore.Entry
	message message
	// enclosed is as in [found], for the ID.
	enclosed bool
	// ambiguous says that the record may read otherwise if it is [unopened], and
	// repeat that it has a receipt when it is read so.
	ambiguous, repeat bool
	// first is the earlier item of the batch that has the same identity.
	first *item
	// aside is set if the record is to go to quarantine, or stay there.
	aside *positionstore.Quarantined
}

func (it *item) claims() bool { return it.aside == nil && it.first == nil }

func (it *item) isNew() bool { return it.claims() && it.entry.Status == inboxstore.New && !it.repeat }

func (it *item) outcome() outcome {
	switch {
	case it.aside != nil && it.aside.Reason == positionstore.Held:
		return held
	case it.aside != nil && it.aside.Reason == positionstore.Conflict:
		return conflict
	case it.aside != nil:
		return quarantined
	case !it.isNew():
		return duplicate
	case it.entry.Refused:
		return refused
	}
	return applied
}

func (it *item) setAside(reason positionstore.Reason, cause error) {
	it.aside = &positionstore.Quarantined{
		ID: it.row, Record: it.record, Identity: it.entry.Identity, Reason: reason, Cause: safetext.Error(cause),
		Holds: reason == positionstore.Held,
	}
}

func (it *item) isUnusable() bool {
	return it.aside != nil && (it.aside.Reason == positionstore.Undecodable || it.aside.Reason == positionstore.NoIdentity)
}

// read identifies and decodes the record, or sets it aside. It fails only if
// the user's code reports an outage.
func (c *Consumer) read(it *item) error {
	reason := positionstore.NoIdentity
	err := txn.Protect(func() error {
		if err := c.identify(it); err != nil {
			return err
		}
		reason = positionstore.Undecodable
		return c.decode(it)
	})
	it.ambiguous = !it.enclosed && readsOtherwiseUnopened(it.record, err)
	if err == nil {
		return nil
	}
	if pg.FaultOf(err) != pg.Message {
		return err
	}
	if _, is := errors.AsType[undecodableError](err); is {
		reason = positionstore.Undecodable
	}
	if isTombstone(it.record) && !c.config.Handler.takesTombstones {
		err = fmt.Errorf("it is a tombstone, and the handler has no OnTombstone: %w", err)
	}
	it.setAside(reason, err)
	return nil
}

func (c *Consumer) identify(it *item) error {
	id, err := c.config.Identity.in(it.record)
	if id.text == "" && c.config.Handler.takesAsTombstone(it.record) && pg.FaultOf(err) == pg.Message {
		id, err = found{text: tombstoneID(it.record)}, nil
	}
	if err != nil {
		return err
	}
	tenant, err := c.config.Tenant.in(it.record)
	if err != nil {
		return err
	}
	found := identity.Identity{Consumer: c.config.Name, Tenant: tenant.text, Source: id.source, MessageID: id.text}
	if err := found.Check(); err != nil {
		return err
	}
	it.entry, it.enclosed = inboxstore.Entry{Identity: found, Offset: it.record.Offset}, id.enclosed
	return nil
}

func (c *Consumer) decode(it *item) (err error) {
	tombstone := c.config.Handler.takesAsTombstone(it.record)
	switch {
	case !tombstone:
		it.message, err = c.config.Handler.decode(it.record, it.entry.Identity)
	case it.passed && !c.config.DisableHolding:
		err = errTombstonePassed
	default:
		it.message = newMessage(it.record, it.entry.Identity, Tombstone{})
	}
	if err != nil {
		return err
	}
	var content []byte
	if c.config.Fingerprint != nil && !tombstone {
		content, err = c.config.Fingerprint(it.record)
	} else if own, has := it.message.fingerprint(); has {
		content = own
	} else if it.enclosed {
		content, err = enclosedContentOf(it.record)
	} else {
		content, err = contentOf(it.record)
	}
	it.entry.SetContent(content)
	return err
}
