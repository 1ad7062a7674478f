package consumer

import (
	"context"
	"errors"
	"fmt"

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
	// A position stored with an old broker has no topic ID. Getting one after an upgrade does not mean that the topic is new.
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

func (w *worker) closeStream() {
	if w.stream != nil {
		w.stream.Close()
		w.stream = nil
	}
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
		// The broker does not know that epoch, so it cannot say at which offset its log differs from the one that was read.
		return w.pause(ctx, positionstore.Truncated, where, next, fmt.Sprintf("Kafka's log went back from leader epoch %d to %d, "+
			"so records before offset %d may be new; to read them, run: %s", epoch, where.LeaderEpoch, next, w.schema.Command("consumer seek")))
	}
	return errors.Join(cause, err)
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
