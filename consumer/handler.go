package consumer

import (
	"bytes"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/txn"
)

// Message is a record that is new to the inbox, with its decoded value.
type Message[T any] struct {
	ID     string
	Tenant string
	// Source is the CloudEvent's source if the identity is [CloudEvents], and else empty.
	Source string
	Value  T
	// Record must not be changed, or kept after the handler returns.
	Record *kgo.Record

	attempt attempt
}

// attempt is what one try at a message leaves, whatever the type of its value.
type attempt struct {
	operation txn.Operation
	span      trace.Span // nil if the message has no trace
	refused   bool
	result    []byte
}

// SetResult stores up to 1 MiB with the receipt. A repeat that comes as a
// request gets it back, and `oncepost inspect` shows it.
func (m *Message[T]) SetResult(result []byte) {
	m.attempt.refused, m.attempt.result = false, bytes.Clone(result)
}

// Refuse records that the business said no, with a result that says why. The
// handler's writes and events still commit, and a repeat is not tried again.
func (m *Message[T]) Refuse(result []byte) {
	m.attempt.refused, m.attempt.result = true, bytes.Clone(result)
}

// Context names this message to whatever takes ctx. A batch handler passes it
// when it enqueues an event or records an effect, which then gets its ID and
// its trace from the message. An ordinary handler has no need of it.
func (m *Message[T]) Context(ctx context.Context) context.Context {
	return txn.WithOperation(m.attempt.traced(ctx), &m.attempt.operation)
}

func (a *attempt) traced(ctx context.Context) context.Context {
	if a.span == nil {
		return ctx
	}
	return trace.ContextWithSpan(ctx, a.span)
}

// message is a [Message] of any type.
type message interface {
	state() *attempt
	// fingerprint returns the value's own, if it has one.
	fingerprint() ([]byte, bool)
}

func (m *Message[T]) state() *attempt { return &m.attempt }

func (m *Message[T]) fingerprint() ([]byte, bool) {
	type fingerprinter interface{ Fingerprint() []byte }
	if value, ok := any(&m.Value).(fingerprinter); ok {
		return value.Fingerprint(), true
	}
	if value, ok := any(m.Value).(fingerprinter); ok {
		return value.Fingerprint(), true
	}
	return nil, false
}

// Handler is a decoder and the code that applies what it decodes.
type Handler struct {
	decode func(*kgo.Record, identity.Identity) (message, error)
	one    func(context.Context, pgx.Tx, message) error
	many   func(context.Context, pgx.Tx, []message) error

	takesTombstones bool
}

// Handle calls handle for each new message, in its partition's order. Calls for
// different partitions run concurrently. A record that decode fails on is
// quarantined at once and holds its key, unless the error is [Transient].
func Handle[T any](decode func(*kgo.Record) (T, error), handle func(context.Context, pgx.Tx, *Message[T]) error) Handler {
	return Handler{decode: decoder(decode), one: func(ctx context.Context, tx pgx.Tx, m message) error {
		return handle(ctx, tx, m.(*Message[T]))
	}}
}

// HandleBatch is like [Handle], but passes a batch's new messages together, in
// order. After an error it is called with smaller and smaller parts, until the
// message at fault is alone.
func HandleBatch[T any](decode func(*kgo.Record) (T, error), handle func(context.Context, pgx.Tx, []*Message[T]) error) Handler {
	return Handler{decode: decoder(decode), many: func(ctx context.Context, tx pgx.Tx, messages []message) error {
		typed := make([]*Message[T], len(messages))
		for i, m := range messages {
			typed[i], _ = m.(*Message[T])
		}
		return handle(ctx, tx, typed)
	}}
}

func decoder[T any](decode func(*kgo.Record) (T, error)) func(*kgo.Record, identity.Identity) (message, error) {
	return func(r *kgo.Record, id identity.Identity) (message, error) {
		value, err := decode(r)
		return newMessage(r, id, value), err
	}
}

func newMessage[T any](r *kgo.Record, id identity.Identity, value T) *Message[T] {
	return &Message[T]{ID: id.MessageID, Tenant: id.Tenant, Source: id.Source, Value: value, Record: r}
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks a handler's error as one that trying again cannot mend, so
// that its message is quarantined without further attempts. An outage or a
// deadlock inside err still costs nothing. It keeps nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

func isPermanent(err error) bool {
	_, is := errors.AsType[permanent](err)
	return is
}

// Transient marks an error of a handler or a decoder as an outage of something
// it needs, such as a schema registry. The partition waits and retries without
// limit. PostgreSQL's outages need no mark. It keeps nil.
func Transient(err error) error { return pg.Blame(pg.Outage, err) }
