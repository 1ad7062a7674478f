package effect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/polling"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	pollInterval = 250 * time.Millisecond
	// minPollInterval gathers effects whose times are close together into one claim.
	minPollInterval = 20 * time.Millisecond
	// After a slot is freed, the next claim waits this long for more to be freed,
	// since a claim costs much the same for one effect as for many.
	claimDelay = 5 * time.Millisecond
	// recordGrace is how long a shutdown waits, after the calls have ended, for their results to be stored.
	recordGrace = 3 * time.Second
)

var errShutdown = errors.New("the runner is shutting down")

// Runner carries out effects. Any number may share a database.
type Runner struct {
	healthSource
	pool        *pgxpool.Pool
	config      Config
	schema      pg.Schema
	store       *effectstore.Store
	name        string
	kinds       map[string]*kind
	database    *outage.Log
	instruments *instruments

	running atomic.Bool
	leases  leases
	// checkedServer is the server that was last checked for a restore, or nil.
	checkedServer atomic.Pointer[string]
	// lastClaimed is kept to notice a database that has lost committed work: it would lack this attempt.
	lastClaimed   effectstore.ClaimedEffect
	lastClaimedAt time.Time
	// registration is as last stored. Its Server is empty before the first time.
	registration effectstore.Registration
	registeredAt time.Time
	startedAt    time.Time
	// untilPoll is the wait after the last claim. It is shorter than pollInterval if an effect's time is near.
	untilPoll time.Duration
	// slotFreed says that an attempt of a saturated kind has ended.
	slotFreed chan struct{}
}

// kind is a Kind with its state in this runner.
type kind struct {
	Kind
	busy atomic.Int64 // attempts under way
	// saturated says that the last claim filled every slot, so more effects may be due.
	saturated atomic.Bool
	// followUpSlots keeps a burst of follow-ups from taking all of the pool's connections.
	followUpSlots chan struct{}
	profile       txn.Profile
	// requests and followUps watch the provider's calls and look-ups, and FollowUp.
	requests, followUps *txn.Watchdog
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
	instruments, err := newInstruments(config, schema)
	if err != nil {
		return nil, fmt.Errorf("effect: %w", err)
	}
	host, _ := os.Hostname() // the name is only shown to operators
	r := &Runner{
		pool: pool, config: config, schema: schema, store: effectstore.New(schema),
		name: fmt.Sprintf("%s/%d", safetext.Escape(host), os.Getpid()), kinds: map[string]*kind{},
		instruments: instruments, database: outage.NewLog(instruments.logger, "PostgreSQL"),
		leases: leases{held: map[string]*lease{}}, slotFreed: make(chan struct{}, 1),
	}
	r.healthSource = r.newHealthSource()
	r.registration.HonoursKeys = !slices.ContainsFunc(config.Kinds, func(k Kind) bool { return k.Provider.KeyLifetime == 0 && !k.isLocal() })
	// A local job keeps its connection for longer than a lease lasts, so all of them together leave half the pool free.
	workSlots := make(chan struct{}, max(pool.Config().MaxConns/2, 1))
	for _, k := range config.Kinds {
		requests, requestsErr := instruments.newWatchdog(k.Name, "provider")
		followUps, followUpsErr := instruments.newWatchdog(k.Name, "follow_up")
		if err := errors.Join(requestsErr, followUpsErr); err != nil {
			return nil, fmt.Errorf("effect: %w", err)
		}
		r.kinds[k.Name] = &kind{Kind: k, followUpSlots: make(chan struct{}, max(pool.Config().MaxConns-1, 1)), requests: requests, followUps: followUps}
		if k.isLocal() {
			r.kinds[k.Name].followUpSlots = workSlots
			r.registration.LocalKinds = append(r.registration.LocalKinds, k.Name)
		}
	}
	return r, nil
}

// Run carries out effects until ctx ends, and then returns nil within
// ShutdownGrace and 3 seconds more. It waits out outages, waits for an operator on a copy of the
// database, and fails only on what no retry can fix, such as a schema that needs migrating.
func (r *Runner) Run(ctx context.Context) error {
	if !r.running.CompareAndSwap(false, true) {
		return errors.New("effect: this runner is running already")
	}
	defer r.running.Store(false)
	if err := installstore.AwaitReady(ctx, r.pool, r.schema, r.instruments.logger); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("effect: %w", err)
	}
	defer installstore.WatchLostSessions(ctx, r.pool, r.schema, r.instruments.logger)()

	// A call that is cut off may or may not have landed. So calls get a grace period
	// after ctx ends, and storing their results gets another after that.
	calling, stopCalling := outage.WithGrace(ctx, r.config.ShutdownGrace, errShutdown)
	defer stopCalling(errShutdown)
	recording, stopRecording := outage.WithGrace(calling, recordGrace, errShutdown)
	defer stopRecording(errShutdown)

	r.registration = effectstore.Registration{ID: uuid.New(), HonoursKeys: r.registration.HonoursKeys, LocalKinds: r.registration.LocalKinds}
	r.startedAt = time.Now()
	var attempts, background sync.WaitGroup
	background.Go(func() { r.renewLeases(recording) })
	background.Go(func() { r.maintain(ctx) })
	r.poll(ctx, calling, func(e effectstore.ClaimedEffect, claimedAt time.Time) {
		a := r.newAttempt(calling, e, claimedAt)
		attempts.Go(func() { a.run(recording) })
	})
	attempts.Wait()
	stopRecording(errShutdown)
	background.Wait()
	r.deregister(ctx)
	r.checkedServer.Store(nil)
	return nil
}

