package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
)

// Tombstone is the value of a record that has a key and a null value, which is
// how a compacted topic says that the key was deleted.
type Tombstone struct{}

// OnTombstone returns a handler that passes tombstones to handle, in order with
// the other messages, and never to the decoder. One that has no ID is identified
// by its place in the log.
//
// Without it, a tombstone that has no ID, or that the decoder refuses as [JSON]
// does, is kept in quarantine, where it holds no key and pauses no partition.
func (h Handler) OnTombstone(handle func(context.Context, pgx.Tx, *Message[Tombstone]) error) Handler {
	one, many := h.one, h.many
	h.takesTombstones = true
	if one != nil {
		h.one = func(ctx context.Context, tx pgx.Tx, m apply.Message) error {
			if tombstone := messageAs[Tombstone](m); tombstone != nil {
				return handle(ctx, tx, tombstone)
			}
			return one(ctx, tx, m)
		}
		return h
	}
	h.many = func(ctx context.Context, tx pgx.Tx, messages []apply.Message) (err error) {
		for len(messages) > 0 && err == nil {
			if tombstone := messageAs[Tombstone](messages[0]); tombstone != nil {
				err, messages = handle(tombstone.Context(ctx), tx, tombstone), messages[1:]
				continue
			}
			end := slices.IndexFunc(messages, func(m apply.Message) bool { return messageAs[Tombstone](m) != nil })
			if end < 0 {
				end = len(messages)
			}
			err, messages = many(ctx, tx, messages[:end]), messages[end:]
		}
		return err
	}
	return h
}

func isTombstone(r *kgo.Record) bool { return r.Key != nil && r.Value == nil }

func (h Handler) takesAsTombstone(r *kgo.Record) bool { return h.takesTombstones && isTombstone(r) }

// tombstoneID is a stored format. The timestamp tells apart records that had
// one offset before and after their topic was made again or cut back.
func tombstoneID(r *kgo.Record) string {
	return fmt.Sprintf("tombstone:%s/%d@%d:%d", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli())
}

var errTombstoneOvertaken = errors.New("later messages of its key may have been applied, and this tombstone would delete what they made; " +
	"delete the key yourself if it should be gone, then discard this record")
