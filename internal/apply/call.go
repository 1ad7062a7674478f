package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// stopGrace is how long a rebalance or a shutdown waits for the handler to return, or for a commit's reply.
	stopGrace = time.Second
	// abandonedPerMessage is how many of one message's calls may be stuck before its attempts fail without a call.
	abandonedPerMessage = 1
)

// callHandlers passes the new messages to their handlers, in order. If BatchTime runs out it
// ends the batch there, and returns the first item that it left out. It names
// the culprit before each call, since a call may never return.
func (a *Applier) callHandlers(ctx context.Context, tx *txn.Tx, b *Batch, receipts *inboxstore.ReceiptBatch) (firstUnhandled *Item, err error) {
	timed, began, called := !a.config.BatchHandler, time.Now(), false
	// run is the messages that wait for one call of a batch handler, and last the index of its last.
	var run []Message
	var last int
	for i := range b.Items {
		it := &b.Items[i]
		if !it.isNew() {
			continue
		}
		handler := it.Message.Handler()
		if len(run) > 0 && run[0].Handler() != handler {
			if err := b.callBatchHandler(ctx, tx, run, last); err != nil {
				return nil, err
			}
			run, called = run[:0], true
		}
		if timed && called && len(run) == 0 && time.Since(began) > a.config.BatchTime {
			b.Items, firstUnhandled = b.Items[:i], it
			break
		}
		attempt := it.Message.Attempt()
		attempt.operation = txn.Operation{
			Identity: it.Entry.Identity.Under(b.FirstName), Batch: receipts.ID, Slot: it.Entry.Slot, Sent: it.Record.Timestamp(),
			Key: it.Entry.Key, HasEventRange: receipts.HasEventRange(),
		}
		b.culprit = i
		if err := a.instruments.watchdog.Admit(&attempt.operation.Identity); err != nil {
			return nil, err
		}
		if handler.One == nil {
			run, last = append(run, it.Message), i
			continue
		}
		err := tx.Call(attempt.traced(ctx), &attempt.operation, func(ctx context.Context, tx pgx.Tx) error { return handler.One(ctx, tx, it.Message) })
		if called = true; err != nil {
			return nil, err
		}
	}
	if len(run) > 0 {
		if err := b.callBatchHandler(ctx, tx, run, last); err != nil {
			return nil, err
		}
		called = true
	}
	if err := tx.SendQueued(ctx); err != nil {
		return nil, err
	}
	if timed && called {
		b.Bisector.notePace(len(b.Items), time.Since(began), a.config.BatchTime)
	}
	return firstUnhandled, nil
}

// callBatchHandler passes the messages in one call. last is the index of the last one's item.
func (b *Batch) callBatchHandler(ctx context.Context, tx *txn.Tx, messages []Message, last int) error {
	operations := make([]*txn.Operation, len(messages))
	for i, message := range messages {
		operations[i] = &message.Attempt().operation
	}
	if b.culprit = last; len(messages) > 1 {
		b.culprit = unknownCulprit
	}
	return tx.CallBatch(ctx, operations, func(ctx context.Context, tx pgx.Tx) error { return messages[0].Handler().Many(ctx, tx, messages) })
}

// blameQueuedWrite names the message that queued a write which failed, since it may have been sent during a later one's call.
func (b *Batch) blameQueuedWrite(err error) {
	if failed, is := errors.AsType[*txn.QueuedWriteError](err); is {
		b.culprit = slices.IndexFunc(b.Items, func(it Item) bool { return it.isNew() && &it.Message.Attempt().operation == failed.Operation })
		if b.culprit < 0 {
			b.culprit = unknownCulprit
		}
	}
}

// noteAbandonedBatch has the messages of an abandoned call tried one at a time. Halving
// the batch would cost a whole timeout, and another abandoned call, at each step.
func (b *Batch) noteAbandonedBatch(err error) {
	switch {
	case b.culprit == unknownCulprit && errors.Is(err, txn.ErrAbandoned):
		b.Bisector.oneAtATime = true
	case err == nil && b.Bisector.suspects <= 1:
		b.Bisector.oneAtATime = false
	}
}

// Call runs the user's code within the handler's timeout. The subject may be nil.
type Call func(subject *identity.Identity, code func() error) error

// Supervise is for the user's code that runs before the transaction, which calls reaches only
// through call. If such code is abandoned, Supervise returns, and the caller must not read what it can write.
func (a *Applier) Supervise(ctx context.Context, calls func(call Call) error) error {
	watchdog, watch := a.instruments.watchdog, &txn.Watch{Timeout: a.config.Timeout, Grace: stopGrace}
	return watchdog.Run(ctx, watch, func() error {
		return calls(func(subject *identity.Identity, code func() error) error {
			if subject != nil {
				if err := watchdog.Admit(subject); err != nil {
					return err
				}
			}
			return watch.Call(subject, code)
		})
	})
}

// RetryLater sends an item that has not reached the handler to quarantine as failed, to be tried again from there.
func (a *Applier) RetryLater(it *Item, cause error, attempts int) {
	it.QuarantineAsFailed(cause, attempts)
	it.quarantine.Retry = a.config.Retry
}
