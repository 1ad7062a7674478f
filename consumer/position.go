package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/safetext"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// readPosition reads the stored position, creating it if need be, and checks it
// for a restore. It waits for any transaction that still has the row locked, so
// what it reads shows whether a commit of unknown outcome took effect.
func (w *worker) readPosition(ctx context.Context) error {
	known := w.position.Load()
	first, reached, err := w.startingPoint(ctx, known)
	if err != nil {
		return err
	}
	var p positionstore.Position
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
		w.liveBisector = apply.Bisector{}
	}
	w.stale = false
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
	if err != nil {
		return first, reached, err
	}
	checkpoints, err := w.checkpoints.read(ctx)
	if err != nil {
		return first, reached, err
	}
	first = positionstore.Position{Key: w.key, TopicID: where.TopicID, Group: w.config.Group}
	reached, found := checkpoints[w.key]
	switch {
	case reached.ours:
		first.StartOffset = reached.start
	case found:
		first.StartOffset = reached.next
	default:
		// If Config.Start applied to this partition, registering has already stored its position.
		first.StartOffset, err = w.cluster.offsetAt(ctx, where, earliest)
	}
	return first, reached, err
}

// takeOver is for a worker's first read of the position. It has the pauses that
// depend on settings decided again, since the last owner's settings may differ.
func (w *worker) takeOver(p *positionstore.Position, reached checkpoint) {
	p.Group = w.config.Group
	switch p.Pause {
	case positionstore.Unreadable:
		p.Pause = ""
	case positionstore.Failures, positionstore.TooManyHeld:
		p.ReplayDue = true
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

func (w *worker) pause(ctx context.Context, reason positionstore.Pause, where kafka.Partition, resume int64, detail string) error {
	p := *w.position.Load()
	p.Pause, p.PauseDetail, p.ResumeTopicID, p.ResumeOffset = reason, detail, where.TopicID, resume
	if err := w.savePosition(ctx, &p, nil); err != nil {
		return err
	}
	w.setPosition(p)
	return nil
}

func (w *worker) openStream(ctx context.Context) error {
	where, err := w.cluster.locate(ctx, w.key)
	if err != nil {
		return err
	}
	p := w.position.Load()
	// An old broker has no topic IDs, and its upgrade is no re-creation.
	if where.TopicID != p.TopicID && p.TopicID != [16]byte{} {
		start, err := w.cluster.offsetAt(ctx, where, earliest)
		if err != nil {
			return err
		}
		return w.pause(ctx, positionstore.TopicRecreated, where, start,
			fmt.Sprintf("the topic was deleted and made again; whatever the old one had from offset %d on is gone", p.NextOffset))
	}
	w.stream = w.fetcher.Open(where, kafka.Position{Offset: p.NextOffset, Epoch: p.LeaderEpoch})
	return nil
}

// streamEnded pauses the partition if records are missing. Anything else is an outage.
func (w *worker) streamEnded(ctx context.Context, cause error) error {
	where, next := w.stream.Partition(), w.position.Load().NextOffset
	w.closeStream()
	truncated := func(end int64) error {
		return w.pause(ctx, positionstore.Truncated, where, end,
			fmt.Sprintf("Kafka's log was cut back to offset %d, though records up to %d had been handled", end, next-1))
	}
	if diverged, ok := errors.AsType[*kafka.DivergedError](cause); ok {
		return truncated(min(diverged.End, next))
	}
	if unreadable, ok := errors.AsType[*kafka.UnreadableError](cause); ok {
		return w.pause(ctx, positionstore.Unreadable, where, unreadable.Next,
			safetext.Error(cause)+"; if it is only large, restart with a higher kgo.MaxDecompressBatchBytes")
	}
	if !errors.Is(cause, kafka.ErrOutOfRange) {
		return cause
	}
	start, err := w.cluster.offsetAt(ctx, where, earliest)
	if err != nil {
		return err
	}
	if next < start {
		return w.pause(ctx, positionstore.Gap, where, start, fmt.Sprintf("Kafka deleted offsets %d to %d before they were read", next, start-1))
	}
	end, err := w.cluster.offsetAt(ctx, where, latest)
	switch epoch := w.position.Load().LeaderEpoch; {
	case err == nil && next > end:
		return truncated(end)
	case err == nil && epoch > where.LeaderEpoch:
		// The broker never knew that epoch, so it cannot say where the two logs part.
		return w.pause(ctx, positionstore.Truncated, where, next, fmt.Sprintf("Kafka's log went back from leader epoch %d to %d, "+
			"so records before offset %d may be new; to read them, run: %s", epoch, where.LeaderEpoch, next, w.schema.Command("consumer seek")))
	}
	return errors.Join(cause, err)
}
