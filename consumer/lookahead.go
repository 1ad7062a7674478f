package consumer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// Lookups run ahead of the transactions. Each batch starts those of its records that have
// none yet, and applies the records up to the first whose lookup is still running. The rest
// come again in the next batch, so the lookups go on while a transaction is open.

// aheadPerSlot is how many lookups may be started and not yet used, for each that may run.
// More than one keeps the slots busy behind a slow lookup, and during a commit.
const aheadPerSlot = 4

// lookupLimits is shared by a consumer's partitions.
type lookupLimits struct {
	slots *semaphore.Weighted
	ahead int64
	// partitions counts those that have lookups, which get equal parts of ahead.
	partitions atomic.Int64
}

// newLookupLimits returns nil if no handler has a lookup.
func newLookupLimits(config *Config) *lookupLimits {
	if !slices.ContainsFunc(config.Handler.targets(), func(t *target) bool { return t.lookUp != nil }) {
		return nil
	}
	slots := int64(config.LookupConcurrency)
	return &lookupLimits{slots: semaphore.NewWeighted(slots), ahead: aheadPerSlot * slots}
}

// lookahead is one partition's lookups.
type lookahead struct {
	limits *lookupLimits
	// byPlace has nil for a record that was found to need no lookup.
	byPlace map[apply.RecordID]*lookup
	started int64
	// askedAt is when the present batch began to wait for its turn. A result's age counts
	// only until then, or a partition that always waits long would never use one.
	askedAt time.Time
	// inOutage says that a lookup met an outage, so they run one at a time until one does not.
	inOutage bool
}

func placeOf(it *apply.Item, r *kgo.Record) apply.RecordID {
	return apply.RecordID{Row: it.QuarantineID, Offset: r.Offset}
}

// room is how many more lookups the partition may start. An open breaker lets one message through, and so one lookup.
func (a *lookahead) room(breakerIsOpen bool) int {
	if a.inOutage || breakerIsOpen {
		return int(1 - a.started)
	}
	return int(max(a.limits.ahead/max(a.limits.partitions.Load(), 1), 1) - a.started)
}

func (a *lookahead) add(place apply.RecordID, l *lookup) {
	if a.byPlace == nil {
		a.byPlace = map[apply.RecordID]*lookup{}
	}
	if a.byPlace[place] = l; l == nil {
		return
	}
	if a.started++; a.started == 1 {
		a.limits.partitions.Add(1)
	}
}

func (a *lookahead) remove(place apply.RecordID) {
	l := a.byPlace[place]
	if delete(a.byPlace, place); l == nil {
		return
	}
	l.cancel()
	if a.started--; a.started == 0 {
		a.limits.partitions.Add(-1)
	}
}

// removeIf also passes nil, for the records that need no lookup.
func (a *lookahead) removeIf(unwanted func(*lookup) bool) {
	for place, l := range a.byPlace {
		if unwanted(l) {
			a.remove(place)
		}
	}
}

func (a *lookahead) clear() { a.removeIf(func(*lookup) bool { return true }) }

// lookupRunningError says that the partition's next record waits for this lookup.
// The worker waits without a permit or room for records, which other partitions may need.
type lookupRunningError struct{ done <-chan struct{} }

func (lookupRunningError) Error() string { return "a lookup is still running" }

// applyAfterLookups is [worker.readAndApply] for a consumer that has lookups.
func (w *worker) applyAfterLookups(ctx context.Context, permit apply.Permit, b *apply.Batch, records []*kgo.Record) error {
	a := &w.lookahead
	// A result that has waited this long, as through an outage, may be out of date.
	a.removeIf(func(l *lookup) bool { return l != nil && l.hasEnded() && a.askedAt.Sub(l.endedAt) > w.config.Timeout })
	// Careful mode must see a lookup end, and a large record must stay within the memory budget.
	waitsHere := b.Items[0].QuarantineID != 0 || w.isCareful() || isLarge(records[0])
	if err := w.startLookups(ctx, b, records, waitsHere); err != nil {
		return err
	}
	records = records[:min(len(records), w.batchSize(permit, b.Bisector))]
	ready, err := a.readyRecords(ctx, b, records, waitsHere, w.config.BatchTime)
	if err != nil {
		return err
	}
	b.Items = b.Items[:ready]
	if err = w.reader.readBatch(ctx, b, records[:ready]); err == nil {
		for i := range b.Items {
			it := &b.Items[i]
			if m, is := it.Message.(message); is {
				if l := a.byPlace[placeOf(it, records[i])]; l != nil && l.target == m.routing().target {
					m.routing().lookup = l
				}
			}
		}
		err = w.applier.Apply(ctx, permit, b)
	}
	a.forgetUsed(b, records, err == nil)
	return err
}

// isLarge is true of a record that is too large to copy outside the memory budget.
func isLarge(r *kgo.Record) bool {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size > 1<<20
}

