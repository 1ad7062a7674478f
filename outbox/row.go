package outbox

import (
	"bytes"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/oncepost/oncepost/internal/identity"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

// row copies the event's bytes, since the row may be written long after Enqueue
// returns. The operation is nil outside a handler.
func (o *Outbox) row(ctx context.Context, event Event, operation *txn.Operation) *outboxstore.Row {
	trace := telemetry.TraceOf(ctx)
	r := &outboxstore.Row{
		ID: event.ID, Type: event.Type, Topic: event.Topic, Key: bytes.Clone(event.Key), Value: bytes.Clone(event.Value),
		Source: o.source, ContentType: event.ContentType, TraceParent: trace.Parent, Bytes: event.size(),
	}
	for _, header := range event.Headers {
		r.Headers = append(r.Headers, []byte(header.Name), bytes.Clone(header.Value))
	}
	// The trace's state has no column. It is stored as a header, which every relay sends in every format.
	if trace.State != "" && !slices.ContainsFunc(event.Headers, carriesTrace) {
		r.Headers = append(r.Headers, []byte(telemetry.TraceStateHeader), []byte(trace.State))
		r.Bytes += len(trace.State)
	}
	if operation != nil {
		r.InboxBatch, r.InboxSlot, r.InBatchRange = operation.Batch, operation.Slot, operation.HasEventRange
		operation.NoteKey(event.Key)
	}
	switch {
	case r.ID != "":
	case operation != nil:
		r.ID = operation.NextID(identity.Event)
	default:
		r.ID = uuid.NewString()
	}
	return r
}

func carriesTrace(header Header) bool {
	return header.Name == telemetry.TraceParentHeader || header.Name == telemetry.TraceStateHeader
}
