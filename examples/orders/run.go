package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/examples/orders/store"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// run serves until ctx ends or one of the parts cannot start.
func run(ctx context.Context, s settings, listener net.Listener) error {
	pool, err := pgxpool.New(ctx, s.DatabaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	// With more than one instance, do this in a deploy step.
	if err := migrate(ctx, pool); err != nil {
		return err
	}
	orders, err := newShop(s)
	if err != nil {
		return err
	}

	messages, err := consumer.New(pool, orders.consumerConfig(s))
	if err != nil {
		return err
	}
	publisher, err := relay.New(pool, relay.Config{Brokers: s.Brokers})
	if err != nil {
		return err
	}

	effects, err := orders.effectConfig(s)
	if err != nil {
		return err
	}
	payouts, err := effect.New(pool, effects)
	if err != nil {
		return err
	}

	// A name of its own keeps clients' keys apart from producers' message IDs.
	requests, err := inbox.New(pool, inbox.Config{Consumer: "orders-http"})
	if err != nil {
		return err
	}
	once, err := inboxhttp.New(requests, inboxhttp.Config{
		Tenant: func(*http.Request) string { return "default" },
		// This service stands behind a proxy that authenticates users and sets the header.
		Caller: func(r *http.Request) string { return r.Header.Get("X-Forwarded-User") },
	})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /orders", once.Handle(orders.handleRequest))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second}

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return messages.Run(ctx) })
	parts.Go(func() error { return publisher.Run(ctx) })
	parts.Go(func() error { return payouts.Run(ctx) })
	parts.Go(func() error { return requests.Run(ctx) })
	parts.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	parts.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	return parts.Wait()
}

func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	if err := migrations.Apply(ctx, pool, ""); err != nil {
		return err
	}
	_, err := pool.Exec(ctx, store.Schema)
	return err
}

func newShop(s settings) (shop, error) {
	events, err := outbox.New(outbox.Config{Source: "/orders"})
	if err != nil {
		return shop{}, err
	}
	effects, err := effect.NewQueue(effect.QueueConfig{})
	return shop{events: events, effects: effects, topics: s.Topics, payWithin: s.PayWithin}, err
}

// consumerConfig leaves Identity at its default, CloudEvents, which is also how the relay sends a timer's event.
func (s shop) consumerConfig(from settings) consumer.Config {
	return consumer.Config{
		Brokers: from.Brokers, Group: from.Group, Topics: []string{s.topics.Checkouts, s.topics.Payments, s.topics.Timeouts},
		Handler: s.routes(),
	}
}

func (s shop) effectConfig(from settings) (effect.Config, error) {
	charges, chargesErr := providerAt(from.ChargesURL)
	refunds, refundsErr := providerAt(from.RefundsURL)
	return effect.Config{Kinds: []effect.Kind{
		{Name: "charge", Provider: charges, FollowUp: s.charged},
		{Name: "refund", Provider: refunds, FollowUp: s.refunded},
	}}, errors.Join(chargesErr, refundsErr)
}

func providerAt(url string) (effect.Provider, error) {
	client, err := effect.NewHTTP(effect.HTTPConfig{URL: url})
	if err != nil {
		return effect.Provider{}, err
	}
	return effect.Provider{Call: client.Call, Lookup: client.Lookup, KeyLifetime: 24 * time.Hour}, nil
}
