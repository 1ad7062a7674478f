package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/outage"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// CheckPositions compares the positions of all the group's partitions with what
// Kafka and this process remember. If the database has gone back in time it
// pauses effects. It returns nil once that is settled either way, and an error
// if it could not look. Give it to an effect runner, which then claims nothing
// before a restore would have been noticed. It needs [Consumer.Run] to be running.
func (c *Consumer) CheckPositions(ctx context.Context) error {
	s := c.session.Load()
	for ; s == nil; s = c.session.Load() {
		if outage.Sleep(ctx, commitEvery) != nil {
			return errors.New("consumer: positions cannot be checked until Run is running")
		}
	}
	if err := s.checkPositions(ctx); err != nil {
		return fmt.Errorf("consumer: check positions: %w", err)
	}
	return nil
}

func (s *session) checkPositions(ctx context.Context) error {
	// Evidence is gathered first: a position only moves ahead of it, unless it was lost.
	commits, err := s.committed(ctx)
	if err != nil {
		return err
	}
	for _, w := range s.all() {
		if known := w.position.Load(); known != nil && known.Pause != positionstore.Compacted {
			commits[w.key] = commit{mark: markOf(known), ours: true}
		}
	}
	stored, err := s.storedPositions(ctx)
	if err != nil {
		return err
	}
	for key, evidence := range commits {
		p, found := stored[key]
		if !found {
			p = positionstore.Position{Key: key, NextOffset: evidence.start}
		}
		if evidence.showsRestore(&p) {
			return txn.RunInternal(ctx, s.pool, func(ctx context.Context, tx pgx.Tx) error { return s.noteRestore(ctx, tx, &p, evidence.mark) })
		}
	}
	return nil
}

func (s *session) noteRestore(ctx context.Context, tx pgx.Tx, p *positionstore.Position, evidence mark) error {
	why := fmt.Sprintf("the database went back in time: consumer %s had reached offset %d of %s and is now at %d",
		p.Consumer, evidence.next, p.Key, p.NextOffset)
	s.logger.Warn(why + "; reading again from there. Effects are paused until: " + s.schema.Command("effect resume"))
	s.instruments.restores.Add(ctx, 1, s.instruments.name)
	if err := s.partitions.PauseEffects(ctx, tx, why); err != nil {
		return err
	}
	return installstore.Audit(ctx, tx, s.schema, installstore.By{Actor: "oncepost", Reason: why}, "restore detected", p.String())
}
