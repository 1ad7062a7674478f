package consumer

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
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

	attempt apply.Attempt
}

// SetResult stores up to 1 MiB with the receipt. A repeat that comes as a
// request gets it back, and `oncepost inspect` shows it.
func (m *Message[T]) SetResult(result []byte) {
	m.attempt.Refused, m.attempt.Result = false, bytes.Clone(result)
}

// Refuse records that the business said no, with a result that says why. The
// handler's writes and events still commit, and a repeat is not tried again.
func (m *Message[T]) Refuse(result []byte) {
	m.attempt.Refused, m.attempt.Result = true, bytes.Clone(result)
}

// Context names this message to whatever takes ctx. A batch handler passes it
// when it enqueues an event or records an effect, which then gets its ID and
// its trace from the message. An ordinary handler has no need of it.
func (m *Message[T]) Context(ctx context.Context) context.Context {
	return m.attempt.Context(ctx)
}

// message is a [Message] of any type.
type message interface {
	apply.Message
	// fingerprint returns the value's own, if it has one.
	fingerprint() ([]byte, bool)
}

// typedMessage implements [message], which keeps apply's method out of the API of [Message].
type typedMessage[T any] struct{ Message[T] }

func newMessage[T any](r *kgo.Record, id identity.Identity, value T) *typedMessage[T] {
	return &typedMessage[T]{Message[T]{ID: id.MessageID, Tenant: id.Tenant, Source: id.Source, Value: value, Record: r}}
}

func (m *typedMessage[T]) Attempt() *apply.Attempt { return &m.attempt }

func (m *typedMessage[T]) fingerprint() ([]byte, bool) {
	type fingerprinter interface{ Fingerprint() []byte }
	if value, ok := any(&m.Value).(fingerprinter); ok {
		return value.Fingerprint(), true
	}
	if value, ok := any(m.Value).(fingerprinter); ok {
		return value.Fingerprint(), true
	}
	return nil, false
}

// messageAs returns nil unless the message's value is a T.
func messageAs[T any](m apply.Message) *Message[T] {
	if typed, is := m.(*typedMessage[T]); is {
		return &typed.Message
	}
	return nil
}

// Handler is a decoder and the code that applies what it decodes.
type Handler struct {
	decode func(*kgo.Record, identity.Identity) (message, error)
	one    func(context.Context, pgx.Tx, apply.Message) error
	many   func(context.Context, pgx.Tx, []apply.Message) error

	takesTombstones bool
}

// Handle calls handle for each new message, in its partition's order. Calls for
// different partitions run concurrently. A record that decode fails on is
// quarantined at once and holds its key, unless the error is [Transient].
func Handle[T any](decode func(*kgo.Record) (T, error), handle func(context.Context, pgx.Tx, *Message[T]) error) Handler {
	return Handler{decode: decoder(decode), one: func(ctx context.Context, tx pgx.Tx, m apply.Message) error {
		return handle(ctx, tx, messageAs[T](m))
	}}
}

// HandleBatch is like [Handle], but passes a batch's new messages together, in
// order. After an error it is called with smaller and smaller parts, until the
// message at fault is alone.
func HandleBatch[T any](decode func(*kgo.Record) (T, error), handle func(context.Context, pgx.Tx, []*Message[T]) error) Handler {
	return Handler{decode: decoder(decode), many: func(ctx context.Context, tx pgx.Tx, messages []apply.Message) error {
		typed := make([]*Message[T], len(messages))
		for i, m := range messages {
			typed[i] = messageAs[T](m)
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

// Permanent marks a handler's error as one that trying again cannot mend, so
// that its message is quarantined at once and waits for an operator. An outage
// or a deadlock inside err still costs nothing. It keeps nil.
func Permanent(err error) error { return apply.Permanent(err) }

// Transient marks an error of a handler or a decoder as an outage of something
// it needs, such as a schema registry. The partition waits and retries without
// limit. PostgreSQL's outages need no mark. It keeps nil.
func Transient(err error) error { return pg.Blame(pg.Outage, err) }
