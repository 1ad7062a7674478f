package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/location"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// worker handles one partition, one transaction at a time.
type worker struct {
	key         positionstore.Key
	config      *Config
	schema      pg.Schema
	logger      *slog.Logger
	instruments *instruments

	pool         *pgxpool.Pool
	positions    *positionstore.Store
	registration *registration
	restores     *restoreRecorder
	location     *location.Monitor
	reader       reader
	applier      *apply.Applier
	pruning      *pruning

	cluster     *cluster
	fetcher     *kafka.Fetcher
	checkpoints *checkpointReader
	committer   *committer

	// owner and redecoded are the Consumer's id and redecoded.
	owner     uuid.UUID
	redecoded *sync.Map

	// spawn starts a goroutine that the session waits for.
	spawn func(func(context.Context))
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
	// usage is what the partition has in quarantine, nil before it is first counted. What it points to never changes.
	usage atomic.Pointer[positionstore.Usage]
	// committed is what Kafka last got, or nil. The committer's lock guards it.
	committed *checkpoint
	// advanced says that the position has moved under this worker.
	advanced atomic.Bool
	// unconfirmed says that the group's session was lost, so the partition may have another owner.
	unconfirmed atomic.Bool
	// stallSummary is nil while the partition makes progress.
	stallSummary atomic.Pointer[stallSummary]

	// Only the worker's own goroutine uses the rest.

	// stale says that the position must be read again before anything else is done.
	stale                        bool
	stream                       *kafka.Stream
	liveBisector, replayBisector apply.Bisector
	postponements                apply.Postponements
	originals                    *apply.Originals
	// rowBytes bounds a batch of quarantine rows.
	rowBytes int
	// stall is nil while the partition makes progress.
	stall *stall
	// started says that the worker has recorded itself as the partition's owner.
	started bool
	// deaths decides how carefully it works, and relaxAfter for how many more live records.
	deaths     positionstore.Deaths
	relaxAfter int
	// outlivedWait says that the process lived through the wait before a suspect's last run.
	outlivedWait bool
	// suspectMetOutage says that the suspect waits out an outage, for which other partitions must not wait too.
	suspectMetOutage bool

	recounts   recounts
	retries    retries
	resumption resumption
	breaker    breaker
	redecoding redecoding
	lookahead  lookahead
}

func (w *worker) run(ctx context.Context) {
	defer close(w.done)
	defer w.closeStream()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.stopped, cancel)()

	for ctx.Err() == nil && w.stopped.Err() == nil {
		err := w.step(ctx)
		var retry apply.RetryAfterError
		var running lookupRunningError
		switch {
		case err == nil:
		case errors.As(err, &running):
			w.awaitLookup(ctx, running)
		case errors.As(err, &retry):
			_ = outage.Sleep(ctx, time.Duration(retry))
		case errors.Is(err, positionstore.ErrChanged), pg.FaultOf(err) == pg.Contention:
			if errors.Is(err, positionstore.ErrChanged) {
				w.noteChanged()
			} else {
				w.noteStall(ctx, err)
			}
			// A short random wait keeps two transactions that collided from colliding again.
			_ = outage.Sleep(ctx, rand.N(10*time.Millisecond))
		default:
			if errors.Is(err, txn.ErrUnknown) {
				w.recounts.soon()
				if !w.stale { // a failure to settle it is logged as an outage
					w.logger.Warn("the commit's outcome is unknown; the stored position will settle it", "partition", w.key.String())
				}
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
	case !w.started:
		return w.start(ctx)
	case w.stall.isOver(position, position.ReplayDue || hasCome(w.resumption.at)):
		return w.clearStall(ctx)
	case hasCome(w.recounts.at):
		return w.recount(ctx)
	case w.replayIsDue():
		err = w.runBatches(ctx, w.replayBatch, w.replayIsDue)
	case hasCome(w.breaker.probeAt):
		w.startProbe()
		return nil
	case w.retryIsDue():
		return w.runBatches(ctx, w.retryBatch, w.retryIsDue)
	case w.redecodingIsDue():
		return w.redecode(ctx)
	case w.resumptionIsDue():
		return w.runBatches(ctx, w.resumeBatch, w.resumptionIsDue)
	case !w.takesLiveRecords():
		w.closeStream()
		w.await(ctx, nil)
	case w.stream == nil:
		return w.openStream(ctx)
	case w.liveIsDue():
		err = w.runBatches(ctx, w.liveBatch, w.liveIsDue)
	default:
		if w.deaths.Count > 0 {
			err = w.relaxIfIdle(ctx)
		}
		if err == nil {
			w.awaitRecords(ctx)
		}
		return err // this does not end an outage, since what arrived may be an error
	}
	if err == nil {
		w.waiting.Succeeded()
		w.stall.noteBatch()
	}
	return err
}

func (w *worker) replayIsDue() bool { return w.position.Load().ReplayDue }

func (w *worker) takesLiveRecords() bool {
	return w.position.Load().Pause == "" || w.breaker.probesLive
}

func (w *worker) liveIsDue() bool {
	return w.takesLiveRecords() && w.stream != nil && w.stream.Pending()
}

// hasCome is false for the zero time, which means never.
func hasCome(t time.Time) bool { return !t.IsZero() && time.Until(t) <= 0 }

// start comes before the worker's first batch, and takes over what the last owner left.
func (w *worker) start(ctx context.Context) error {
	var deaths positionstore.Deaths
	err := txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		if deaths, err = w.positions.TakeOver(ctx, tx, w.key, w.owner); err != nil {
			return err
		}
		return w.loadStall(ctx, tx)
	})
	if err != nil {
		return err
	}
	w.started, w.recounts.at = true, time.Now()
	if w.setDeaths(deaths); w.isCareful() {
		w.logger.Warn("workers have died at this place, so the next messages run one at a time", "partition", w.key.String(), "deaths", w.deaths.Count)
	}
	return nil
}

// await returns when records arrive, the stored position changes, other work falls due, or ctx ends.
func (w *worker) await(ctx context.Context, records <-chan struct{}) {
	var due <-chan time.Time
	if times := slices.DeleteFunc([]time.Time{w.recounts.at, w.breaker.probeAt, w.nextRetry(), w.nextResumption()}, time.Time.IsZero); len(times) > 0 {
		due = time.After(time.Until(slices.MinFunc(times, time.Time.Compare)))
	}
	select {
	case <-records:
	case <-due:
	case <-w.changed:
		w.noteChanged()
	case <-ctx.Done():
	}
}

// setPosition takes a position that the database has committed. The committer
// reads no other, so Kafka's offset is never ahead of the stored one.
func (w *worker) setPosition(p positionstore.Position) {
	if known := w.position.Load(); known != nil && known.NextOffset != p.NextOffset {
		w.advanced.Store(true)
	}
	before := w.position.Swap(&p)
	signal(w.committer.moved)
	w.breaker.follow(p.Pause, w.config.RetryInterval)
	switch {
	case p.Pause != "" && (before == nil || before.Pause != p.Pause):
		w.logger.Error("partition paused", "partition", w.key.String(), "reason", string(p.Pause), "cause", p.PauseDetail, "remedy", p.Pause.Remedy(w.schema))
	case p.Pause == "" && before != nil && before.Pause != "":
		w.logger.Info("partition resumed", "partition", w.key.String(), "offset", p.NextOffset)
	}
}
