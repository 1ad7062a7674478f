package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/kafka"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// followTruncation moves the position back to where the leader's log differs from
// the one that was read. The offsets from there on now hold other records, or will.
// Any that repeat a message meet its receipt.
func (w *worker) followTruncation(ctx context.Context, diverged *kafka.DivergedError) error {
	p := *w.position.Load()
	to, err := w.lastInCommon(ctx, &p, diverged)
	if err != nil {
		return err
	}
	if to == (kafka.Position{Offset: p.NextOffset, Epoch: p.LeaderEpoch}) {
		return errors.New("the leader reports a truncated log, but at no offset that was read")
	}
	why := fmt.Sprintf("the log of %s was truncated, as by an unclean leader election: it was cut back to offset %d, though consumer %s had reached %d",
		p.Key, to.Offset, p.Consumer, p.NextOffset)
	err = w.savePosition(ctx, &p, func(ctx context.Context, tx pgx.Tx) error {
		p.NextOffset, p.LeaderEpoch, p.StartOffset = to.Offset, to.Epoch, min(p.StartOffset, to.Offset)
		p.Revision++ // or Kafka's higher offset would look like a restore of the database
		return installstore.Audit(ctx, tx, w.schema, installstore.By{Actor: "oncepost", Reason: why}, "truncation detected", p.String())
	})
	if err != nil {
		return err
	}
	w.logger.Warn(why+"; reading on from there. What was applied stays applied. Messages that Kafka lost before they were read must be sent again",
		"partition", w.key.String(), "reason", string(positionstore.Truncated))
	w.instruments.truncations.Add(ctx, 1, w.instruments.consumer)
	w.liveBisector = apply.Bisector{}
	w.setPosition(p)
	return nil
}

// lastInCommon returns the latest position that both logs may have. The next fetch checks it in turn.
func (w *worker) lastInCommon(ctx context.Context, p *positionstore.Position, diverged *kafka.DivergedError) (kafka.Position, error) {
	to := kafka.Position{Offset: min(diverged.End, p.NextOffset), Epoch: diverged.Epoch}
	if diverged.Epoch < 0 || diverged.Epoch >= p.LeaderEpoch {
		return to, nil
	}
	// The leader never had the position's epoch. Its earlier one may run on past the
	// offset at which the log that was read left it, with records that were never read.
	err := txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error {
		end, found, err := w.positions.LastBefore(ctx, tx, w.key, diverged.Epoch)
		if found {
			to = kafka.Position{Offset: min(to.Offset, end.NextOffset), Epoch: end.LeaderEpoch}
		}
		return err
	})
	return to, err
}