// poll claims due effects until ctx ends. The claim itself runs under calling, so
// that a stop does not leave effects claimed and never started.
func (r *Runner) poll(ctx, calling context.Context, start func(effectstore.ClaimedEffect, time.Time)) {
	database := r.database.Waiter()
	checks := outage.NewLog(r.instruments.logger, "the check for a restored or copied database").Waiter()
	for ctx.Err() == nil {
		if r.checkedServer.Load() == nil {
			if err := r.checkForRestore(ctx); errors.Is(err, errAwaitingHeartbeat) { // every start meets this, so it is not logged
				_ = outage.Sleep(ctx, pollInterval)
				continue
			} else if err != nil {
				_ = checks.Wait(ctx, err)
				continue
			}
			checks.Succeeded()
		}
		token := uuid.New()
		if err := r.claim(calling, token, start); err != nil {
			r.checkedServer.Store(nil)
			// The claim may have committed though its outcome is unknown. Undo it, or the next
			// runner would have to assume that its effects had been called.
			for err != nil && database.Wait(ctx, err) == nil {
				err = r.store.Unclaim(ctx, r.pool, token)
			}
			continue
		}
		database.Succeeded()
		select {
		case <-ctx.Done():
		case <-r.slotFreed:
			_ = outage.Sleep(ctx, claimDelay)
		case <-polling.After(ctx, r.untilPoll):
		}
	}
}

// syncRetention stores Config.Retention if it is set, and returns the shortest that applies to this runner's kinds.
func (r *Runner) syncRetention(ctx context.Context) (retention time.Duration, err error) {
	kinds := slices.Collect(maps.Keys(r.kinds))
	retention = r.config.Retention
	err = r.bounded(ctx, func(ctx context.Context) (err error) {
		if retention != 0 {
			return r.store.SetRetention(ctx, r.pool, kinds, retention)
		}
		retention, err = r.store.ShortestRetention(ctx, r.pool, kinds)
		return err
	})
	return retention, err
}

// claim leases as many due effects as each kind has free slots, and starts them.
func (r *Runner) claim(ctx context.Context, token uuid.UUID, start func(effectstore.ClaimedEffect, time.Time)) error {
	request := effectstore.ClaimRequest{
		Server: *r.checkedServer.Load(), LocalKinds: r.registration.LocalKinds, Token: token, Runner: r.name, Lease: r.config.Lease,
	}
	r.untilPoll = pollInterval
	for name, k := range r.kinds {
		// Set first, so that an attempt which ends during the claim is not missed.
		k.saturated.Store(true)
		if free := k.Concurrency - int(k.busy.Load()); free > 0 && !k.requests.Full() && !k.followUps.Full() {
			request.Kinds, request.Limits = append(request.Kinds, name), append(request.Limits, free)
		}
	}
	if len(request.Kinds) == 0 {
		return nil
	}
	if time.Since(r.registeredAt) >= registerEvery {
		if err := r.register(ctx, request.Server); err != nil {
			return err
		}
	}
	request.InProgress, _ = r.leases.list()

	claims, err := r.store.Claim(ctx, r.pool, request)
	if err != nil {
		return err
	}
	if claims.Server != request.Server {
		r.checkedServer.Store(nil)
	}
	if claims.UntilNext != nil {
		r.untilPoll = min(max(*claims.UntilNext, minPollInterval), pollInterval)
	}
	for _, e := range claims.Effects {
		failpoint.Reach(failpoint.EffectAfterClaim)
		request.Limits[slices.Index(request.Kinds, e.Kind)]--
		r.lastClaimed, r.lastClaimedAt = e, claims.At
		start(e, claims.At)
	}
	for i, name := range request.Kinds {
		r.kinds[name].saturated.Store(request.Limits[i] == 0)
	}
	return nil
}

// bounded limits how long one exchange with the database may take.
func (r *Runner) bounded(ctx context.Context, exchange func(context.Context) error) error {
	return pg.Bounded(ctx, r.pool, pg.Timeout, exchange)
}
