package consumer

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
)

const (
	pruneEvery = time.Minute
	// Pruning in the background sleeps for twice as long as it works, leaving most of the database to live traffic.
	pruneSleepRatio = 2
)

// pruning removes expired receipts: all of them now and then, and at once as many as the workers write.
type pruning struct {
	consumer *Consumer
	receipts *inboxstore.Store
	pruner   *inboxstore.Pruner
	// allowed says that Config.Retention is stored. The one stored before may be shorter.
	allowed atomic.Bool
}

func (c *Consumer) newPruning(receipts *inboxstore.Store) *pruning {
	return &pruning{consumer: c, receipts: receipts, pruner: receipts.NewPruner(c.pool)}
}

func (p *pruning) run(ctx context.Context) {
	c, every := p.consumer, pruneEvery
	if retention := c.config.Retention; retention > 0 {
		if c.databaseOutage.Waiter().Until(ctx, func() error { return p.receipts.SetRetention(ctx, c.pool, retention) }) != nil {
			return
		}
		every = min(every, max(retention, time.Second))
	}
	p.allowed.Store(true)
	defer p.allowed.Store(false)
	for ctx.Err() == nil {
		removed, err := p.pruner.Prune(ctx, pruneSleepRatio, nil)
		p.report(ctx, removed, err)
		_ = outage.Sleep(ctx, every)
	}
}

// keepUp follows a batch, while its worker still has the permit and so a connection to use.
func (p *pruning) keepUp(ctx context.Context, written int) {
	if p.allowed.Load() {
		removed, err := p.pruner.KeepUp(ctx, written)
		p.report(ctx, removed, err)
	}
}

func (p *pruning) report(ctx context.Context, removed int64, err error) {
	c := p.consumer
	c.instruments.pruned.Add(ctx, removed, c.instruments.consumer) // even zero, which starts the series
	if err != nil && ctx.Err() == nil {
		c.databaseOutage.Failed(fmt.Errorf("prune receipts: %w", err))
	}
}
