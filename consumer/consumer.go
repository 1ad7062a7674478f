package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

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
	config      Config
	pool        *pgxpool.Pool
	schema      pg.Schema
	receipts    *inboxstore.Store
	partitions  *positionstore.Store
	names       *namestore.Store
	turns       *turns
	sharing     *sharing
	logger      *slog.Logger
	instruments *instruments

	databaseOutage, kafkaOutage, workOutage *outage.Log

	nameDefaulted bool
	presence      *presence
	// registeredAs is the first name, once the database has accepted the consumer.
	registeredAs atomic.Pointer[string]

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
	instruments, err := newInstruments(config, schema, logger)
	if err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	return &Consumer{
		config: config, pool: pool, schema: schema, logger: logger, instruments: instruments,
		receipts: inboxstore.NewStore(schema, config.Name), partitions: positionstore.NewStore(schema), turns: newTurns(config.Concurrency),
		names: namestore.NewStore(schema), nameDefaulted: nameDefaulted, presence: newPresence(pool, schema, &config),
		sharing:        &sharing{ordinary: config.Handler.one != nil, logger: logger},
		databaseOutage: outage.NewLog(logger, "PostgreSQL"), kafkaOutage: outage.NewLog(logger, "Kafka"),
		workOutage: outage.NewLog(logger, "partitions"),
	}, nil
}

// Run consumes until ctx ends, and then returns nil. Open transactions roll
// back, at no cost in attempts, and Run waits for their handlers to return.
//
// It waits out any outage. It fails at the start on what waiting cannot mend,
// such as a schema that needs migrating, a refused password or [ErrNewName].
// Later it fails only if it loses its name or its group: see [ErrRenamed] and
// [ErrGroupBound].
func (c *Consumer) Run(ctx context.Context) error {
	if !c.running.CompareAndSwap(false, true) {
		return errors.New("consumer: Run is already running")
	}
	defer c.running.Store(false)
	defer c.presence.run(ctx)()
	if err := c.run(ctx); ctx.Err() == nil {
		return fmt.Errorf("consumer: %w", err)
	}
	return nil
}

func (c *Consumer) run(ctx context.Context) error {
	if err := installstore.AwaitReady(ctx, c.pool, c.schema, c.logger); err != nil {
		return err
	}
	gauges, err := c.instruments.observe(c)
	if err != nil {
		return err
	}
	defer func() { _ = gauges.Unregister() }()

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Pruning records the retention, and nothing may be stored for a refused name.
	registered := sync.OnceFunc(func() { background.Go(func() { c.prune(ctx) }) })

	for first := true; ctx.Err() == nil; first = false {
		if err := c.runSession(ctx, first, registered); err != nil {
			return err
		}
	}
	return nil
}

const (
	pruneEvery = time.Minute
	// Pruning rests for twice as long as it works, leaving most of the database to live traffic.
	pruneRest = 2
)

func (c *Consumer) prune(ctx context.Context) {
	waiting := c.databaseOutage.Waiter()
	every := pruneEvery
	if c.config.Retention > 0 {
		// Until this consumer's window is stored, an older and shorter one may be there.
		if waiting.Until(ctx, func() error { return c.receipts.SetRetention(ctx, c.pool, c.config.Retention) }) != nil {
			return
		}
		every = min(every, max(c.config.Retention, time.Second))
	}
	for ctx.Err() == nil {
		removed, err := c.receipts.Prune(ctx, c.pool, pruneRest, nil)
		c.instruments.pruned.Add(ctx, removed, c.instruments.name)
		if err != nil && ctx.Err() == nil {
			c.databaseOutage.Failed(fmt.Errorf("prune receipts: %w", err))
		}
		_ = outage.Sleep(ctx, every)
	}
}
