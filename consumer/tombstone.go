package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Tombstone is the value of a record that has a key and a null value, which is
// how a compacted topic says that the key was deleted.
type Tombstone struct{}

// OnTombstone returns a handler that passes tombstones to handle, in order with
// the other messages, and never to the decoder. One that has no ID is identified
// by its place in the log. On a [Route], it takes those that no route's own OnTombstone does.
//
// Without it, a tombstone that has no ID, or that the decoder refuses as [JSON]
// does, is kept in quarantine, where it holds no key and pauses no partition.
func (h Handler) OnTombstone(handle func(context.Context, pgx.Tx, *Message[Tombstone]) error) Handler {
	h.tombstones = Handle(func(*kgo.Record) (Tombstone, error) { return Tombstone{}, nil }, handle).target
	return h
}

func isTombstone(r *kgo.Record) bool { return r.Key != nil && r.Value == nil }

// tombstoneID is a stored format. The timestamp tells apart records that had
// one offset before and after their topic was made again or cut back.
func tombstoneID(r *kgo.Record) string {
	return fmt.Sprintf("tombstone:%s/%d@%d:%d", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli())
}

var errTombstoneOvertaken = errors.New("later messages of its key may have been applied, and this tombstone would delete what they made; " +
	"delete the key yourself if it should be gone, then discard this record")
