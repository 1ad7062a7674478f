package inbox

import (
	"context"
	"fmt"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const (
	pruneEvery = time.Minute
	// Pruning is idle this many times as long as it works, to leave room for requests.
	pruneIdleFactor = 3
)

// Run records [Config.Retention] and removes expired receipts every minute, in
// short transactions. Any number of processes may run it, beside consumers of
// the same name. It waits out outages and returns nil when ctx ends; it fails
// only at the start, on a database that is not ready for oncepost.
func (b *Inbox) Run(ctx context.Context) error {
	if b.pool == nil {
		return errNoPool
	}
	if err := installstore.AwaitReady(ctx, b.pool, b.schema, b.config.Logger); err != nil && ctx.Err() == nil {
		return fmt.Errorf("inbox: %w", err)
	}
	defer installstore.WatchLostSessions(ctx, b.pool, b.schema, b.config.Logger)()
	store := inboxstore.NewStore(b.schema, b.config.Consumer)
	waiting := outage.NewLog(b.config.Logger, "PostgreSQL").Waiter()
	// Nothing is pruned until Retention is stored, since the one stored before may be shorter.
	recorded := b.config.Retention == 0
	for ctx.Err() == nil {
		var err error
		if !recorded {
			err = store.SetRetention(ctx, b.pool, b.config.Retention)
			recorded = err == nil
		}
		if recorded {
			var removed int64
			removed, err = store.NewPruner(b.pool).Prune(ctx, pruneIdleFactor, nil)
			b.instruments.pruned.Add(ctx, removed, b.instruments.consumer)
		}
		// Both waits fail only when ctx ends.
		if err != nil {
			_ = waiting.Wait(ctx, err)
			continue
		}
		waiting.Succeeded()
		_ = outage.Sleep(ctx, pruneEvery)
	}
	return nil
}

// recordRetentionOnce stores Retention for a service that never calls Run. Otherwise a
// consumer or an operator that prunes its receipts could remove them too early.
func (b *Inbox) recordRetentionOnce(ctx context.Context) {
	if b.config.Retention == 0 || b.retentionRecorded.Load() || b.retentionRecorded.Swap(true) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, b.config.Wait)
	defer cancel()
	if err := inboxstore.NewStore(b.schema, b.config.Consumer).SetRetention(ctx, b.pool, b.config.Retention); err != nil {
		b.config.Logger.Warn("the inbox's Retention is not recorded, so pruners do not follow it", "error", safetext.Error(err))
		b.retentionRecorded.Store(pg.Code(err) == "42501") // try again at the next request, unless a grant is missing
	}
}
