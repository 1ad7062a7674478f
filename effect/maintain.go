package effect

import (
	"context"
	"errors"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

const maintenanceInterval = 15 * time.Second

// maintain does the runner's periodic work until ctx ends.
func (r *Runner) maintain(ctx context.Context) {
	defer r.instruments.clearGauges()
	for {
		err := r.bounded(ctx, r.refreshGauges)
		if err == nil {
			err = r.bounded(ctx, r.markAlive)
		}
		if err == nil {
			err = r.prune(ctx)
		}
		if err != nil && ctx.Err() == nil {
			r.database.Failed(err)
		}
		if outage.Sleep(ctx, maintenanceInterval) != nil {
			return
		}
	}
}

func (r *Runner) refreshGauges(ctx context.Context) (err error) {
	var now gaugeValues
	if now.counts, err = r.store.Counts(ctx, r.pool, effectstore.OpenStates...); err != nil {
		return err
	}
	scheduled, err := r.store.Counts(ctx, r.pool, effectstore.Scheduled)
	if err != nil {
		return err
	}
	now.scheduled = scheduled[0].Count
	if now.pause, err = r.store.Paused(ctx, r.pool); err != nil {
		return err
	}
	r.instruments.setGauges(now)
	return nil
}

// markAlive stores the time. After a restore, it says from when attempts may have been lost.
func (r *Runner) markAlive(ctx context.Context) error {
	if server := r.checkedServer.Load(); server != nil {
		return errors.Join(r.store.MarkAlive(ctx, r.pool, *server), r.store.PruneRunners(ctx, r.pool))
	}
	return nil
}

// prune stops after one interval and goes on next time, so that the gauges stay fresh.
func (r *Runner) prune(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	started := time.Now()
	_, err := r.store.Prune(ctx, r.pool, func(int64) {
		if time.Since(started) > maintenanceInterval {
			cancel()
		}
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}
