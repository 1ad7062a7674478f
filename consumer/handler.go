package consumer

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

// Handler is a decoder and the code that applies what it decodes, or a [Route] to several.
type Handler struct {
	// One of these two is set.
	target *target
	router *router

	tombstones *target
}

// target is the code for one type of message.
type target struct {
	decode  func(*kgo.Record, identity.Identity) (message, error)
	handler apply.Handler
	// lookUp is nil for a handler with no lookup.
	lookUp func(context.Context, message) (lookupResult, error)
}

// Handle calls handle for each new message, in its partition's order. Calls for
// different partitions run concurrently. A record that decode fails on is
// quarantined at once and holds its key, unless the error is [Transient].
//
// While decode runs, the record's Context is one that ends after [Config.Timeout],
// or at a rebalance or a shutdown.
func Handle[T any](decode func(*kgo.Record) (T, error), handle func(context.Context, pgx.Tx, *Message[T]) error) Handler {
	return Handler{target: newTarget(decode, apply.Handler{One: func(ctx context.Context, tx pgx.Tx, m apply.Message) error {
		return handle(ctx, tx, messageAs[T](m))
	}})}
}

// HandleBatch is like [Handle], but passes a batch's new messages together, in
// order. After an error it is called with smaller and smaller parts, until the
// message at fault is alone.
func HandleBatch[T any](decode func(*kgo.Record) (T, error), handle func(context.Context, pgx.Tx, []*Message[T]) error) Handler {
	return Handler{target: newTarget(decode, apply.Handler{Many: func(ctx context.Context, tx pgx.Tx, messages []apply.Message) error {
		return handle(ctx, tx, messagesAs[T](messages))
	}})}
}

func newTarget[T any](decode func(*kgo.Record) (T, error), handler apply.Handler) *target {
	t := &target{handler: handler}
	t.decode = func(r *kgo.Record, id identity.Identity) (message, error) {
		value, err := decode(r)
		return newMessage(t, r, id, value), err
	}
	return t
}

// choice is what a [Handler] does with one record.
type choice struct {
	// target is nil for a record that is ignored.
	target *target
	// types are the names that led there, one for each Route.
	types       []string
	isTombstone bool
}

func (h Handler) choose(r *kgo.Record) (choice, error) {
	chosen, err := choice{target: h.target}, error(nil)
	if h.router != nil {
		chosen, err = h.router.choose(r)
	}
	// A route's own OnTombstone comes first, as does ignoring the tombstone's type.
	routed := err == nil && (chosen.isTombstone || chosen.target == nil)
	if h.tombstones != nil && isTombstone(r) && !routed && pg.FaultOf(err) == pg.Message {
		return choice{target: h.tombstones, isTombstone: true}, nil
	}
	return chosen, err
}

// targets returns those for messages other than tombstones, each once.
func (h Handler) targets() (all []*target) {
	if h.router == nil {
		return []*target{h.target}
	}
	for _, routed := range h.router.handlers() {
		for _, t := range routed.targets() {
			if !slices.Contains(all, t) {
				all = append(all, t)
			}
		}
	}
	return all
}

// isOneBatchHandler is false for two batch handlers, since neither asked to see what the other leaves in the transaction.
func (h Handler) isOneBatchHandler() bool {
	all := h.targets()
	return len(all) == 1 && all[0].handler.Many != nil
}

func (h Handler) check() error {
	switch {
	case h.router != nil:
		return h.router.check()
	case h.target == nil:
		return errors.New("Handler is required: make one with Handle, HandleBatch or Route")
	}
	return nil
}

// Permanent marks a handler's error as one that trying again cannot mend, so
// that its message is quarantined at once and waits for an operator. An outage
// or a deadlock inside err still costs nothing. It keeps nil.
func Permanent(err error) error { return apply.Permanent(err) }

// Transient marks an error of a handler or a decoder as an outage of something
// it needs, such as a schema registry. The partition waits and retries without
// limit. PostgreSQL's outages need no mark. It keeps nil.
func Transient(err error) error { return pg.Blame(pg.Outage, err) }
