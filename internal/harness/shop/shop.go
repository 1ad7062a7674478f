// Package shop is a small order service that puts something in every state that
// an operator can see. The console shows it in make dev, and its tests work on it.
package shop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/outbox"
)

const (
	// Consumer is the worker's name.
	Consumer = "orders"
	// Checkout is that of the requests' inbox.
	Checkout = "checkout"
	// InvoiceLimit is the setting that Config.Invoices needs, for Kafka to refuse a long invoice.
	InvoiceLimit = "2000"
)

// Config says where the shop runs. The database must be migrated, and the caller runs a relay.
type Config struct {
	Pool    *pgxpool.Pool
	Brokers []string
	Group   string
	// The topics must exist, and Invoices have a max.message.bytes of [InvoiceLimit].
	Commands, Events, Invoices string
	// Note goes into every value, header, result, payload, answer and error text.
	Note   string
	Logger *slog.Logger
}

// Shop is the service.
type Shop struct {
	Config
	events  *outbox.Outbox
	effects *effect.Queue
}

// New creates the shop's table.
func New(ctx context.Context, config Config) (*Shop, error) {
	events, outboxErr := outbox.New(outbox.Config{})
	effects, queueErr := effect.NewQueue(effect.QueueConfig{})
	_, err := config.Pool.Exec(ctx, `
		create table if not exists shop_order (id text primary key, total bigint not null check (total > 0), shipments integer not null default 0)`)
	return &Shop{config, events, effects}, errors.Join(outboxErr, queueErr, err)
}

// Run runs the worker and the effect runner until ctx ends.
func (s *Shop) Run(ctx context.Context) error {
	worker, err := consumer.New(s.Pool, consumer.Config{
		Brokers: s.Brokers, Group: s.Group, Name: Consumer, Topics: []string{s.Commands}, Identity: consumer.Header("id"),
		Handler: consumer.Handle(consumer.JSON, s.handle), MaxAttempts: 1, RetryInterval: 10 * time.Minute, Logger: s.Logger,
	})
	if err != nil {
		return err
	}
	runner, err := effect.New(s.Pool, effect.Config{Logger: s.Logger, Kinds: []effect.Kind{
		{Name: "charge", Provider: effect.Provider{Call: s.charge, KeyLifetime: 24 * time.Hour}, FollowUp: s.charged, MinBackoff: 10 * time.Minute},
		{Name: "email", Provider: effect.Provider{Call: s.email}},
	}})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return worker.Run(ctx) })
	group.Go(func() error { return runner.Run(ctx) })
	return group.Wait()
}

// command is a record's value, and the payload of what it leads to.
type command struct {
	Action string `json:"action"`
	Order  string `json:"order"`
	Total  int64  `json:"total,omitzero"`
	// Trouble names what is to go wrong with it.
	Trouble string `json:"trouble,omitzero"`
	Note    string `json:"note"`
}

func (s *Shop) handle(ctx context.Context, tx pgx.Tx, m *consumer.Message[command]) error {
	c := m.Value
	m.SetResult(fmt.Appendf(nil, `{"done": %q, "note": %q}`, c.Action, c.Note))
	switch {
	case c.Trouble == "warehouse":
		return fmt.Errorf("the warehouse has no stock record for %s (%s)", c.Order, c.Note)
	case c.Trouble == "currency":
		return consumer.Permanent(fmt.Errorf("%s is in a currency that the shop does not take (%s)", c.Order, c.Note))
	case c.Trouble == "blocked":
		m.Refuse(fmt.Appendf(nil, `{"refused": "the customer is blocked", "note": %q}`, c.Note))
		return nil
	case c.Action == "place":
		return s.place(ctx, tx, c)
	}
	shipped, err := tx.Exec(ctx, `update shop_order set shipments = shipments + 1 where id = $1`, c.Order)
	if err != nil {
		return err
	}
	if shipped.RowsAffected() == 0 {
		return consumer.Postpone(time.Hour, fmt.Errorf("%s has not been placed yet (%s)", c.Order, c.Note))
	}
	return s.events.Enqueue(ctx, tx, s.event(s.Events, "OrderShipped", c))
}

func (s *Shop) place(ctx context.Context, tx pgx.Tx, c command) error {
	if _, err := tx.Exec(ctx, `insert into shop_order (id, total) values ($1, $2)`, c.Order, c.Total); err != nil {
		return err
	}
	invoice := s.event(s.Invoices, "InvoiceRaised", c)
	if c.Trouble == "invoice" {
		invoice.Value = append(invoice.Value, noise(3000)...)
	}
	_, err := s.effects.Enqueue(ctx, tx, effect.Effect{Kind: "charge", Name: "charge-" + c.Order, Payload: c.encode()})
	return errors.Join(err, s.events.Enqueue(ctx, tx, s.event(s.Events, "OrderPlaced", c), invoice),
		s.events.Schedule(ctx, tx, outbox.Timer{Name: "expire-" + c.Order, After: 24 * time.Hour, Event: s.event(s.Events, "OrderExpired", c)}))
}

func (s *Shop) event(topic, eventType string, c command) outbox.Event {
	return outbox.Event{Topic: topic, Type: eventType, Key: []byte(c.Order), Value: c.encode(), Headers: []outbox.Header{{Name: "note", Value: []byte(c.Note)}}}
}

func (s *Shop) charge(_ context.Context, e effect.Effect) (effect.Answer, error) {
	c := decode(e.Payload)
	if c.Trouble == "bank" {
		return effect.Answer{}, fmt.Errorf("the bank answered 503 (%s)", c.Note)
	}
	declined := c.Trouble == "card"
	return effect.Answer{Declined: declined, Body: fmt.Appendf(nil, `{"declined": %t, "amount": %d, "note": %q}`, declined, c.Total, c.Note)}, nil
}

// charged leaves a declined order's timer waiting.
func (s *Shop) charged(ctx context.Context, tx pgx.Tx, e effect.Effect, answer effect.Answer) error {
	c := decode(e.Payload)
	if answer.Declined {
		return s.events.Enqueue(ctx, tx, s.event(s.Events, "PaymentDeclined", c))
	}
	err := errors.Join(s.events.Unschedule(ctx, tx, "expire-"+c.Order), s.events.Enqueue(ctx, tx, s.event(s.Events, "OrderPaid", c)))
	if err != nil || c.Trouble != "email" {
		return err
	}
	_, receiptErr := s.effects.Enqueue(ctx, tx, effect.Effect{Kind: "email", Name: "receipt-" + c.Order, Payload: e.Payload})
	_, reviewErr := s.effects.Enqueue(ctx, tx, effect.Effect{Kind: "email", Name: "review-" + c.Order, Payload: e.Payload, After: 72 * time.Hour})
	return errors.Join(receiptErr, reviewErr)
}

// email loses its reply, and its provider knows no keys, so the effect ends as unknown.
func (s *Shop) email(_ context.Context, e effect.Effect) (effect.Answer, error) {
	return effect.Answer{}, fmt.Errorf("the mail server hung up before it answered (%s)", decode(e.Payload).Note)
}
