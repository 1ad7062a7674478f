package effect

import (
	"context"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

const upkeepInterval = 15 * time.Second

// survey is what the gauges report.
type survey struct {
	counts []effectstore.Count
	pause  *effectstore.Pause
}

// keepHouse refreshes the gauges, marks the database as current, and prunes.
func (r *Runner) keepHouse(ctx context.Context) {
	defer r.metrics.survey.Store(nil)
	for {
		err := r.exchange(ctx, r.takeStock)
		if err == nil {
			// A long prune is resumed next time, so that the gauges stay fresh.
			pruning, cancel := context.WithCancel(ctx)
			started := time.Now()
			_, err = r.store.Prune(pruning, r.pool, func(int64) {
				if time.Since(started) > upkeepInterval {
					cancel()
				}
			})
			if pruning.Err() != nil {
				err = nil
			}
			cancel()
		}
		if err != nil && ctx.Err() == nil {
			r.database.Failed(err)
		}
		if outage.Sleep(ctx, upkeepInterval) != nil {
			return
		}
	}
}

func (r *Runner) takeStock(ctx context.Context) (err error) {
	var now survey
	if now.counts, err = r.store.Counts(ctx, r.pool, effectstore.OpenStates...); err != nil {
		return err
	}
	if now.pause, err = r.store.Paused(ctx, r.pool); err != nil {
		return err
	}
	before := r.metrics.survey.Swap(&now)
	switch wasPaused := before != nil && before.pause != nil; {
	case now.pause != nil && !wasPaused:
		r.logger.Warn("effects are paused; see "+r.schema.Command("effect resume"), "reason", safetext.Escape(now.pause.Reason))
	case now.pause == nil && wasPaused:
		r.logger.Info("effects are running again")
	}
	if server := r.checked.Load(); server != nil {
		return r.store.MarkAlive(ctx, r.pool, *server)
	}
	return nil
}
