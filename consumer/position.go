package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/safetext"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// readPosition finds out where the partition stands. It waits for any
// transaction that still has the position, so it settles an unknown commit.
func (w *worker) readPosition(ctx context.Context) error {
	known := w.position.Load()
	first, evidence, err := w.evidence(ctx, known)
	if err != nil {
		return err
	}
	var p positionstore.Position
	err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		// A position can be missing because it has moved to another name.
		if _, err := w.names.Register(ctx, tx, w.member(w.firstName())); err != nil {
			return err
		}
		if err := w.partitions.Create(ctx, tx, first); err != nil {
			return err
		}
		if p, err = w.partitions.Lock(ctx, tx, w.key); err != nil {
			return err
		}
		if known == nil {
			w.takeOver(&p, evidence)
		}
		if evidence.showsRestore(&p) {
			if err := w.noteRestore(ctx, tx, &p, evidence.mark); err != nil {
				return err
			}
		}
		return w.partitions.Save(ctx, tx, &p)
	})
	if namestore.Refused(err) {
		w.end(err)
		w.stop()
	}
	if err != nil {
		return err
	}
	if evidence.after(&p) && evidence.next > p.NextOffset && p.Pause != positionstore.TopicRecreated {
		if err := w.checkRewind(ctx, &p, evidence); err != nil {
			return err
		}
	}
	if known == nil || known.NextOffset != p.NextOffset || known.Revision != p.Revision {
		w.closeStream()
		w.live = search{}
	}
	w.stale = false
	w.publish(p)
	return nil
}

// evidence returns the position to store if there is none, and how far the
// partition is known to have got.
func (w *worker) evidence(ctx context.Context, known *positionstore.Position) (first positionstore.Position, evidence commit, err error) {
	if known != nil && known.Pause != positionstore.Compacted {
		return *known, commit{mark: markOf(known), ours: true}, nil
	}
	where, err := w.locate(ctx, w.key)
	if err != nil {
		return first, evidence, err
	}
	commits, err := w.committed(ctx)
	if err != nil {
		return first, evidence, err
	}
	first = positionstore.Position{Key: w.key, TopicID: where.TopicID, Group: w.config.Group}
	evidence, found := commits[w.key]
	switch {
	case evidence.ours:
		first.StartOffset = evidence.start
	case found:
		first.StartOffset = evidence.next
	default:
		first.StartOffset, err = w.offsetAt(ctx, where, earliest) // register has stored every other start
	}
	return first, evidence, err
}

// takeOver gives the pauses that follow from a worker's settings a second look,
// since this worker's may be other than the last one's.
func (w *worker) takeOver(p *positionstore.Position, evidence commit) {
	p.Group = w.config.Group
	switch p.Pause {
	case positionstore.Unreadable:
		p.Pause = ""
	case positionstore.Failures, positionstore.TooManyHeld:
		p.ReplayDue = true
	}
	if failpoint.Sabotaged(failpoint.NoPositions) {
		p.NextOffset, p.LeaderEpoch = max(evidence.next, p.StartOffset), -1
	}
}

// checkRewind pauses a compacted topic, which may no longer have all that is to be read again.
func (w *worker) checkRewind(ctx context.Context, p *positionstore.Position, evidence commit) error {
	if !evidence.ours {
		w.logger.Warn("Kafka's committed offset is ahead of the stored position, which decides; to move that, run: "+w.schema.Command("consumer seek"),
			"partition", w.key.String(), "committed", evidence.next, "position", p.NextOffset)
	}
	compacted, err := w.compacted(ctx, w.key.Topic)
	if err != nil || !compacted {
		return err
	}
	// With the evidence's revision, accepting the gap outranks that evidence.
	p.Pause, p.ResumeOffset, p.Revision = positionstore.Compacted, p.NextOffset, max(p.Revision, evidence.revision)
	p.PauseDetail = fmt.Sprintf("offsets %d to %d must be read again, and compaction may have removed some", p.NextOffset, evidence.next-1)
	return w.store(ctx, p, nil)
}

// store saves a change to the position that no record comes with. If given,
// prepare runs first, under the position's lock.
func (w *worker) store(ctx context.Context, p *positionstore.Position, prepare func(context.Context, pgx.Tx) error) error {
	return txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error {
		var check pgx.Batch
		w.partitions.QueueCheck(&check, p)
		if err := tx.SendBatch(ctx, &check).Close(); err != nil {
			return err
		}
		if prepare != nil {
			if err := prepare(ctx, tx); err != nil {
				return err
			}
		}
		return w.partitions.Save(ctx, tx, p)
	})
}

func (w *worker) pause(ctx context.Context, reason positionstore.Pause, where kafka.Partition, resume int64, detail string) error {
	p := *w.position.Load()
	p.Pause, p.PauseDetail, p.ResumeTopicID, p.ResumeOffset = reason, detail, where.TopicID, resume
	if err := w.store(ctx, &p, nil); err != nil {
		return err
	}
	w.publish(p)
	return nil
}

func (w *worker) openStream(ctx context.Context) error {
	where, err := w.locate(ctx, w.key)
	if err != nil {
		return err
	}
	p := w.position.Load()
	// An old broker has no topic IDs, and its upgrade is no re-creation.
	if where.TopicID != p.TopicID && p.TopicID != [16]byte{} {
		start, err := w.offsetAt(ctx, where, earliest)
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
	start, err := w.offsetAt(ctx, where, earliest)
	if err != nil {
		return err
	}
	if next < start {
		return w.pause(ctx, positionstore.Gap, where, start, fmt.Sprintf("Kafka deleted offsets %d to %d before they were read", next, start-1))
	}
	end, err := w.offsetAt(ctx, where, latest)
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
