package consumer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// worker handles one partition, one transaction at a time.
type worker struct {
	*session
	key positionstore.Key

	stopped context.Context
	stop    context.CancelFunc
	done    chan struct{}
	// changed says that the stored position may not be the one known here.
	changed chan struct{}

	// position is the row as last committed, nil before it is first read. What it points to never changes.
	position atomic.Pointer[positionstore.Position]
	// inKafka is the committer's.
	inKafka *mark

	stale        bool
	stream       *kafka.Stream
	live, replay search

	// stall is nil while the partition moves.
	stall       *stall
	stallLoaded bool
	// stalledSince is for the gauge, and is set only while a record is being retried.
	stalledSince atomic.Pointer[time.Time]
}

func newWorker(s *session, key positionstore.Key) *worker {
	w := &worker{session: s, key: key, done: make(chan struct{}), changed: make(chan struct{}, 1), stale: true}
	w.stopped, w.stop = context.WithCancel(context.Background())
	return w
}

func (w *worker) run(ctx context.Context) {
	defer close(w.done)
	defer w.closeStream()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.stopped, cancel)()

	waiting := w.workOutage.Waiter()
	for ctx.Err() == nil {
		err := w.step(ctx, waiting)
		var retry retryAfterError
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
			// A moment's stagger, so that two rivals do not meet again at once.
			_ = outage.Sleep(ctx, rand.N(10*time.Millisecond))
		default:
			if errors.Is(err, txn.ErrUnknown) {
				w.logger.Warn("the commit's outcome is unknown; the stored position will settle it", "partition", w.key.String())
			}
			w.stale = true
			w.noteStall(ctx, err)
			_ = waiting.Wait(ctx, fmt.Errorf("%s: %w", w.key, err))
		}
	}
}

// retryAfterError asks for a wait before a failed message's next attempt.
type retryAfterError time.Duration

func (r retryAfterError) Error() string { return "retry after " + time.Duration(r).String() }

// step does the one thing that the partition needs next. Replay goes before
// live records, so that a key's line drains rather than grows.
func (w *worker) step(ctx context.Context, waiting *outage.Waiter) (err error) {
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
		return nil // no sign of health: what arrived may be an error
	}
	if err == nil {
		waiting.Succeeded()
		w.stall.noteBatch()
	}
	return err
}

func (w *worker) await(ctx context.Context, records <-chan struct{}) {
	select {
	case <-records:
	case <-w.changed:
		w.stale = true
	case <-ctx.Done():
	}
}

func (w *worker) closeStream() {
	if w.stream != nil {
		w.stream.Close()
		w.stream = nil
	}
}

// publish makes a committed position known, and only then can Kafka learn of it.
func (w *worker) publish(p positionstore.Position) {
	before := w.position.Swap(&p)
	signal(w.offsets.moved)
	switch {
	case p.Pause != "" && (before == nil || before.Pause != p.Pause):
		w.logger.Error("partition paused", "partition", w.key.String(), "reason", string(p.Pause), "cause", p.PauseDetail, "remedy", p.Pause.Remedy(w.schema))
	case p.Pause == "" && before != nil && before.Pause != "":
		w.logger.Info("partition resumed", "partition", w.key.String(), "offset", p.NextOffset)
	}
}
