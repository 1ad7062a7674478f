package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/safetext"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// openStream starts fetching at the position, or pauses the partition if its topic was re-created.
func (w *worker) openStream(ctx context.Context) error {
	where, err := w.cluster.locate(ctx, w.key)
	if err != nil {
		return err
	}
	p := w.position.Load()
	// A zero ID is unknown: the broker had none when the position was stored, or has none now.
	if where.TopicID != p.TopicID && p.TopicID != noTopicID && where.TopicID != noTopicID {
		start, err := w.cluster.offsetAt(ctx, where, earliest)
		if err != nil {
			return err
		}
		return w.pause(ctx, positionstore.TopicRecreated, where, start,
			fmt.Sprintf("the topic was deleted and made again; whatever the old one had from offset %d on is gone", p.NextOffset))
	}
	if p.StartAt != nil || p.TopicID == noTopicID && where.TopicID != noTopicID {
		if p, err = w.completePosition(ctx, where); err != nil {
			return err
		}
	}
	w.stream = w.fetcher.Open(where, kafka.Position{Offset: p.NextOffset, Epoch: p.LeaderEpoch})
	return nil
}

var noTopicID [16]byte

// completePosition stores what Kafka could not say when the position was made: the topic's ID, and the first offset.
func (w *worker) completePosition(ctx context.Context, where kafka.Partition) (_ *positionstore.Position, err error) {
	p := *w.position.Load()
	if where.TopicID != noTopicID {
		p.TopicID = where.TopicID
	}
	start, next := p.StartOffset, p.NextOffset
	if p.StartAt != nil {
		if start, err = w.cluster.offsetAt(ctx, where, timestampOf(*p.StartAt)); err != nil {
			return nil, err
		}
		next = start
	}
	err = w.savePosition(ctx, &p, func(ctx context.Context, tx pgx.Tx) error {
		p.StartOffset, p.NextOffset, p.StartAt = start, next, nil
		return w.positions.ClearStartAt(ctx, tx, w.key)
	})
	if err != nil {
		return nil, err
	}
	w.setPosition(p)
	return &p, nil
}

// peek returns the next records, and a permit for their transaction. Large records
// are waited for without one, which leaves the permits to the other partitions.
func (w *worker) peek(ctx context.Context) (records []*kgo.Record, permit apply.Permit, err error) {
	for err == nil {
		if permit, err = w.applier.Acquire(ctx); err != nil {
			return nil, permit, err
		}
		if records, err = w.stream.Peek(ctx, w.peekSize(permit), w.config.BatchBytes); err == nil {
			return records, permit, nil
		}
		w.applier.Release(permit)
		if errors.Is(err, kafka.ErrLarge) {
			err = w.stream.LoadLarge(ctx)
		}
	}
	return nil, permit, err
}

// peekSize is more than a batch if lookups run ahead, or a handler that cannot share a transaction would wait for each in turn.
func (w *worker) peekSize(permit apply.Permit) int {
	size := w.batchSize(permit, &w.liveBisector)
	if limits := w.lookahead.limits; limits != nil && w.deaths.Count == 0 {
		return max(size, int(limits.ahead))
	}
	return size
}

func (w *worker) closeStream() {
	w.lookahead.clear()
	if w.stream != nil {
		w.stream.Close()
		w.stream = nil
	}
}

// streamEnded follows a truncation, and pauses the partition if records are missing. Anything else is an outage.
func (w *worker) streamEnded(ctx context.Context, cause error) error {
	if errors.Is(cause, kafka.ErrDropped) {
		return apply.RetryAfterError(0)
	}
	where := w.stream.Partition()
	w.closeStream()
	if unreadable, ok := errors.AsType[*kafka.UnreadableError](cause); ok {
		detail := safetext.Error(cause)
		if unreadable.TooLarge {
			detail += "; to read it, restart the worker with a higher MaxRecordBytes"
		}
		return w.pause(ctx, positionstore.Unreadable, where, unreadable.Next, detail)
	}
	diverged, isDiverged := errors.AsType[*kafka.DivergedError](cause)
	if !isDiverged && !errors.Is(cause, kafka.ErrOutOfRange) {
		return cause
	}
	if err := w.cluster.confirmLeader(ctx, where); err != nil {
		return errors.Join(cause, err)
	}
	if isDiverged {
		return w.followTruncation(ctx, diverged)
	}
	return w.outOfRange(ctx, where)
}

// outOfRange finds out why the leader does not have the position's offset.
func (w *worker) outOfRange(ctx context.Context, where kafka.Partition) error {
	p := w.position.Load()
	next := p.NextOffset
	start, err := w.cluster.offsetAt(ctx, where, earliest)
	if err != nil {
		return err
	}
	if next < start {
		return w.pause(ctx, positionstore.Gap, where, start, fmt.Sprintf("Kafka deleted offsets %d to %d before they were read", next, start-1))
	}
	if p.LeaderEpoch >= 0 && p.LeaderEpoch <= where.LeaderEpoch {
		diverged, err := w.cluster.epochEnd(ctx, where, p.LeaderEpoch)
		if err != nil {
			return err
		}
		if diverged.End >= 0 && (diverged.End < next || diverged.Epoch < p.LeaderEpoch) {
			return w.followTruncation(ctx, diverged)
		}
	}
	// Without an epoch that the broker knows, nothing shows at which offset its log differs from the one that was read.
	end, err := w.cluster.offsetAt(ctx, where, latest)
	switch seek := w.schema.Command("consumer seek"); {
	case err == nil && next > end:
		return w.pause(ctx, positionstore.Truncated, where, end, fmt.Sprintf("Kafka's log was cut back to offset %d or below, though the position is %d; "+
			"to read from an earlier offset, run: %s", end, next, seek))
	case err == nil && p.LeaderEpoch > where.LeaderEpoch:
		return w.pause(ctx, positionstore.Truncated, where, next, fmt.Sprintf("Kafka's log went back from leader epoch %d to %d, "+
			"so records before offset %d may be new; to read them, run: %s", p.LeaderEpoch, where.LeaderEpoch, next, seek))
	}
	return errors.Join(kafka.ErrOutOfRange, err)
}

// pause is for missing records. If an operator accepts their loss, the partition carries on at resume.
func (w *worker) pause(ctx context.Context, reason positionstore.Pause, where kafka.Partition, resume int64, detail string) error {
	p := *w.position.Load()
	p.Pause, p.PauseDetail, p.ResumeTopicID, p.ResumeOffset = reason, detail, where.TopicID, resume
	if err := w.savePosition(ctx, &p, nil); err != nil {
		return err
	}
	w.setPosition(p)
	return nil
}
