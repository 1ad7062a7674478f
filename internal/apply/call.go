package apply

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// stopGrace is how long a rebalance or a shutdown waits for the handler to return, or for a commit's reply.
	stopGrace = time.Second
	// abandonedPerMessage is how many of one message's calls may be stuck before its attempts fail without a call.
	abandonedPerMessage = 1
)

// callBatchHandler passes all the messages in one call.
func (a *Applier) callBatchHandler(ctx context.Context, tx *txn.Tx, b *Batch, messages []Message) error {
	operations := make([]*txn.Operation, len(messages))
	for i, message := range messages {
		operations[i] = &message.Attempt().operation
	}
	b.culprit = unknownCulprit
	return tx.CallBatch(ctx, operations, func(ctx context.Context, tx pgx.Tx) error { return a.config.Handler.Many(ctx, tx, messages) })
}

// paceBatchHandler has the messages of an abandoned batch tried one at a time. Halving
// the batch would cost a whole timeout, and another abandoned call, at each step.
func (a *Applier) paceBatchHandler(b *Batch, err error) {
	switch {
	case a.config.Handler.One != nil:
	case b.culprit == unknownCulprit && errors.Is(err, txn.ErrAbandoned):
		b.Bisector.pacedBatch = 1
	case err == nil && b.Bisector.suspects <= 1:
		b.Bisector.pacedBatch = 0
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
