package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/outbox"
)

// The pool that oncepost's own commands have by default.
const ordinaryPool = 10

type ordinaryCommand struct {
	Role   string        `help:"Set this role and a tenant for each message, as row-level security needs."`
	Lookup time.Duration `help:"Look each command up first, which takes this long."`
	Queue  bool          `help:"Queue the write, and send an event with no balance."`
}

// lookUp answers with the command itself, so that a result given to the wrong message shows in the balances.
func (o ordinaryCommand) lookUp(ctx context.Context, m *consumer.Message[command]) (command, error) {
	select {
	case <-time.After(o.Lookup):
		return m.Value, nil
	case <-ctx.Done():
		return command{}, ctx.Err()
	}
}

func (o ordinaryCommand) enterTenant(ctx context.Context, tx pgx.Tx, tenant string) error {
	if o.Role == "" {
		return nil
	}
	if _, err := tx.Exec(ctx, `set local role `+pgx.Identifier{o.Role}.Sanitize()); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `select set_config('app.tenant', $1, true)`, tenant)
	return err
}

func (o ordinaryCommand) Run(ctx context.Context, opts *options) error {
	pool, err := opts.pool(ctx, ordinaryPool)
	if err != nil {
		return err
	}
	defer pool.Close()
	metrics, err := prometheus.New()
	if err != nil {
		return err
	}
	events, err := outbox.New(outbox.Config{})
	if err != nil {
		return err
	}
	apply := func(ctx context.Context, tx pgx.Tx, m *consumer.Message[command]) error {
		if err := o.enterTenant(ctx, tx, m.Tenant); err != nil {
			return err
		}
		write := m.Value.apply
		if o.Queue {
			write = m.Value.queue
		}
		value, err := write(ctx, tx)
		if err != nil {
			return err
		}
		return events.Enqueue(ctx, tx, outbox.Event{Type: "AccountCredited", Topic: opts.EventsTopic, Key: []byte(m.Value.AccountID), Value: value})
	}
	handler := consumer.Handle(consumer.JSON, apply)
	if o.Lookup > 0 {
		handler = consumer.HandleWithLookup(consumer.JSON, o.lookUp, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[command], found command) error {
			m.Value = found
			return apply(ctx, tx, m)
		})
	}
	c, err := consumer.New(pool, consumer.Config{
		Brokers: opts.Brokers, Group: opts.Group, Topics: []string{opts.Topic}, Name: "ledger",
		Identity: consumer.JSONField("message_id"), MeterProvider: metric.NewMeterProvider(metric.WithReader(metrics)),
		Handler: handler,
	})
	if err != nil {
		return err
	}
	if err := opts.announce(); err != nil {
		return err
	}
	return c.Run(ctx)
}
