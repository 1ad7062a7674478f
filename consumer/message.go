package consumer

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/identity"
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
	routing() *routing
}

// routing is where a message goes, and what goes with it.
type routing struct {
	target *target
	// lookup is nil unless the target has one, and it has ended.
	lookup *lookup
}

// typedMessage implements [message], which keeps apply's methods out of the API of [Message].
type typedMessage[T any] struct {
	Message[T]
	routed routing
}

func newMessage[T any](to *target, r *kgo.Record, id identity.Identity, value T) *typedMessage[T] {
	return &typedMessage[T]{Message[T]{ID: id.MessageID, Tenant: id.Tenant, Source: id.Source, Value: value, Record: r}, routing{target: to}}
}

func (m *typedMessage[T]) Attempt() *apply.Attempt { return &m.attempt }
func (m *typedMessage[T]) Handler() *apply.Handler { return &m.routed.target.handler }
func (m *typedMessage[T]) routing() *routing       { return &m.routed }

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

// messageAs takes a message that the target for T has decoded.
func messageAs[T any](m apply.Message) *Message[T] { return &m.(*typedMessage[T]).Message }

func messagesAs[T any](messages []apply.Message) []*Message[T] {
	typed := make([]*Message[T], len(messages))
	for i, m := range messages {
		typed[i] = messageAs[T](m)
	}
	return typed
}
