package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/readiness"
)

// ServiceFlags holds the flags of a long-running command, which embeds it.
type ServiceFlags struct {
	AdminListen string        `env:"ONCEPOST_ADMIN_LISTEN" placeholder:"ADDR" help:"Serve /metrics, /healthz and /readyz here. A bare :PORT binds loopback; off when empty."`
	GracePeriod time.Duration `env:"ONCEPOST_GRACE_PERIOD" default:"25s" help:"How long a clean stop may take after SIGTERM."`
}

// Needs says which servers a service works with.
type Needs int

// The servers that a service can need.
const (
	NeedsDatabase Needs = iota
	NeedsDatabaseAndKafka
)

// Service is what a long-running command hands to the library's configs.
type Service struct {
	Pool           *pgxpool.Pool
	Schema         string
	Brokers        []string // empty unless Kafka is needed
	KafkaOptions   []kgo.Opt
	Logger         *slog.Logger
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider

	// health is nil without --admin-listen.
	health *readiness.Handler
}

// Serve sets up connections, telemetry and the admin listener, and calls run,
// which should return soon after ctx ends. A stop within the grace period is a
// success.
func (f ServiceFlags) Serve(ctx context.Context, app *App, needs Needs, run func(context.Context, *Service) error) error {
	if f.GracePeriod <= 0 {
		return errors.New("--grace-period must be above zero")
	}
	done := make(chan error, 1)
	go func() { done <- f.serve(ctx, app, needs, run) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		app.Logger.Info("stopping", "grace_period", f.GracePeriod)
		select {
		case err = <-done:
		case <-time.After(f.GracePeriod):
			return fmt.Errorf("still busy %s after the signal, so unfinished work is left to be done again; raise --grace-period to wait longer", f.GracePeriod)
		}
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (f ServiceFlags) serve(ctx context.Context, app *App, needs Needs, run func(context.Context, *Service) error) (err error) {
	service := &Service{Schema: app.Schema.String(), Logger: app.Logger}
	if service.Pool, err = app.pool(ctx, true, app.Database.PoolSize); err != nil {
		return err
	}
	defer closeSoon(service.Pool)
	if needs == NeedsDatabaseAndKafka {
		if service.Brokers, service.KafkaOptions, err = app.Kafka.Options(); err != nil {
			return err
		}
	}
	providers, err := startTelemetry(ctx, app, f.AdminListen != "")
	if err != nil {
		return err
	}
	defer providers.flush(ctx)
	service.MeterProvider, service.TracerProvider = providers.meters, providers.tracers
	if f.AdminListen != "" {
		stop, err := service.listenAdmin(ctx, app, f.AdminListen, providers.metrics)
		if err != nil {
			return err
		}
		defer stop()
	}
	return run(ctx, service)
}

// closeSoon closes the pool, and gives up after a second: closing blocks if the server has gone silent.
func closeSoon(pool *pgxpool.Pool) {
	closed := make(chan struct{})
	go func() { pool.Close(); close(closed) }()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}
