package apply

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/txn"
)

// Handler is the user's code. Exactly one of its fields is set.
type Handler struct {
	// One is called for each new message.
	One func(context.Context, pgx.Tx, Message) error
	// Many is called once for each run of a batch's new messages that have this handler.
	Many func(context.Context, pgx.Tx, []Message) error
}

// Message is a decoded record. Only the handler knows the type of its value.
type Message interface {
	Attempt() *Attempt
	// Handler returns the same pointer for all messages that one call may take together.
	Handler() *Handler
}

// Attempt is the state of one try at a message.
type Attempt struct {
	// Refused and Result are set by the handler, and stored with the receipt.
	Refused bool
	Result  []byte

	operation txn.Operation
	span      trace.Span // nil if the message has no trace
}

// Context gives ctx the message's span and operation, from which its events and
// effects get their trace and their IDs.
func (a *Attempt) Context(ctx context.Context) context.Context {
	return txn.WithOperation(a.traced(ctx), &a.operation)
}

func (a *Attempt) traced(ctx context.Context) context.Context {
	if a.span == nil {
		return ctx
	}
	return trace.ContextWithSpan(ctx, a.span)
}

type permanentError struct{ error }

func (p permanentError) Unwrap() error { return p.error }
func (permanentError) isMark()         {}

// Permanent marks an error whose message is to be quarantined without further attempts. It keeps nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

func isPermanent(err error) bool {
	_, is := errors.AsType[permanentError](err)
	return is
}
