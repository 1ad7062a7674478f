package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/failpoint"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// readPosition reads the stored position, creating it if need be, and checks it
// for a restore. It waits for any transaction that still has the row locked, so
// what it reads shows whether a commit of unknown outcome took effect.
func (w *worker) readPosition(ctx context.Context) error {
	select {
	case <-w.changed: // this read covers it
	default:
	}
	if err := w.location.CheckLocation(ctx); err != nil {
		return err
	}
	known := w.position.Load()
	first, reached, err := w.startingPoint(ctx, known)
	if err != nil {
		return err
	}
	var p positionstore.Position
	var originals *apply.Originals
	err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		// A rename moves the position away. Registering again finds that out, before a new one is created.
		if _, err := w.registration.names.Register(ctx, tx, w.registration.member(w.registration.firstName())); err != nil {
			return err
		}
		if err := w.positions.Create(ctx, tx, first); err != nil {
			return err
		}
		if p, err = w.positions.Lock(ctx, tx, w.key); err != nil {
			return err
		}
		if originals, err = w.applier.ReadOriginals(ctx, tx); err != nil {
			return err
		}
		if known == nil {
			w.takeOver(&p, reached)
		}
		if reached.showsRestore(&p) {
			if err := w.restores.record(ctx, tx, &p, reached); err != nil {
				return err
			}
		}
		return w.positions.Save(ctx, tx, &p)
	})
	if namestore.Refused(err) {
		w.endSession(err)
		w.stop()
	}
	if err != nil {
		return err
	}
	if reached.isAheadOf(&p) && reached.next > p.NextOffset && p.Pause != positionstore.TopicRecreated {
		if err := w.checkRewind(ctx, &p, reached); err != nil {
			return err
		}
	}
	if known == nil || known.NextOffset != p.NextOffset || known.Revision != p.Revision {
		w.closeStream()
		w.liveBisector, w.postponements = apply.Bisector{}, apply.Postponements{}
	}
	w.stale = false
	w.setOriginals(originals)
	w.setPosition(p)
	return nil
}

// startingPoint returns the position to store if there is none, and how far the
// partition is known to have got.
func (w *worker) startingPoint(ctx context.Context, known *positionstore.Position) (first positionstore.Position, reached checkpoint, err error) {
	if known != nil && known.Pause != positionstore.Compacted {
		return *known, checkpointOf(known), nil
	}
	where, err := w.cluster.locate(ctx, w.key)
	if err != nil && !errors.Is(err, errNoLeader) {
		return first, reached, err
	}
	reached, found, err := w.checkpoints.readOne(ctx, w.key)
	if err != nil {
		return first, reached, err
	}
	first = positionstore.Position{Key: w.key, TopicID: where.TopicID, Group: w.config.Group}
	switch {
	case reached.ours:
		first.StartOffset = reached.start
	case found:
		first.StartOffset = reached.next
	default:
		// If Config.Start applied to this partition, registering has already stored its position.
		Start{}.apply(ctx, w.cluster, where, &first)
	}
	return first, reached, nil
}

// takeOver is for a worker's first read of the position. Some pauses depend on
// settings, and the last owner's may have differed, so those are checked again.
func (w *worker) takeOver(p *positionstore.Position, reached checkpoint) {
	p.Group = w.config.Group
	switch p.Pause {
	case positionstore.Unreadable, positionstore.Truncated:
		p.Pause = ""
	case positionstore.Failures, positionstore.TooManyHeld:
		p.ReplayDue = true // a replay ends by checking the limits
	}
	if failpoint.Sabotaged(failpoint.NoPositions) {
		p.NextOffset, p.LeaderEpoch = max(reached.next, p.StartOffset), -1
	}
}

// checkRewind is for a position that is behind its checkpoint. It pauses the
// partition if the topic is compacted, since the records to read again may be gone.
func (w *worker) checkRewind(ctx context.Context, p *positionstore.Position, reached checkpoint) error {
	if !reached.ours {
		w.logger.Warn("Kafka's committed offset is ahead of the stored position, which decides; to move that, run: "+w.schema.Command("consumer seek"),
			"partition", w.key.String(), "committed", reached.next, "position", p.NextOffset)
	}
	compacted, err := w.cluster.isCompacted(ctx, w.key.Topic)
	if err != nil || !compacted {
		return err
	}
	// Accepting the gap raises the revision by one. Starting from the checkpoint's
	// puts it above that, so the same rewind is not detected again.
	p.Pause, p.ResumeOffset, p.Revision = positionstore.Compacted, p.NextOffset, max(p.Revision, reached.revision)
	p.PauseDetail = fmt.Sprintf("offsets %d to %d must be read again, and compaction may have removed some", p.NextOffset, reached.next-1)
	return w.savePosition(ctx, p, nil)
}

// savePosition stores a change to the position outside a batch. If given,
// prepare runs first, under the position's lock.
func (w *worker) savePosition(ctx context.Context, p *positionstore.Position, prepare func(context.Context, pgx.Tx) error) error {
	return txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error {
		var check pgx.Batch
		w.positions.QueueCheck(&check, p)
		if err := tx.SendBatch(ctx, &check).Close(); err != nil {
			return err
		}
		if prepare != nil {
			if err := prepare(ctx, tx); err != nil {
				return err
			}
		}
		return w.positions.Save(ctx, tx, p)
	})
}
