package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// A retry that fails is followed by a rest this many times as long, up to two
// RetryIntervals. That leaves most of the partition's time to live records.
const retryRestRatio = 3

// retries is the state of a partition's automatic retries of failed messages.
type retries struct {
	// at is when a stored retry may next be due, or zero if none is stored.
	at, restUntil time.Time
	// spent is the time that the failure in hand has taken.
	spent time.Duration
	// successes sizes the next batch. After a failure the next row is likely to fail too, so it runs alone.
	successes int
	bisector  apply.Bisector
}

// look makes the worker ask the database for the next retry.
func (r *retries) look() { r.at = time.Now() }

// nextRetry is zero while the breaker is open, apart from its probes.
func (w *worker) nextRetry() time.Time {
	r := &w.retries
	switch {
	case r.at.IsZero(), w.breaker.isOpen(), w.suspectsLiveRecord():
		return time.Time{}
	case r.at.Before(r.restUntil):
		return r.restUntil
	}
	return r.at
}

func (w *worker) retryIsDue() bool { return w.breaker.probesRetry || hasCome(w.nextRetry()) }

// retryBatch gives one attempt to the failed messages whose time has come.
func (w *worker) retryBatch(ctx context.Context) error {
	permit, err := w.applier.Acquire(ctx)
	if err != nil {
		return err
	}
	defer w.applier.Release(permit)
	r, began := &w.retries, time.Now()
	due, err := w.dueRetries(ctx, min(r.successes+1, w.batchSize(permit, &r.bisector)))
	if err != nil {
		return err
	}
	if len(due) == 0 {
		w.probeLiveInstead()
		return nil
	}
	b, records := w.batchOfRows(due, &r.bisector)
	b.Automatic = true
	err = w.applyBatch(ctx, permit, b, records)
	r.spent += time.Since(began)

	if _, goesOn := errors.AsType[apply.RetryAfterError](err); goesOn || errors.Is(err, positionstore.ErrChanged) {
		r.successes = 0
		return err
	}
	switch {
	case err == nil && !b.HasFailure():
		r.successes += len(b.Items)
		r.look()
	case err == nil:
		r.successes, r.restUntil = 0, time.Now().Add(min(retryRestRatio*r.spent, 2*w.config.RetryInterval))
	default:
		// Live records go on, and will report the outage if it is theirs too.
		r.successes, r.restUntil, w.stale = 0, time.Now().Add(w.config.RetryInterval), true
		if pg.FaultOf(err) == pg.Contention {
			r.restUntil = time.Now().Add(w.config.RetryDelay)
		}
	}
	r.spent, w.breaker.probesRetry = 0, false
	w.recounts.soon()
	return nil
}

// dueRetries returns the rows to try now. If there are none, it notes when there will be.
func (w *worker) dueRetries(ctx context.Context, count int) (due []positionstore.Quarantined, err error) {
	if w.breaker.probesRetry {
		count = 1
	}
	err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error {
		if due, err = w.positions.Retries(ctx, tx, w.key, count, w.rowBytes, w.breaker.probesRetry); err != nil || len(due) > 0 {
			return err
		}
		wait, found, err := w.positions.NextRetry(ctx, tx, w.key)
		if found {
			w.retries.at = time.Now().Add(wait)
		} else if err == nil {
			w.retries.at = time.Time{}
		}
		return err
	})
	return due, err
}
