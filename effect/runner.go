package effect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	pollInterval = 250 * time.Millisecond
	// gatherTime lets more attempts end, since a claim costs much the same for one effect as for many.
	gatherTime = 5 * time.Millisecond
	// recordGrace is the time that a shutdown leaves, after the calls, to record them.
	recordGrace = 3 * time.Second
)

var errShutdown = errors.New("the runner is shutting down")

// Runner carries out effects. Any number may share a database.
type Runner struct {
	pool     *pgxpool.Pool
	config   Config
	schema   pg.Schema
	store    *effectstore.Store
	name     string
	kinds    map[string]*kind
	logger   *slog.Logger
	database *outage.Log
	tracer   trace.Tracer
	metrics  *metrics

	running atomic.Bool
	leases  leases
	// checked is the server on which Config.Check last succeeded, or nil.
	checked atomic.Pointer[string]
	// latest is the last claim, kept as evidence of a restore, and latestAt its time.
	latest   effectstore.Claim
	latestAt time.Time
	// freed says that a kind with a backlog has room again.
	freed chan struct{}
}

// kind is a Kind at work.
type kind struct {
	Kind
	busy atomic.Int64
	// backlog says that the last claim was limited by room.
	backlog atomic.Bool
	// followUps keeps a burst of answers from taking the whole pool.
	followUps chan struct{}
	profile   txn.Profile
	failures  *outage.Log
}

// New checks the settings. It does not use the database.
func New(pool *pgxpool.Pool, config Config) (*Runner, error) {
	if pool == nil {
		return nil, errors.New("effect: the pool is nil")
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("effect: %w", err)
	}
	schema, err := pg.ParseSchema(config.Schema)
	if err != nil {
		return nil, fmt.Errorf("effect: %w", err)
	}
	metrics, err := newMetrics(telemetry.Meter(config.MeterProvider))
	if err != nil {
		return nil, fmt.Errorf("effect: %w", err)
	}
	host, _ := os.Hostname() // the name is only shown to operators
	logger := telemetry.Logger(config.Logger).With("component", "effect")
	r := &Runner{
		pool: pool, config: config, schema: schema, store: effectstore.New(schema),
		name: fmt.Sprintf("%s/%d", safetext.Escape(host), os.Getpid()), kinds: map[string]*kind{},
		logger: logger, database: outage.NewLog(logger, "PostgreSQL"), tracer: telemetry.Tracer(config.TracerProvider), metrics: metrics,
		leases: leases{held: map[string]*lease{}}, freed: make(chan struct{}, 1),
	}
	for _, k := range config.Kinds {
		r.kinds[k.Name] = &kind{
			Kind: k, followUps: make(chan struct{}, max(pool.Config().MaxConns-1, 1)),
			failures: outage.NewLog(logger, "effects of kind "+k.Name),
		}
	}
	return r, nil
}

// Run carries out effects until ctx ends, and then returns nil within
// ShutdownGrace and 3 seconds more, unless PostgreSQL leaves a commit
// unanswered. It waits out outages, and fails only on what waiting cannot mend,
// such as a schema that needs migrating.
func (r *Runner) Run(ctx context.Context) error {
	if !r.running.CompareAndSwap(false, true) {
		return errors.New("effect: this runner is running already")
	}
	defer r.running.Store(false)
	if err := installstore.AwaitReady(ctx, r.pool, r.schema, r.logger); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("effect: %w", err)
	}

	// Cutting a call off makes it ambiguous, so calls outlast ctx, and recording outlasts them.
	calling, stopCalling := outlast(ctx, r.config.ShutdownGrace)
	defer stopCalling()
	recording, stopRecording := outlast(calling, recordGrace)
	defer stopRecording()

	var attempts, upkeep sync.WaitGroup
	upkeep.Go(func() { r.renewLeases(recording) })
	upkeep.Go(func() { r.keepHouse(ctx) })
	r.poll(ctx, calling, func(claim effectstore.Claim, asked time.Time) {
		a := r.begin(calling, claim, asked)
		attempts.Go(func() { a.run(recording) })
	})
	attempts.Wait()
	stopRecording()
	upkeep.Wait()
	r.checked.Store(nil)
	return nil
}

// outlast returns a context that ends a while after parent does.
func outlast(parent context.Context, by time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		_ = outage.Sleep(ctx, by)
		cancel(errShutdown)
	})
	return ctx, func() {
		stop()
		cancel(errShutdown)
	}
}

