package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// batch is the records of one transaction, live or replayed.
type batch struct {
	items []item
	// position is a copy, to be changed and saved with the batch.
	position positionstore.Position
	search   *search
	// culprit is the item that the handler failed on, or -1.
	culprit int
	// late is set if the batch was cut short for taking too long.
	late bool
}

var errHeld = errors.New("an earlier message of its key is in quarantine")

// prepare settles all that can be settled before the transaction. What it reads
// is still true under the lock, or else the position will have changed.
func (w *worker) prepare(ctx context.Context, b *batch) error {
	for i := range b.items {
		if err := w.read(&b.items[i]); err != nil && i == 0 {
			return err
		} else if err != nil {
			b.items = b.items[:i] // the records ahead of the one that waits need not wait with it
			break
		}
	}
	if err := w.findUnopenedRepeats(ctx, b); err != nil {
		return err
	}
	holding := map[positionstore.KeyHash]bool{}
	// A replay's rows come in an order that already respects the stored holds.
	if b.position.Held > 0 && !b.isReplay() && !w.config.DisableHolding {
		var err error
		if holding, err = w.heldKeys(ctx, b); err != nil {
			return err
		}
	}
	if len(b.items) > 0 && b.search.verdict != nil && b.items[0].aside == nil {
		head := &b.items[0]
		head.setAside(positionstore.Failed, b.search.verdict)
		head.aside.Attempts = b.search.attempts
	}
	if !w.config.DisableHolding {
		b.hold(holding, w.config.HoldFailedOnly)
	}
	if !b.isReplay() {
		b.endAtFailureLimit(int64(w.config.MaxFailures))
	}
	return nil
}

func (b *batch) isReplay() bool { return len(b.items) > 0 && b.items[0].row != 0 }

func (w *worker) heldKeys(ctx context.Context, b *batch) (holding map[positionstore.KeyHash]bool, err error) {
	keys := map[positionstore.KeyHash]bool{}
	for i := range b.items {
		if key := b.items[i].record.Key; key != nil {
			keys[positionstore.HashKey(key)] = true
		}
	}
	err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		holding, err = w.partitions.HeldKeys(ctx, tx, w.key, keys)
		return err
	})
	return holding, err
}

// hold sets aside the records of the held keys, and of the keys that come to be held within the batch.
func (b *batch) hold(keys map[positionstore.KeyHash]bool, failedOnly bool) {
	for i := range b.items {
		switch it := &b.items[i]; {
		case it.record.Key == nil:
		case it.aside == nil:
			if len(keys) > 0 && keys[positionstore.HashKey(it.record.Key)] {
				it.setAside(positionstore.Held, errHeld)
			}
		case it.aside.Reason == positionstore.Failed, it.isUnusable() && !failedOnly && !isTombstone(it.record):
			it.aside.Holds, keys[positionstore.HashKey(it.record.Key)] = true, true
		}
	}
}

// endAtFailureLimit drops what follows the record that will pause the partition.
func (b *batch) endAtFailureLimit(limit int64) {
	run := b.position.Failures
	for i := range b.items {
		if run = b.items[i].extend(run); run >= limit {
			b.items = b.items[:i+1]
			return
		}
	}
}

// extend returns the length of a run of failures after this item.
func (it *item) extend(run int64) int64 {
	switch it.outcome() {
	case quarantined:
		// Tombstones come in runs on a healthy topic, so they are no sign of a bad deploy.
		if it.isUnusable() && isTombstone(it.record) {
			return run
		}
		return run + 1
	case held, conflict:
		return run
	}
	return 0
}

// tally brings the position's counts, and the pauses that follow from them, up to date.
func (b *batch) tally(config *Config) {
	p := &b.position
	for i := range b.items {
		it := &b.items[i]
		if it.aside != nil && it.aside.Holds {
			p.Held++
		}
		// A replay that fails again is no new failure, but one that works shows that the fault is mended.
		if run := it.extend(p.Failures); run == 0 || !b.isReplay() {
			p.Failures = run
		}
	}
	if !b.isReplay() {
		setOwnPause(p, config)
	}
}

func setOwnPause(p *positionstore.Position, config *Config) {
	switch {
	case p.Pause.LosesRecords():
	case p.Failures >= int64(config.MaxFailures):
		p.Pause, p.PauseDetail = positionstore.Failures, fmt.Sprintf("%d records in a row have failed", p.Failures)
	case p.Held >= int64(config.MaxHeld):
		p.Pause, p.PauseDetail = positionstore.TooManyHeld, fmt.Sprintf("%d records are holding their keys or held", p.Held)
	default:
		p.Pause = ""
	}
}
