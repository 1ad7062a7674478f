package apply

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/pg"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// MaxBatchSize is the highest Config.BatchSize.
const MaxBatchSize = 100_000

// Config has the settings of the same names in consumer.Config, which documents
// them. They must already be checked, and have their defaults.
type Config struct {
	Name, Group string
	Topics      []string
	Schema      pg.Schema
	// BatchHandler says that all messages, tombstones aside, go to one batch handler, which has asked to share its transaction.
	BatchHandler bool

	TopicsShareIDs, DisableHolding, HoldFailedOnly bool
	MaxAttempts, MaxFailures, MaxHeld              int
	MaxQuarantined                                 int
	MaxQuarantineBytes                             int64
	Retry                                          positionstore.Schedule
	Timeout, RetryDelay, BatchTime                 time.Duration
	Concurrency, BatchSize                         int
	Isolation                                      pgx.TxIsoLevel

	Logger         *slog.Logger
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// Applier applies one consumer's batches. All its partitions use it at once.
type Applier struct {
	config      Config
	pool        *pgxpool.Pool
	inbox       *inboxstore.Store
	positions   *positionstore.Store
	limiter     *batchLimiter
	sharing     *sharing
	instruments *instruments
	// originals is the last that any partition read.
	originals atomic.Pointer[Originals]
}

// New does not use the database.
func New(pool *pgxpool.Pool, config Config) (*Applier, error) {
	instruments, err := newInstruments(&config)
	if err != nil {
		return nil, err
	}
	return &Applier{
		config: config, pool: pool, instruments: instruments,
		inbox: inboxstore.NewStore(config.Schema, config.Name), positions: positionstore.NewStore(config.Schema),
		limiter: newBatchLimiter(config.Concurrency),
		sharing: &sharing{batchHandler: config.BatchHandler, logger: config.Logger},
	}, nil
}

// Acquire waits until the caller may open a transaction. It must then call [Applier.Release].
func (a *Applier) Acquire(ctx context.Context) (Permit, error) { return a.limiter.acquire(ctx) }

// Release gives the permit back.
func (a *Applier) Release(permit Permit) { a.limiter.release(permit) }

// NextBatchSize is the most records that the bisector's next batch may have.
func (a *Applier) NextBatchSize(permit Permit, bisector *Bisector) int {
	if !a.sharing.allowed() {
		return 1
	}
	return bisector.size(permit.size(a.config.BatchSize))
}

// LogSummary logs how many records had each outcome since its last call, if any did.
func (a *Applier) LogSummary() { a.instruments.logSummary() }
