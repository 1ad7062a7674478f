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

// Careful mode finds a message that kills the process. After one death the next
// batch is cut into short ones, so that a second leaves the position close to its
// cause. After that second, each message of a short batch runs alone in the
// process, and is named in the database before it is decoded.

const (
	// carefulAfter is how many deaths start careful mode.
	carefulAfter = 2
	shortBatch   = 32
	// deathsToQuarantine is how often the process must die while a message runs alone.
	deathsToQuarantine = 3
	// maxControlWait bounds the time for which the process does nothing, before a suspect's last run.
	maxControlWait = 15 * time.Second
)

// batchesInProcess is shared by all consumers, since any of their messages can
// kill the process. A batch takes one unit, and careful mode takes them all.
var batchesInProcess = semaphore.NewWeighted(math.MaxInt32)

func (w *worker) isCareful() bool { return w.deaths.Count >= carefulAfter }

func (w *worker) batchSize(permit apply.Permit, bisector *apply.Bisector) int {
	switch size := w.applier.NextBatchSize(permit, bisector); {
	case w.isCareful():
		return 1
	case w.deaths.Count > 0:
		return min(size, shortBatch)
	default:
		return size
	}
}

// setDeaths also says how many live records must pass before the worker relaxes.
func (w *worker) setDeaths(d positionstore.Deaths) {
	if w.deaths, w.relaxAfter = d, w.config.BatchSize; w.isCareful() {
		w.relaxAfter = shortBatch
	}
}

// relax follows a live batch. It goes from careful mode to short batches, and from those to
// full ones. It waits while unreadable rows are still to be decoded again, since one of those may be what kills.
func (w *worker) relax(ctx context.Context, passed int) {
	if w.relaxAfter -= passed; w.deaths.Count == 0 || w.relaxAfter > 0 || w.redecoding.last != 0 {
		return
	}
	w.setDeaths(positionstore.Deaths{Count: min(w.deaths.Count, carefulAfter) - 1})
	_ = w.saveActivity(ctx, positionstore.NoActivity) // if it is lost, the next owner is more careful than it need be
}

// suspectsLiveRecord says that nothing else may run first, since it would take the suspect's place.
func (w *worker) suspectsLiveRecord() bool {
	d := &w.deaths
	return d.OfSuspect > 0 && d.Row == 0 && d.Offset >= w.position.Load().NextOffset
}

// runBatches runs one batch. In careful mode it has the process to itself, and
// makes the wait for that worthwhile by going on for BatchTime while more are due.
func (w *worker) runBatches(ctx context.Context, batch func(context.Context) error, more func() bool) error {
	w.lookahead.askedAt = time.Now()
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

// relaxIfIdle is called with no work at hand. If no record waits either, the deaths were not this partition's doing.
func (w *worker) relaxIfIdle(ctx context.Context) error {
	if w.breaker.isOpen() || hasCome(w.retries.at) || hasCome(w.resumption.at) {
		return nil
	}
	end, err := w.cluster.offsetAt(ctx, w.stream.Partition(), latest)
	if err != nil || w.position.Load().NextOffset < end {
		return nil // the stream reports on a partition that cannot be read
	}
	w.setDeaths(positionstore.Deaths{})
	return w.saveActivity(ctx, positionstore.NoActivity)
}

// applyCarefully applies the batch's one record, or quarantines it if it has killed the process often enough.
func (w *worker) applyCarefully(ctx context.Context, permit apply.Permit, b *apply.Batch, records []*kgo.Record) error {
	d, it := &w.deaths, &b.Items[0]
	it.Record = kafkaRecord{records[0]}
	suspect := positionstore.Suspect{Offset: records[0].Offset, Row: it.QuarantineID}
	if suspect != d.Suspect {
		d.Suspect, d.OfSuspect = suspect, 0
	}
	if err := w.announce(ctx); err != nil {
		return err
	}

	var err error
	if d.OfSuspect >= deathsToQuarantine {
		w.quarantineKiller(ctx, b, records[0])
		err = w.applier.Apply(ctx, permit, b)
	} else {
		err = w.readAndApply(ctx, permit, b, records)
	}
	w.suspectMetOutage = pg.FaultOf(err) == pg.Outage && ctx.Err() == nil && !errors.Is(err, positionstore.ErrChanged) && d.OfSuspect < deathsToQuarantine
	// A message that waits out an outage is running at most kills. It has just shown that it can return.
	if err == nil || w.suspectMetOutage {
		d.OfSuspect = 0
	}
	// The process has lived, so a later death is not this message's. If this is not
	// stored, the database is down, and the next try or the release stores it.
	_ = w.saveActivity(ctx, positionstore.NoActivity)
	return err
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
func (w *worker) quarantineKiller(ctx context.Context, b *apply.Batch, r *kgo.Record) {
	it := &b.Items[0]
	if w.deaths.OfSuspect == deathsToQuarantine {
		contexts := &recordContexts{timeout: w.config.Timeout}
		defer contexts.close()
		r.Context = contexts.next(ctx, b.TopicIDOf(it))
		_ = txn.Protect(func() error {
			chosen, _ := w.config.Handler.choose(r)
			_, err := w.reader.identify(r, it, chosen.isTombstone)
			return err
		})
	}
	it.QuarantineAsFailed(fmt.Errorf("it kills the process, which died %d times while this message ran alone; "+
		"look for a lack of memory, a fatal error or a call of os.Exit", w.deaths.OfSuspect), w.deaths.OfSuspect)
}
