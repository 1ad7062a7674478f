package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// Careful mode finds a message that kills the process. It starts when two owners
// have died at one offset, and lasts for the batch that they were on. Each message
// runs alone in the process, and is named in the database before it is decoded.

const (
	// deathsToQuarantine is how often the process must die while a message runs alone.
	deathsToQuarantine = 3
	// maxControlWait bounds the time for which the process does nothing, before a suspect's last run.
	maxControlWait = 15 * time.Second
)

// batchesInProcess is shared by all consumers, since any of their messages can
// kill the process. A batch takes one unit, and careful mode takes them all.
var batchesInProcess = semaphore.NewWeighted(math.MaxInt32)

func (w *worker) isCareful() bool { return w.deaths.Count >= positionstore.CarefulAfter }

// suspectsLiveRecord says that nothing else may run first, since it would take the suspect's place.
func (w *worker) suspectsLiveRecord() bool {
	d := &w.deaths
	return d.OfSuspect > 0 && d.Row == 0 && d.Offset >= w.position.Load().NextOffset
}

// runBatches runs one batch. In careful mode it has the process to itself, and
// makes the wait for that worthwhile by going on for BatchTime while more are due.
func (w *worker) runBatches(ctx context.Context, batch func(context.Context) error, more func() bool) error {
	var units int64 = 1
	alone := w.isCareful() && !w.suspectMetOutage
	if alone {
		units = math.MaxInt32
	}
	if err := batchesInProcess.Acquire(ctx, units); err != nil {
		return err
	}
	defer batchesInProcess.Release(units)
	for began := time.Now(); ; {
		if err := w.withRoom(ctx, batch); err != nil || !alone || !w.isCareful() || w.stale || time.Since(began) > w.config.BatchTime || !more() {
			return err
		}
	}
}

// endCarefulIfIdle is called with no work at hand. If no record waits either, the deaths were not this partition's doing.
func (w *worker) endCarefulIfIdle(ctx context.Context) error {
	if w.breaker.isOpen() || hasCome(w.retries.at) {
		return nil
	}
	end, err := w.cluster.offsetAt(ctx, w.stream.Partition(), latest)
	if err != nil || w.position.Load().NextOffset < end {
		return nil // the stream reports on a partition that cannot be read
	}
	w.deaths = positionstore.Deaths{}
	return w.saveActivity(ctx, positionstore.NoActivity)
}

// applyCarefully applies the first record alone, or quarantines it if it has killed the process often enough.
func (w *worker) applyCarefully(ctx context.Context, permit apply.Permit, b *apply.Batch, records []*kgo.Record) error {
	d, it := &w.deaths, &b.Items[0]
	b.Items, it.Record = b.Items[:1], kafkaRecord{records[0]}
	if it.QuarantineID == 0 && d.CarefulUntil == 0 {
		d.CarefulUntil = records[len(records)-1].Offset + 1
	}
	suspect := positionstore.Suspect{Offset: records[0].Offset, Row: it.QuarantineID}
	if suspect != d.Suspect {
		d.Suspect, d.OfSuspect = suspect, 0
	}
	if err := w.announce(ctx); err != nil {
		return err
	}

	var err error
	if d.OfSuspect >= deathsToQuarantine {
		w.quarantineKiller(records[0], it)
	} else {
		err = w.reader.readBatch(ctx, b, records[:1])
	}
	if err == nil {
		err = w.applier.Apply(ctx, permit, b)
	}
	w.suspectMetOutage = pg.FaultOf(err) == pg.Outage && ctx.Err() == nil && !errors.Is(err, positionstore.ErrChanged) && d.OfSuspect < deathsToQuarantine
	switch {
	case err == nil:
		d.OfSuspect = 0
		// A replay comes before the batch that the owners died on, and must not use up its careful runs.
		if it.QuarantineID == 0 || b.Automatic {
			w.countCarefulRun(b.Position.NextOffset)
		}
	case w.suspectMetOutage:
		// A message that waits out an outage is running at most kills. It has just shown that it can return.
		d.OfSuspect = 0
	}
	// The process has lived, so a later death is not this message's. If this is not
	// stored, the database is down, and the next try or the release stores it.
	_ = w.saveActivity(ctx, positionstore.NoActivity)
	return err
}

// countCarefulRun ends careful mode after the batch that the owners died on, unless
// unreadable rows are still to be decoded again: one of those may be what kills.
func (w *worker) countCarefulRun(next int64) {
	w.carefulLeft--
	until := w.deaths.CarefulUntil
	if w.redecoding.last == 0 && (w.carefulLeft <= 0 || until != 0 && next >= until) {
		w.deaths = positionstore.Deaths{}
	}
}

// announce stores that the suspect is about to run.
func (w *worker) announce(ctx context.Context) error {
	// Kills from outside that keep coming while a slow message runs also come while
	// nothing does. So the process must live through a wait before the last death can count.
	if w.deaths.OfSuspect == deathsToQuarantine-1 && !w.outlivedWait {
		wait := min(w.config.Timeout, maxControlWait)
		w.logger.Warn("the process has died twice on one message; all partitions wait, to rule out another cause",
			"record", fmt.Sprintf("%s@%d", w.key, w.deaths.Offset), "wait", wait)
		if err := w.saveActivity(ctx, positionstore.Waiting); err != nil {
			return err
		}
		if err := outage.Sleep(ctx, wait); err != nil {
			return err
		}
		w.outlivedWait = true
	}
	if w.suspectMetOutage || txn.AnyAbandoned() {
		return nil // the suspect is not alone
	}
	return w.saveActivity(ctx, positionstore.Running)
}

func (w *worker) saveActivity(ctx context.Context, activity positionstore.Activity) error {
	return pg.Bounded(ctx, w.pool, pg.Timeout, func(ctx context.Context) error {
		return w.positions.SaveActivity(ctx, w.pool, w.key, w.owner, w.deaths, activity)
	})
}

// quarantineKiller does not decode the record, since the decoder may be what dies.
// It looks for the ID only once, since a user's Field may be too.
func (w *worker) quarantineKiller(r *kgo.Record, it *apply.Item) {
	if w.deaths.OfSuspect == deathsToQuarantine {
		_ = txn.Protect(func() error {
			_, err := w.reader.identify(r, it)
			return err
		})
	}
	it.QuarantineAsFailed(fmt.Errorf("it kills the process, which died %d times while this message ran alone; "+
		"look for a lack of memory, a fatal error or a call of os.Exit", w.deaths.OfSuspect), w.deaths.OfSuspect)
}
