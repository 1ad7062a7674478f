package consumer

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/apply"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// Postpone is a handler's "not yet", as for a payment that arrives before its order.
// When the handler returns it, wrapped or not, all that the call did in its transaction
// is undone. The message waits in the database with the later ones of its key, while
// other keys flow, and runs again after the wait. That is no failure, and uses no attempt.
//
// The wait is raised to 100 ms, or cut to 100 years. Operators see the cause, which may
// be nil. A batch handler that returns it is called with smaller and smaller parts, until
// the message to postpone is alone.
func Postpone(wait time.Duration, cause error) error { return apply.Postpone(wait, cause) }

// resumption is the state of running a partition's postponed messages again.
type resumption struct {
	// at is when one may next be due, or zero if none is stored.
	at time.Time
	// Until yieldUntil, live records go first.
	yieldUntil time.Time
	// spent is the time taken since the last commit.
	spent    time.Duration
	bisector apply.Bisector
}

// look makes the worker ask the database for the next one.
func (r *resumption) look() { r.at = time.Now() }

// share gives live records as much time as postponed messages have had, since those may
// be waiting for one of them. Neither kind gets ahead of the other by more than turn.
func (r *resumption) share(turn time.Duration) {
	lead := max(time.Until(r.yieldUntil)+r.spent, -turn) + r.spent
	r.yieldUntil, r.spent = time.Now().Add(min(lead, turn)), 0
}

// nextResumption is zero for never.
func (w *worker) nextResumption() time.Time {
	if w.suspectsLiveRecord() {
		return time.Time{}
	}
	return w.resumption.at
}

func (w *worker) resumptionIsDue() bool {
	if !hasCome(w.nextResumption()) {
		return false
	}
	liveWaits := w.takesLiveRecords() && (w.stream == nil || w.stream.Pending())
	return !liveWaits || time.Until(w.resumption.yieldUntil) <= 0
}

// resumeBatch runs the postponed messages whose wait is over. They have not
// failed, so each has the attempts of a live record, and waits out an outage as one does.
func (w *worker) resumeBatch(ctx context.Context) error {
	permit, err := w.applier.Acquire(ctx)
	if err != nil {
		return err
	}
	defer w.applier.Release(permit)
	r, began := &w.resumption, time.Now()
	due, err := w.resumable(ctx, w.batchSize(permit, &r.bisector))
	if err != nil || len(due) == 0 {
		return err
	}
	b, records := w.batchOfRows(due, &r.bisector)
	err = w.applyBatch(ctx, permit, b, records)
	if r.spent += time.Since(began); err != nil {
		return err
	}
	r.share(w.config.BatchTime)
	w.waiting.Succeeded()
	w.stall.noteBatch()
	w.recounts.soon()
	return nil
}

// resumable returns the rows to run now. If there are none, it notes when there will be.
func (w *worker) resumable(ctx context.Context, count int) (due []positionstore.Quarantined, err error) {
	err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error {
		if due, err = w.positions.Resumable(ctx, tx, w.key, count, w.rowBytes); err != nil || len(due) > 0 {
			return err
		}
		wait, found, err := w.positions.NextResumable(ctx, tx, w.key)
		if found {
			w.resumption.at = time.Now().Add(wait)
		} else if err == nil {
			w.resumption.at = time.Time{}
		}
		return err
	})
	return due, err
}
