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
	var only *identity.Identity
	if len(messages) == 1 {
		only = &messages[0].Attempt().operation.Identity
	}
	b.culprit = unknownCulprit
	return tx.CallBatch(ctx, only, func(ctx context.Context, tx pgx.Tx) error { return a.config.Handler.Many(ctx, tx, messages) })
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