// poll claims until ctx ends. A claim on its way then is finished under calling.
func (r *Runner) poll(ctx, calling context.Context, start func(effectstore.Claim, time.Time)) {
	database := r.database.Waiter()
	checks := outage.NewLog(r.logger, "the check for a restored database").Waiter()
	for ctx.Err() == nil {
		if r.checked.Load() == nil {
			if err := r.check(ctx); err != nil {
				_ = checks.Wait(ctx, err)
				continue
			}
			checks.Succeeded()
		}
		token := uuid.New()
		if err := r.claim(calling, token, start); err != nil {
			r.checked.Store(nil)
			// The claim may have committed. Left alone, its effects would look as if they had been called.
			for err != nil && database.Wait(ctx, err) == nil {
				err = r.exchange(ctx, func(ctx context.Context) error { return r.store.Unclaim(ctx, r.pool, token) })
			}
			continue
		}
		database.Succeeded()
		select {
		case <-ctx.Done():
		case <-r.freed:
			_ = outage.Sleep(ctx, gatherTime)
		case <-time.After(pollInterval):
		}
	}
}

// check names the server first, so that a change during the check is noticed by the claim.
func (r *Runner) check(ctx context.Context) error {
	var server string
	err := r.exchange(ctx, func(ctx context.Context) (err error) {
		server, err = r.store.Server(ctx, r.pool)
		return err
	})
	var retention time.Duration
	if err == nil {
		retention, err = r.shareRetention(ctx)
	}
	if err == nil {
		err = r.pauseIfForgotten(ctx, retention)
	}
	if err == nil && r.config.Check != nil {
		err = r.config.Check(ctx)
	}
	if err == nil {
		r.checked.Store(&server)
	}
	return err
}

// shareRetention stores a stated retention, and returns the shortest that applies to this runner's kinds.
func (r *Runner) shareRetention(ctx context.Context) (retention time.Duration, err error) {
	kinds := slices.Collect(maps.Keys(r.kinds))
	retention = r.config.Retention
	err = r.exchange(ctx, func(ctx context.Context) (err error) {
		if retention != 0 {
			return r.store.SetRetention(ctx, r.pool, kinds, retention)
		}
		retention, err = r.store.ShortestRetention(ctx, r.pool, kinds)
		return err
	})
	return retention, err
}

// pauseIfForgotten catches a failover that lost attempts and no message, which
// positions cannot show.
func (r *Runner) pauseIfForgotten(ctx context.Context, retention time.Duration) error {
	if time.Since(r.latestAt) >= retention { // there was no claim, or it may have been pruned
		return nil
	}
	var forgotten bool
	err := txn.RunInternal(ctx, r.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		forgotten, err = r.store.PauseIfForgotten(ctx, tx, r.latest)
		return err
	})
	if err == nil && forgotten {
		r.latestAt = time.Time{}
		r.logger.Warn("the database went back in time and has lost an attempt; effects are paused until: "+r.schema.Command("effect resume"), "key", r.latest.Key)
	}
	return err
}

func (r *Runner) claim(ctx context.Context, token uuid.UUID, start func(effectstore.Claim, time.Time)) error {
	request := effectstore.Request{Server: *r.checked.Load(), Token: token, Runner: r.name, Lease: r.config.Lease}
	for name, k := range r.kinds {
		// Set first, so that an attempt which ends during the claim is not missed.
		k.backlog.Store(true)
		if room := k.Concurrency - int(k.busy.Load()); room > 0 {
			request.Kinds, request.Room = append(request.Kinds, name), append(request.Room, room)
		}
	}
	if len(request.Kinds) == 0 {
		return nil
	}
	request.Busy, _ = r.leases.list()

	var claims []effectstore.Claim
	var server string
	var asked time.Time
	err := r.exchange(ctx, func(ctx context.Context) error {
		return r.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
			asked = time.Now()
			claims, server, err = r.store.Claim(ctx, conn, request)
			return err
		})
	})
	if err != nil {
		return err
	}
	if server != request.Server {
		r.checked.Store(nil)
	}
	for _, claim := range claims {
		failpoint.Reach(failpoint.EffectAfterClaim)
		request.Room[slices.Index(request.Kinds, claim.Kind)]--
		r.latest, r.latestAt = claim, asked
		start(claim, asked)
	}
	for i, name := range request.Kinds {
		r.kinds[name].backlog.Store(request.Room[i] == 0)
	}
	return nil
}

func (r *Runner) exchange(ctx context.Context, exchange func(context.Context) error) error {
	return pg.Bounded(ctx, r.pool, pg.Timeout, exchange)
}
