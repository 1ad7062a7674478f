package inboxstore

import (
	"bytes"
	"slices"

	"github.com/oncepost/oncepost/internal/identity"
)

// indexedBatch is the most receipts in a batch whose events get index entries of their own.
// A larger one notes the range of seqs that they drew, which costs nothing for each event.
const indexedBatch = 64

// keyColumns are key_tags, key_checks and key_slots of one inbox_batch row.
type keyColumns struct {
	tags, slots []int32
	checks      []byte
}

func newKeyColumns(receipts int) *keyColumns {
	return &keyColumns{tags: make([]int32, 0, receipts), slots: make([]int32, 0, receipts), checks: make([]byte, 0, 8*receipts)}
}

// add takes a message's own key, which may be empty, and the hashes of its others, which may recur.
func (c *keyColumns) add(slot int32, own []byte, others []identity.KeyHash) {
	if len(own) > 0 {
		c.addHash(slot, identity.HashKey(own))
	}
	if len(others) > 1 {
		others = slices.Compact(slices.SortedFunc(slices.Values(others), func(a, b identity.KeyHash) int { return bytes.Compare(a[:], b[:]) }))
	}
	for _, hash := range others {
		c.addHash(slot, hash)
	}
}

func (c *keyColumns) addHash(slot int32, hash identity.KeyHash) {
	c.tags, c.checks, c.slots = append(c.tags, hash.Tag()), append(c.checks, hash.Check()...), append(c.slots, slot)
}

// storedSlots is nil in the usual case, that each message has one key.
func (c *keyColumns) storedSlots() []int32 {
	for i, slot := range c.slots {
		if int(slot) != i+1 {
			return c.slots
		}
	}
	return nil
}

// HasEventRange reports whether the batch's row will note where in the outbox its events are.
func (r *ReceiptBatch) HasEventRange() bool { return r.afterSeq != nil }
