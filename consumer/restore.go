package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// CheckPositions compares the positions of all the group's partitions with what
// Kafka and this process remember. If the database has gone back in time it
// pauses effects. It returns nil once that is settled either way, and an error
// if it could not look. It needs [Consumer.Run] to be running, which does the same
// by itself whenever the database may be another than before.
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
	// Checkpoints are read before positions. The other way round, a batch that
	// committed in between would look like one that the database had lost.
	checkpoints, err := s.checkpoints.read(ctx)
	if err != nil {
		return err
	}
	for _, w := range s.allWorkers() {
		if known := w.position.Load(); known != nil && known.Pause != positionstore.Compacted {
			checkpoints[w.key] = checkpointOf(known)
		}
	}
	stored, err := s.consumer.storedPositions(ctx)
	if err != nil {
		return err
	}
	for key, reached := range checkpoints {
		p, found := stored[key]
		if !found {
			p = positionstore.Position{Key: key, NextOffset: reached.start}
		}
		if reached.showsRestore(&p) {
			return txn.RunInternal(ctx, s.consumer.pool, func(ctx context.Context, tx pgx.Tx) error {
				return s.consumer.restores.record(ctx, tx, &p, reached)
			})
		}
	}
	return nil
}

// restoreRecorder acts on the finding that the database has gone back in time.
type restoreRecorder struct {
	schema      pg.Schema
	positions   *positionstore.Store
	logger      *slog.Logger
	instruments *instruments
}

// record reports the restore, pauses effects and writes an audit record.
func (r *restoreRecorder) record(ctx context.Context, tx pgx.Tx, p *positionstore.Position, reached checkpoint) error {
	why := fmt.Sprintf("the database went back in time: consumer %s had reached offset %d of %s and is now at %d",
		p.Consumer, reached.next, p.Key, p.NextOffset)
	paused, err := r.positions.PauseEffects(ctx, tx, why)
	if err != nil {
		return err
	}
	warning := why + "; reading again from there"
	if paused {
		warning += ". Effects are paused until: " + r.schema.Command("effect resume")
	}
	r.logger.Warn(warning)
	r.instruments.restores.Add(ctx, 1, r.instruments.consumer)
	return installstore.Audit(ctx, tx, r.schema, installstore.By{Actor: "oncepost", Reason: why}, "restore detected", p.String())
}
