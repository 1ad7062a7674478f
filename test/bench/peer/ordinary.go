package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/outbox"
)

// The pool that oncepost's own commands have by default.
const ordinaryPool = 10

type ordinaryCommand struct{}

func (ordinaryCommand) Run(ctx context.Context, opts *options) error {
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
	c, err := consumer.New(pool, consumer.Config{
		Brokers: opts.Brokers, Group: opts.Group, Topics: []string{opts.Topic}, Name: "ledger",
		Identity: consumer.JSONField("message_id"), MeterProvider: metric.NewMeterProvider(metric.WithReader(metrics)),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[command]) error {
			value, err := m.Value.apply(ctx, tx)
			if err != nil {
				return err
			}
			return events.Enqueue(ctx, tx, outbox.Event{Type: "AccountCredited", Topic: opts.EventsTopic, Key: []byte(m.Value.AccountID), Value: value})
		}),
	})
	if err != nil {
		return err
	}
	if err := opts.announce(); err != nil {
		return err
	}
	return c.Run(ctx)
}
