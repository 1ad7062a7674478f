package txn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
)

// Operation is one attempt at a message, a request or an effect's follow-up.
type Operation struct {
	Identity identity.Identity
	// Tenant is for an operation whose Identity has none, as a follow-up's has not.
	Tenant string
	// Batch and Slot locate the receipt, so that what the operation makes can be
	// traced to it. Batch is 0 if there is none.
	Batch int64
	Slot  int32
	// Sent is when the message was sent, if that is known. It tells work that is
	// done again after a restore from new work.
	Sent time.Time
	// Key is the message's Kafka key, if it has one.
	Key []byte
	// HasEventRange says that the receipt's batch notes where in the outbox its events are.
	HasEventRange bool

	events, effects uint32
	otherKeys       []identity.KeyHash
}

// NoteKey puts the operation in the story of a key that it has used.
func (o *Operation) NoteKey(key []byte) {
	if len(key) > 0 && !bytes.Equal(key, o.Key) {
		o.otherKeys = append(o.otherKeys, identity.HashKey(key))
	}
}

// OtherKeys are those that were noted, apart from Key. One may recur.
func (o *Operation) OtherKeys() []identity.KeyHash { return o.otherKeys }

// NextID returns the ID of the next event or effect. Every attempt at an
// operation gets the same series.
func (o *Operation) NextID(kind identity.Kind) string {
	made := &o.events
	if kind == identity.Effect {
		made = &o.effects
	}
	*made++
	return o.Identity.Derive(kind, *made-1)
}

// ActsFor returns the tenant whose timers the operation schedules and cancels.
func (o *Operation) ActsFor() string {
	return cmp.Or(o.Tenant, o.Identity.Tenant, identity.DefaultTenant)
}

// ErrUnnamed is for a batch handler that does not say which message it acts for.
var ErrUnnamed = errors.New("a batch handler must name the message: pass message.Context(ctx)")

type operationKey struct{}

// WithOperation names the operation that a batch handler is acting for.
func WithOperation(ctx context.Context, operation *Operation) context.Context {
	return context.WithValue(ctx, operationKey{}, operation)
}

// OperationOf returns the operation that tx is serving: nil for a transaction
// of the user's own, and [ErrUnnamed] if it could be any of a batch.
func OperationOf(ctx context.Context, tx pgx.Tx) (*Operation, error) {
	t := owner(ctx, tx)
	if t == nil {
		return nil, nil
	}
	if t.operation != nil {
		return t.operation, nil
	}
	if operation, ok := ctx.Value(operationKey{}).(*Operation); ok {
		return operation, nil
	}
	return nil, ErrUnnamed
}