// startLookups goes through the records that are new to it, in order, while there is room. The first always gets its lookup.
func (w *worker) startLookups(ctx context.Context, b *apply.Batch, records []*kgo.Record, waitsHere bool) error {
	a := &w.lookahead
	for next := 0; next < len(records); {
		probe := *b
		probe.Items = nil
		var copies []*kgo.Record
		for room := a.room(w.breaker.isOpen()); next < len(records); next++ {
			r, place := records[next], placeOf(&b.Items[next], records[next])
			l, known := a.byPlace[place]
			if known && (l == nil || sameContent(l.record, r)) {
				continue
			}
			a.remove(place) // an operator may have edited the record
			if next > 0 && (len(copies) >= room || isLarge(r)) {
				break
			}
			probe.Items, copies = append(probe.Items, b.Items[next]), append(copies, copyOf(r))
		}
		if len(copies) == 0 {
			break
		}
		if err := w.lookUpAll(ctx, &probe, copies, waitsHere); err != nil {
			if _, known := a.byPlace[placeOf(&b.Items[0], records[0])]; known {
				break // the records before the one that met an outage can apply
			}
			b.Items[0].Record = kafkaRecord{records[0]}
			return err
		}
		if len(probe.Items) < len(copies) {
			break
		}
	}
	return nil
}

// lookUpAll decodes the records into the probe, and starts a lookup for each that will need one.
func (w *worker) lookUpAll(ctx context.Context, probe *apply.Batch, records []*kgo.Record, waitsHere bool) error {
	if err := w.reader.readBatch(ctx, probe, records); err != nil {
		return err
	}
	reaching, err := w.applier.LikelyToReachHandler(ctx, probe, func(m apply.Message) bool { return m.(message).routing().target.lookUp != nil })
	if err != nil {
		return err
	}
	for i := range probe.Items {
		var l *lookup
		if it := &probe.Items[i]; reaching[it] {
			l = w.lookUp(ctx, it, records[i], waitsHere)
		}
		w.lookahead.add(placeOf(&probe.Items[i], records[i]), l)
	}
	return nil
}

func (w *worker) lookUp(ctx context.Context, it *apply.Item, r *kgo.Record, waitsHere bool) *lookup {
	m, id := it.Message.(message), it.Entry.Identity
	l := &lookup{record: r, target: m.routing().target, done: make(chan struct{})}
	ctx, l.cancel = context.WithCancel(telemetry.WithTrace(ctx, it.Record.Trace()))
	run := func() error {
		// The batch that waits for a lookup has this unit already, and careful mode has them all.
		if !waitsHere {
			if err := batchesInProcess.Acquire(ctx, 1); err != nil {
				return err
			}
			defer batchesInProcess.Release(1)
		}
		slots := w.lookahead.limits.slots
		if err := slots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer slots.Release(1)
		bounded, cancel := context.WithTimeout(ctx, w.config.Timeout)
		defer cancel()
		var result lookupResult // an abandoned call may still write to it
		err := w.applier.Supervise(ctx, func(call apply.Call) error {
			return call(&id, func() (err error) {
				result, err = l.target.lookUp(bounded, m)
				return err
			})
		})
		if err == nil {
			l.result = result
		} else if errors.Is(bounded.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("it passed its timeout of %s: %w", w.config.Timeout, err)
		}
		return err
	}
	w.spawn(func(context.Context) {
		defer close(l.done)
		l.err = run()
		l.endedAt = time.Now()
	})
	return l
}

// readyRecords counts those that the next transaction can take. One whose lookup
// failed goes alone, so that its error rolls back no other message.
//
// A batch that waits here has a permit, and its results grow old. So it waits
// for its first record's lookup, but for the others only until patience has passed.
func (a *lookahead) readyRecords(ctx context.Context, b *apply.Batch, records []*kgo.Record, waitsHere bool, patience time.Duration) (int, error) {
	until := time.Now().Add(patience)
	for i, r := range records {
		l, known := a.byPlace[placeOf(&b.Items[i], r)]
		switch {
		case l == nil || !waitsHere:
		case i == 0:
			<-l.done // it ends soon after ctx does
		default:
			select {
			case <-l.done:
			case <-time.After(time.Until(until)):
			}
		}
		switch {
		case ctx.Err() != nil:
			b.Items = nil
			return 0, ctx.Err()
		case known && l == nil:
		case known && !l.hasEnded() && i == 0:
			b.Items = nil
			return 0, lookupRunningError{l.done}
		case !known, !l.hasEnded():
			return i, nil
		case l.err != nil:
			return max(i, 1), nil
		}
	}
	return len(records), nil
}

// forgetUsed follows a transaction. After a rollback, only the results that no handler got are kept.
func (a *lookahead) forgetUsed(b *apply.Batch, records []*kgo.Record, committed bool) {
	for i := range b.Items {
		place := placeOf(&b.Items[i], records[i])
		l := a.byPlace[place]
		if l != nil && l.taken.Load() {
			a.inOutage = pg.FaultOf(l.err) == pg.Outage
		}
		if committed || l == nil || l.taken.Load() {
			a.remove(place)
		}
	}
	if a.inOutage {
		a.clear() // each of their errors would cost a wait, after the outage has ended
	}
}

func copyOf(r *kgo.Record) *kgo.Record {
	copied := *r
	if isLarge(r) {
		return &copied // its batch waits for the lookup
	}
	copied.Key, copied.Value, copied.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		copied.Headers[i].Value = bytes.Clone(h.Value)
	}
	return &copied
}

func sameContent(a, b *kgo.Record) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && bytes.Equal(a.Value, b.Value) })
}

// awaitLookup also returns when more records arrive, whose lookups can start meanwhile.
func (w *worker) awaitLookup(ctx context.Context, running lookupRunningError) {
	select {
	case <-running.done:
	case <-w.stream.Ready():
	case <-w.changed:
		w.noteChanged()
	case <-ctx.Done():
	}
}
