package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/txn"
)

// HandleWithLookup is [Handle] with a step before the transaction, for a slow read such as a
// call to a price service. Up to [Config.LookupConcurrency] lookups run at once, ahead of the
// handler, which still gets the messages in order, each with its own lookup's result.
//
// So a lookup may run before earlier messages of its key have applied, and more than once for
// a message. It must only read. Its context ends after [Config.Timeout], and its error counts
// as the handler's: it may be [Transient], [Permanent] or [Postpone], and each attempt looks again.
func HandleWithLookup[T, R any](
	decode func(*kgo.Record) (T, error),
	lookUp func(context.Context, *Message[T]) (R, error),
	handle func(context.Context, pgx.Tx, *Message[T], R) error,
) Handler {
	return withLookup(decode, lookUp, apply.Handler{One: func(ctx context.Context, tx pgx.Tx, m apply.Message) error {
		result, err := takeResult[R](m)
		if err != nil {
			return err
		}
		return handle(ctx, tx, messageAs[T](m), result)
	}})
}

// HandleBatchWithLookup is [HandleBatch] with the step that [HandleWithLookup] has.
// The results are in the order of the messages.
func HandleBatchWithLookup[T, R any](
	decode func(*kgo.Record) (T, error),
	lookUp func(context.Context, *Message[T]) (R, error),
	handle func(context.Context, pgx.Tx, []*Message[T], []R) error,
) Handler {
	return withLookup(decode, lookUp, apply.Handler{Many: func(ctx context.Context, tx pgx.Tx, messages []apply.Message) (err error) {
		results := make([]R, len(messages))
		for i, m := range messages {
			if results[i], err = takeResult[R](m); err != nil {
				return err
			}
		}
		return handle(ctx, tx, messagesAs[T](messages), results)
	}})
}

var errLookupAnswered = Permanent(errors.New("it called Refuse or SetResult, which only a handler can; return a result from which the handler does so"))

func withLookup[T, R any](decode func(*kgo.Record) (T, error), lookUp func(context.Context, *Message[T]) (R, error), handler apply.Handler) Handler {
	t := newTarget(decode, handler)
	t.lookUp = func(ctx context.Context, m message) (lookupResult, error) {
		result, err := lookUp(ctx, messageAs[T](m))
		if attempt := m.Attempt(); err == nil && (attempt.Refused || attempt.Result != nil) {
			err = errLookupAnswered
		}
		return &result, err
	}
	return Handler{target: t}
}

// lookupResult is an *R, which only the target that made it can name.
type lookupResult any

// lookup is one run of a target's lookup.
type lookup struct {
	// record is a copy, since the lookup outlasts the batch that started it.
	record *kgo.Record
	target *target
	cancel context.CancelFunc

	// These are set when done is closed.
	done    chan struct{}
	result  lookupResult
	err     error
	endedAt time.Time

	// taken says that a handler has had the result, and may have changed it.
	taken atomic.Bool
}

func (l *lookup) hasEnded() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// takeResult is called in the transaction, so the error of a lookup counts only for a message that is new.
func takeResult[R any](m apply.Message) (result R, err error) {
	l := m.(message).routing().lookup
	if l == nil {
		// The message was taken for a duplicate or as held, and is no longer one.
		return result, txn.ErrRestart
	}
	if l.taken.Store(true); l.err != nil {
		return result, fmt.Errorf("lookup: %w", l.err)
	}
	return *l.result.(*R), nil
}
