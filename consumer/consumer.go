package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/location"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// Consumer is one member of a consumer group.
type Consumer struct {
	healthSource
	config       Config
	pool         *pgxpool.Pool
	schema       pg.Schema
	pruning      *pruning
	positions    *positionstore.Store
	applier      *apply.Applier
	lookupLimits *lookupLimits
	registration *registration
	restores     *restoreRecorder
	location     *location.Monitor
	// id tells this member from the other owners of a partition.
	id          uuid.UUID
	logger      *slog.Logger
	instruments *instruments

	databaseOutage, kafkaOutage, workOutage *outage.Log

	// redecoded has a positionstore.Key for each partition whose unreadable records have been tried again.
	redecoded sync.Map

	running atomic.Bool
	session atomic.Pointer[session]
}

// New checks the settings. It uses neither server.
func New(pool *pgxpool.Pool, config Config) (*Consumer, error) {
	if pool == nil {
		return nil, errors.New("consumer: the pool is nil")
	}
	nameDefaulted := config.Name == ""
	schema, err := pg.ParseSchema(config.Schema)
	if err = errors.Join(err, config.complete(int(pool.Config().MaxConns))); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	logger := telemetry.Logger(config.Logger).With("consumer", config.Name)
	c := &Consumer{
		config: config, pool: pool, schema: schema, id: uuid.New(), logger: logger,
		positions:      positionstore.NewStore(schema),
		databaseOutage: outage.NewLog(logger, "PostgreSQL"), kafkaOutage: outage.NewLog(logger, "Kafka"),
		workOutage: outage.NewLog(logger, "partitions"), lookupLimits: newLookupLimits(&config),
	}
	if c.applier, err = apply.New(pool, config.forApply(schema, logger)); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	if c.instruments, err = newInstruments(&c.config); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	if c.healthSource, err = c.newHealthSource(); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	c.pruning = c.newPruning(inboxstore.NewStore(schema, config.Name))
	c.restores = &restoreRecorder{schema: schema, positions: c.positions, logger: logger, instruments: c.instruments}
	c.location = location.NewMonitor(pool, schema, "consumer group "+config.Group, func(uuid.UUID) string { return config.Group }, logger)
	c.registration = &registration{
		config: &c.config, names: namestore.NewStore(schema), nameDefaulted: nameDefaulted, local: newLocalConsumer(pool, schema, &c.config),
	}
	return c, nil
}

// Run consumes until ctx ends, and then returns nil. Open transactions roll
// back, at no cost in attempts, and Run waits a second for their handlers to return.
//
// It waits out any outage, and on a copy of the database it waits for an operator. It fails at the start on what waiting cannot mend,
// such as a schema that needs migrating, a refused password, a Kafka older than
// 2.8 or [ErrNewName]. Later it fails only if it loses its name or its group:
// see [ErrRenamed] and [ErrGroupBound]. It also fails while an operator removes the consumer, and waits while one resets it.
func (c *Consumer) Run(ctx context.Context) error {
	if !c.running.CompareAndSwap(false, true) {
		return errors.New("consumer: Run is already running")
	}
	defer c.running.Store(false)
	defer c.registration.local.run(ctx)()
	if err := c.run(ctx); ctx.Err() == nil {
		return fmt.Errorf("consumer: %w", err)
	}
	return nil
}

func (c *Consumer) run(ctx context.Context) error {
	if err := installstore.AwaitReady(ctx, c.pool, c.schema, c.logger); err != nil {
		return err
	}
	c.location.Announce(ctx)
	gauges, err := c.instruments.registerGauges(c.session.Load)
	if err != nil {
		return err
	}
	defer func() { _ = gauges.Unregister() }()
	defer installstore.WatchLostSessions(ctx, c.pool, c.schema, c.logger)()

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Pruning stores the retention under the name, so it starts only once the name is accepted.
	registered := sync.OnceFunc(func() { background.Go(func() { c.pruning.run(ctx) }) })

	for first := true; ctx.Err() == nil; first = false {
		if err := c.runSession(ctx, first, registered); err != nil {
			return err
		}
	}
	return nil
}
