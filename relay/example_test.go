package relay_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// A relay publishes committed events, each key's in order. "oncepost relay" runs
// the same thing as a process of its own.
func Example() {
	env := exampleenv.New()
	defer env.Close()
	ctx, orders, events := context.Background(), env.Topic(), exampleenv.Must(outbox.New(outbox.Config{}))

	r := exampleenv.Must(relay.New(env.Pool, relay.Config{Brokers: env.Brokers}))
	env.Start(r.Run)

	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		return events.Enqueue(ctx, tx,
			outbox.Event{Topic: orders, Type: "OrderPaid", Key: []byte("o-1"), Value: []byte(`{"state": "paid"}`)},
			outbox.Event{Topic: orders, Type: "OrderShipped", Key: []byte("o-1"), Value: []byte(`{"state": "shipped"}`)})
	}))

	for _, record := range env.Consume(orders, 2) {
		fmt.Printf("%s %s\n", record.Key, record.Value)
	}
	// Output:
	// o-1 {"state": "paid"}
	// o-1 {"state": "shipped"}
}

// By default an event is a CloudEvent in binary mode, with its attributes in
// headers. A reader recognises a repeat by ce_id.
func Example_headers() {
	env := exampleenv.New()
	defer env.Close()
	orders := env.Topic()

	env.Start(exampleenv.Must(relay.New(env.Pool, relay.Config{Brokers: env.Brokers})).Run)
	env.Exec(`select oncepost.enqueue('` + orders + `', 'OrderPaid', 'o-1', '{}', id => 'e-1', source => '/orders')`)

	for _, header := range env.Consume(orders, 1)[0].Headers {
		if header.Key != "ce_time" { // when it was enqueued
			fmt.Printf("%s: %s\n", header.Key, header.Value)
		}
	}
	// Unordered output:
	// ce_specversion: 1.0
	// ce_id: e-1
	// ce_source: /orders
	// ce_type: OrderPaid
	// content-type: application/json
}
