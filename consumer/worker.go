package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// worker handles one partition, one transaction at a time.
type worker struct {
	key    positionstore.Key
	config *Config
	schema pg.Schema
	logger *slog.Logger

	pool         *pgxpool.Pool
	positions    *positionstore.Store
	registration *registration
	restores     *restoreRecorder
	reader       reader
	applier      *apply.Applier

	cluster     *cluster
	fetcher     *kafka.Fetcher
	checkpoints *checkpointReader
	committer   *committer

	// waiting paces the retries in an outage.
	waiting *outage.Waiter
	// endSession stops every worker, when the consumer has lost its name.
	endSession context.CancelCauseFunc

	stopped context.Context
	stop    context.CancelFunc
	done    chan struct{}
	// changed is signalled when the stored position differs from the one known here.
	changed chan struct{}

	// position is the row as last committed, nil before it is first read. What it points to never changes.
	position atomic.Pointer[positionstore.Position]
	// committed is what Kafka last got, or nil. The committer's lock guards it.
	committed *checkpoint
	// stalledSince is for the gauge, and is set only while a record is being retried.
	stalledSince atomic.Pointer[time.Time]

	// Only the worker's own goroutine uses the rest.

	// stale says that the position must be read again before anything else is done.
	stale                        bool
	stream                       *kafka.Stream
	liveBisector, replayBisector apply.Bisector
	// stall is nil while the partition makes progress.
	stall       *stall
	stallLoaded bool
}

func (w *worker) run(ctx context.Context) {
	defer close(w.done)
	defer w.closeStream()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.stopped, cancel)()

	for ctx.Err() == nil {
		err := w.step(ctx)
		var retry apply.RetryAfterError
		switch {
		case err == nil:
		case errors.As(err, &retry):
			_ = outage.Sleep(ctx, time.Duration(retry))
		case errors.Is(err, positionstore.ErrChanged), pg.FaultOf(err) == pg.Contention:
			if errors.Is(err, positionstore.ErrChanged) {
				w.stale = true
			} else {
				w.noteStall(ctx, err)
			}
			// A short random wait keeps two transactions that collided from colliding again.
			_ = outage.Sleep(ctx, rand.N(10*time.Millisecond))
		default:
			if errors.Is(err, txn.ErrUnknown) {
				w.logger.Warn("the commit's outcome is unknown; the stored position will settle it", "partition", w.key.String())
			}
			w.stale = true
			w.noteStall(ctx, err)
			_ = w.waiting.Wait(ctx, fmt.Errorf("%s: %w", w.key, err))
		}
	}
}

// step does the one thing that the partition needs next. Replay goes before
// live records, or those would be held behind the rows that wait for it.
func (w *worker) step(ctx context.Context) (err error) {
	position := w.position.Load()
	switch {
	case w.stale:
		return w.readPosition(ctx)
	case !w.stallLoaded:
		return w.loadStall(ctx)
	case w.stall.isOver(position):
		return w.clearStall(ctx)
	case position.ReplayDue:
		err = w.replayBatch(ctx)
	case position.Pause != "":
		w.closeStream()
		w.await(ctx, nil)
	case w.stream == nil:
		return w.openStream(ctx)
	case w.stream.Pending():
		err = w.liveBatch(ctx)
	default:
		w.awaitRecords(ctx)
		return nil // this does not end an outage, since what arrived may be an error
	}
	if err == nil {
		w.waiting.Succeeded()
		w.stall.noteBatch()
	}
	return err
}

// await returns when records arrive, the stored position changes, or ctx ends.
func (w *worker) await(ctx context.Context, records <-chan struct{}) {
	select {
	case <-records:
	case <-w.changed:
		w.stale = true
	case <-ctx.Done():
	}
}

// setPosition takes a position that the database has committed. The committer
// reads no other, so Kafka's offset is never ahead of the stored one.
func (w *worker) setPosition(p positionstore.Position) {
	before := w.position.Swap(&p)
	signal(w.committer.moved)
	switch {
	case p.Pause != "" && (before == nil || before.Pause != p.Pause):
		w.logger.Error("partition paused", "partition", w.key.String(), "reason", string(p.Pause), "cause", p.PauseDetail, "remedy", p.Pause.Remedy(w.schema))
	case p.Pause == "" && before != nil && before.Pause != "":
		w.logger.Info("partition resumed", "partition", w.key.String(), "offset", p.NextOffset)
	}
}
