// Package relay publishes the outbox's events to Kafka. The command
// `oncepost relay` runs one; use this package to run one inside your service.
//
// Start as many as you like for one outbox: one is active, and the others stand
// by. Every committed event reaches Kafka, and for one topic and key the events
// first appear in the order in which they were enqueued. After a crash some may
// appear again, with the same ID, value and headers; a consumer with an inbox
// drops those, and [Config.Transactional] hides them from read_committed readers.
//
// An event that Kafka refuses, for its size or its topic, is held in the outbox
// with the later events of its key. The rest flow on. The relay keeps retrying
// it, and `oncepost outbox` lists and discards held events. The events of a partition
// that takes no writes are held in the same way, until it recovers.
//
// The active relay also fires the outbox's timers.
package relay

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/location"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/readiness"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const standbyPoll = 250 * time.Millisecond

// healthSource makes a Relay a health.Part.
type healthSource = readiness.Source

// Relay publishes one outbox.
type Relay struct {
	healthSource
	config      Config
	pool        *pgxpool.Pool
	schema      pg.Schema
	queue       *outboxstore.Queue
	instruments *instruments
	database    *outage.Log
	location    *location.Monitor
	// runs counts the calls of Run that have not returned.
	runs atomic.Int32
}

// New checks the settings. It uses neither the database nor Kafka.
func New(pool *pgxpool.Pool, config Config) (*Relay, error) {
	if pool == nil {
		return nil, errors.New("relay: the pool is nil")
	}
	schema, err := pg.ParseSchema(config.Schema)
	if err == nil {
		config, err = config.withDefaults()
	}
	if err != nil {
		return nil, fmt.Errorf("relay: %w", err)
	}
	instruments, err := newInstruments(config, schema)
	if err != nil {
		return nil, fmt.Errorf("relay: %w", err)
	}
	pinger, err := kafka.NewPinger(config.Brokers, config.KafkaOptions)
	if err != nil {
		return nil, fmt.Errorf("relay: %w", err)
	}
	r := &Relay{
		config: config, pool: pool, schema: schema, queue: outboxstore.New(pool, schema),
		instruments: instruments, database: outage.NewLog(config.Logger, "PostgreSQL"),
		location: location.NewMonitor(pool, schema, outboxstore.HeartbeatSender, heartbeatGroup, config.Logger),
	}
	r.healthSource = readiness.NewSource(readiness.Subject{
		Name: "relay", Pool: pool, Schema: schema, Kafka: pinger.Open, Running: func() bool { return r.runs.Load() > 0 },
	})
	return r, nil
}

// Run publishes, or stands by, until ctx ends. It then finishes its current batch,
// releases the lease, and returns nil, within 8 seconds whatever the servers do.
//
// It waits out outages, and on a copy of the database it waits for an operator. It fails only at the
// start, on what no retry can fix: the wrong schema version, a refused login or certificate, or a Kafka older than 2.8.
func (r *Relay) Run(ctx context.Context) error {
	r.runs.Add(1)
	defer r.runs.Add(-1)
	if err := r.run(ctx); ctx.Err() == nil {
		return fmt.Errorf("relay: %w", err)
	}
	return nil
}

func (r *Relay) run(ctx context.Context) error {
	if err := installstore.AwaitReady(ctx, r.pool, r.schema, r.config.Logger); err != nil {
		return err
	}
	r.location.Announce(ctx)
	gauges, err := r.instruments.registerGauges(r.queue)
	if err != nil {
		return err
	}
	defer func() { _ = gauges.Unregister() }()
	timerGauges, err := r.instruments.registerTimerGauges(r.pool)
	if err != nil {
		return err
	}
	defer func() { _ = timerGauges.Unregister() }()
	defer installstore.WatchLostSessions(ctx, r.pool, r.schema, r.config.Logger)()

	cluster, err := newCluster(ctx, r.config)
	if err != nil {
		return err
	}
	defer cluster.close()

	waiting := outage.NewLog(r.config.Logger, "Kafka and PostgreSQL").Waiter()
	limits := roundLimits{} // kept from term to term
	for started, announce := false, true; ; {
		// A relay that cannot reach Kafka leaves the lease to one that can.
		err := cluster.reach(ctx)
		if err == nil && !started {
			err = cluster.checkVersion(ctx)
		}
		if refused := kafka.Refused(err); refused != nil && !started {
			return refused
		}
		if err == nil {
			started = true
			err = r.runTerm(ctx, cluster, limits, announce, waiting.Succeeded)
			announce = errors.Is(err, outboxstore.ErrDeposed)
		}
		if pg.Code(err) == "42501" && r.location.Last().Beat == 0 { // a missing grant
			return err
		} else if errors.Is(err, outboxstore.ErrDeposed) {
			r.config.Logger.Warn("relay is no longer active", "cause", err)
		} else if err := waiting.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// runTerm stands by until the lease is free, then publishes until something fails.
// It logs becoming active only if announce is set, so that an outage does not repeat the line.
func (r *Relay) runTerm(ctx context.Context, cluster *cluster, limits roundLimits, announce bool, reportHealthy func()) error {
	t := r.newTerm(ctx, cluster, limits, reportHealthy)
	defer t.end()
	if err := r.standBy(ctx, t, reportHealthy); err != nil {
		return err
	}
	if announce {
		r.config.Logger.Info("relay is active", "name", r.config.Name, "transactional", t.lease.Transactional())
	}
	r.instruments.active.Store(true)
	defer r.instruments.active.Store(false)
	return t.run()
}

func (r *Relay) standBy(ctx context.Context, t *term, reportHealthy func()) error {
	waiting := r.database.Waiter()
	for announced, confirmed := false, false; ; {
		if !confirmed {
			if err := r.location.Await(ctx, t.heartbeats.kafka()); err != nil {
				return err
			}
		}
		acquired, err := t.lease.Acquire(ctx, r.config.Name, r.config.sharedSettings())
		if confirmed = err == nil; err != nil {
			if err := waiting.Wait(ctx, err); err != nil {
				return err
			}
			continue
		}
		waiting.Succeeded()
		if acquired {
			return nil
		}
		if !announced {
			announced = true
			reportHealthy()
			r.config.Logger.Info("relay is standing by", "name", r.config.Name)
		}
		if err := outage.Sleep(ctx, standbyPoll); err != nil {
			return err
		}
	}
}
