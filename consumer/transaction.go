package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

const maxRetryDelay = time.Minute

// In place of an index, a batch's culprit may say that the handler did not fail, or that a batch handler did.
const (
	noCulprit  = -1
	anyCulprit = -2
)

// attempt runs a batch's transaction, and learns from how it ends. It may
// shorten the batch; advance then moves the position past what is left.
func (w *worker) attempt(ctx context.Context, turn turn, b *batch, advance func(*positionstore.Position)) error {
	if err := w.prepare(ctx, b); err != nil {
		return err
	}
	options := txn.Options{Profile: &w.sharing.profile, Calls: w.sharing.calls(len(b.items)), Isolation: w.config.Isolation, Timeout: w.config.Timeout}
	impatient := options.Calls == txn.Separate
	if impatient {
		options.LockTimeout = min(batchLockWait, w.config.Timeout/2)
	}
	report := w.instruments.begin(ctx, w.key, b)
	err := w.transact(ctx, options, b, advance)
	report(err)
	if impatient && pg.Code(err) == "55P03" {
		err = pg.Blame(pg.Contention, err)
	}
	if err == nil {
		b.search.passed(len(b.items))
		w.publish(b.position)
		return nil
	}
	// All open transactions fill one table of locks, so they back off together, as from a deadlock.
	outOfMemory := pg.Code(err) == "53200"
	if outOfMemory {
		w.turns.contended(turn)
	}
	switch fault := pg.FaultOf(err); {
	case errors.Is(err, txn.ErrRestart):
		return retryAfterError(0)
	case fault == pg.Contention:
		w.turns.contended(turn)
	case fault == pg.Outage:
		// The messages ahead of the one that waits need not wait with it.
		if len(b.items) > 1 && (b.culprit > 0 || b.culprit == anyCulprit || outOfMemory) {
			b.search.failed(len(b.items), b.culprit)
			return retryAfterError(0)
		}
	case len(b.items) > 1:
		b.search.failed(len(b.items), b.culprit)
		return retryAfterError(0)
	case len(b.items) == 1 && b.items[0].aside == nil:
		return w.failedAlone(b, err)
	}
	return err
}

func (w *worker) failedAlone(b *batch, err error) error {
	if !b.search.failedAlone(err, errors.Is(err, txn.ErrCutOff) || pg.Ambiguous(err), w.config.MaxAttempts) {
		return retryAfterError(0)
	}
	it := &b.items[0]
	w.logger.Debug("attempt failed", "record", place(it.record), "message_id", safetext.Escape(it.entry.Identity.MessageID),
		"attempts", b.search.attempts, "error", safetext.Error(err))
	return retryAfterError(min(min(w.config.RetryDelay, maxRetryDelay)<<min(max(b.search.attempts-1, 0), 20), maxRetryDelay))
}

// transact is the path of every message: lock the position, claim, handle, and
// commit the results, the quarantine rows and the new position together.
func (w *worker) transact(ctx context.Context, options txn.Options, b *batch, advance func(*positionstore.Position)) error {
	b.culprit = noCulprit
	var claim *inboxstore.Claim
	tx, err := txn.Begin(ctx, w.pool, options, func(first *pgx.Batch) {
		w.partitions.QueueCheck(first, &b.position)
		claim = w.receipts.QueueClaim(first, b.entries())
	})
	if err != nil {
		return err
	}
	defer tx.Close()
	if err := tx.Send(ctx, claim.QueueCompare); err != nil {
		return err
	}
	b.setConflictsAside(&w.config)
	failpoint.Reach(failpoint.AfterClaim)

	kept, err := w.handle(ctx, tx, b, claim.Batch)
	if err != nil {
		return err
	}
	failpoint.Reach(failpoint.AfterBusinessWrite)

	advance(&b.position)
	b.tally(&w.config)
	return tx.Commit(ctx, func(last *pgx.Batch) {
		if b.late {
			claim.QueueKeep(last, kept)
		}
		claim.QueueResults(last, &inboxstore.Origin{Topic: w.key.Topic, Partition: w.key.Partition})
		var resolved []int64
		for i := range b.items {
			if it := &b.items[i]; it.aside != nil {
				w.partitions.QueueSetAside(last, &b.position, it.aside)
			} else if it.row != 0 {
				resolved = append(resolved, it.row)
			}
		}
		w.partitions.QueueResolve(last, resolved)
		w.partitions.QueueSave(last, &b.position)
	})
}

// handle calls the handler for the new messages. If time runs out it cuts the
// batch short, and returns how many of the claimed entries remain.
func (w *worker) handle(ctx context.Context, tx *txn.Tx, b *batch, receipts int64) (kept int, err error) {
	handler, began := w.config.Handler, time.Now()
	messages := make([]message, 0, len(b.items))
	for i := range b.items {
		it := &b.items[i]
		if !it.isNew() {
			continue
		}
		if handler.one != nil && len(messages) > 0 && time.Since(began) > w.config.BatchTime {
			b.items, b.late, kept = b.items[:i], true, int(it.entry.Slot)-1
			break
		}
		state := it.message.state()
		state.operation = txn.Operation{Identity: it.entry.Identity.Under(w.firstName()), Batch: receipts, Slot: it.entry.Slot, Sent: it.record.Timestamp}
		messages = append(messages, it.message)
		if handler.one == nil {
			continue
		}
		err := tx.Call(state.traced(ctx), &state.operation, func(ctx context.Context, tx pgx.Tx) error { return handler.one(ctx, tx, it.message) })
		if err != nil {
			b.culprit = i
			return 0, err
		}
	}
	if handler.one != nil && len(messages) > 0 {
		b.search.paced(len(b.items), time.Since(began), w.config.BatchTime)
	} else if len(messages) > 0 {
		if err := tx.Call(ctx, nil, func(ctx context.Context, tx pgx.Tx) error { return handler.many(ctx, tx, messages) }); err != nil {
			b.culprit = anyCulprit
			return 0, err
		}
	}
	return kept, b.collectResults()
}

func (b *batch) collectResults() error {
	for i := range b.items {
		if it := &b.items[i]; it.isNew() {
			state := it.message.state()
			if len(state.result) > inboxstore.MaxResult {
				b.culprit = i
				return Permanent(fmt.Errorf("the result is %d bytes long, over the limit of %d", len(state.result), inboxstore.MaxResult))
			}
			it.entry.Refused, it.entry.Result = state.refused, state.result
		}
	}
	return nil
}
