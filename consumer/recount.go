package consumer

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// recountEvery corrects what a worker cannot see, such as rows deleted by hand. An empty quarantine is not counted again.
	recountEvery = time.Minute
	// The rest between counts is this many times as long as a count, so a large quarantine is counted less often.
	recountRestRatio = 20
)

// recounts says when a worker next counts its partition's quarantine.
type recounts struct{ at, restUntil time.Time }

// soon is for a change that the worker's own sums do not follow.
func (r *recounts) soon() {
	if !r.restUntil.IsZero() { // else the first count is still to come
		r.by(r.restUntil)
	}
}

func (r *recounts) eventually() { r.by(r.restUntil.Add(recountEvery)) }

func (r *recounts) by(latest time.Time) {
	if r.at.IsZero() || latest.Before(r.at) {
		r.at = latest
	}
}

// recount reads what the partition has in quarantine, which may end a pause.
func (w *worker) recount(ctx context.Context) error {
	began := time.Now()
	var usage positionstore.Usage
	for more := true; more; {
		err := txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
			more, err = w.positions.CountMore(ctx, tx, w.key, &usage)
			return err
		})
		if err != nil {
			return err
		}
	}
	if p := *w.position.Load(); p.Pause == positionstore.QuarantineFull {
		if w.applier.PauseAtLimits(&p, &usage); p.Pause != positionstore.QuarantineFull {
			if err := w.savePosition(ctx, &p, nil); err != nil {
				return err
			}
			w.setPosition(p)
		}
	}
	if w.usage.Swap(&usage) == nil {
		w.startRedecoding(usage.LastUnreadable())
	}
	if usage.Retrying > 0 {
		w.retries.look()
	}
	if usage.Of(positionstore.Postponed) > 0 {
		w.resumption.look()
	}
	w.recounts = recounts{restUntil: time.Now().Add(recountRestRatio * time.Since(began))}
	if usage.Records > 0 {
		w.recounts.eventually()
	}
	return nil
}
