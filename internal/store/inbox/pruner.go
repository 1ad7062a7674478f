package inboxstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/txn"
)

// maxOwed is how far pruning may fall behind before every writer waits for it.
const maxOwed = 10 * pruneStep

// Pruner removes a consumer's expired receipts in short transactions, one at a time. It keeps
// a receipt that a quarantined or held record names. It is safe for concurrent use.
type Pruner struct {
	store *Store
	pool  *pgxpool.Pool
	// owed is how many more receipts were written than removed, since none was last found expired.
	owed atomic.Int64

	turn   *semaphore.Weighted
	cursor expiredBatch
}

// NewPruner does no I/O.
func (s *Store) NewPruner(pool *pgxpool.Pool) *Pruner {
	return &Pruner{store: s, pool: pool, turn: semaphore.NewWeighted(1), cursor: firstCursor}
}

// Its Size makes the first step lock few batches, leaving some for other pruners.
var firstCursor = expiredBatch{Size: pruneStep}

// Prune removes all that have expired, and calls progress, if given, with the count so far.
// After each transaction it sleeps for sleepRatio times as long as that took.
func (p *Pruner) Prune(ctx context.Context, sleepRatio float64, progress func(removed int64)) (removed int64, err error) {
	for first := true; ; first = false {
		if err := p.turn.Acquire(ctx, 1); err != nil {
			return removed, err
		}
		if first {
			p.cursor = firstCursor // batches that were passed over may be free to go now
		}
		started := time.Now()
		count, more, err := p.step(ctx)
		p.turn.Release(1)
		if removed += count; err != nil || !more {
			return removed, err
		}
		if progress != nil {
			progress(removed)
		}
		if err := outage.Sleep(ctx, time.Duration(sleepRatio*float64(time.Since(started)))); err != nil {
			return removed, err
		}
	}
}

// KeepUp follows a transaction that wrote receipts, and removes as many expired ones unless
// [Pruner.Prune] has. Since the writers do the work, no rate of writing can outrun it.
func (p *Pruner) KeepUp(ctx context.Context, written int) (removed int64, err error) {
	switch owed := p.owed.Add(int64(written)); {
	case owed < pruneStep, owed < maxOwed && !p.turn.TryAcquire(1):
		return 0, nil
	case owed >= maxOwed:
		if err := p.turn.Acquire(ctx, 1); err != nil {
			return 0, err
		}
	}
	defer p.turn.Release(1)
	// Other writers add to the debt meanwhile, so this turn pays only what was owed at its start.
	for owed, more := p.owed.Load(), true; more && owed-removed >= pruneStep && err == nil; {
		var count int64
		count, more, err = p.step(ctx)
		removed += count
	}
	return removed, err
}

// step needs the turn. It forgets the debt after an error, so that pruning which cannot work does not slow the writers.
func (p *Pruner) step(ctx context.Context) (removed int64, more bool, err error) {
	var last expiredBatch
	err = txn.RunInternal(ctx, p.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		last, removed, err = p.store.pruneAfter(ctx, tx, p.cursor)
		return err
	})
	if err != nil || last.ID == 0 {
		p.owed.Store(0)
		return 0, false, err
	}
	if p.cursor = last; p.owed.Add(-removed) < 0 {
		p.owed.Store(0)
	}
	return removed, true, nil
}
