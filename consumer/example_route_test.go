package consumer_test

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

// Each type has its own handler and its own Go type. An unknown one holds its key.
func ExampleRoute() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()
	orders := env.Topic()

	type Cancellation struct {
		Order string `json:"order"`
	}
	cancel := func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Cancellation]) error {
		_, err := tx.Exec(ctx, `delete from invoice where order_id = $1`, m.Value.Order)
		return err
	}
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.Header("id"),
		Handler: consumer.Route(consumer.Header("type"), map[string]consumer.Handler{
			"OrderPlaced":    consumer.Handle(consumer.JSON, insertInvoice),
			"OrderCancelled": consumer.Handle(consumer.JSON, cancel),
		}, consumer.Ignore("OrderViewed")),
	})).Run)
	env.Deliver(orders,
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1", "type=OrderPlaced"),
		exampleenv.Record("o-2", `{"id": "o-2", "total": 12}`, "id=m-2", "type=OrderPlaced"),
		exampleenv.Record("o-1", `{}`, "type=OrderViewed"),
		exampleenv.Record("o-1", `{"order": "o-1"}`, "id=m-3", "type=OrderCancelled"),
		exampleenv.Record("o-2", `{"order": "o-2"}`, "id=m-4", "type=OrderSplit"),
		exampleenv.Record("o-2", `{"order": "o-2"}`, "id=m-5", "type=OrderCancelled"))

	env.Print("invoice", `select * from invoice`)
	env.Print("quarantined", `select message_id, reason from oncepost.quarantine order by id`)
	// Output:
	// invoice: o-2 12
	// quarantined: m-4 undecodable
	// quarantined: m-5 held
}

// The three slow calls run at once, with no transaction open. The invoices are still raised in order.
func ExampleHandleWithLookup() {
	env := exampleenv.New(`create table invoice (number serial, order_id text, tax bigint)`)
	defer env.Close()
	orders := env.Topic()

	lookUpTax := func(ctx context.Context, m *consumer.Message[Order]) (int64, error) {
		select {
		case <-time.After(50 * time.Millisecond): // a call to a tax service
			return m.Value.Total / 5, nil
		case <-ctx.Done():
			return 0, consumer.Transient(ctx.Err())
		}
	}
	raiseInvoice := func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order], tax int64) error {
		_, err := tx.Exec(ctx, `insert into invoice (order_id, tax) values ($1, $2)`, m.Value.ID, tax)
		return err
	}
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"),
		Handler:  consumer.HandleWithLookup(consumer.JSON, lookUpTax, raiseInvoice),
	})).Run)
	env.Deliver(orders,
		exampleenv.Record("ada", `{"id": "o-1", "total": 30}`),
		exampleenv.Record("ada", `{"id": "o-2", "total": 10}`),
		exampleenv.Record("ada", `{"id": "o-3", "total": 55}`))

	env.Print("invoice", `select order_id, tax from invoice order by number`)
	// Output:
	// invoice: o-1 6
	// invoice: o-2 2
	// invoice: o-3 11
}

// Records with no ID each apply once. Two with the same content are two messages.
func ExampleOffset() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()
	orders := env.Topic()

	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.Offset(), Handler: consumer.Handle(consumer.JSON, insertInvoice),
	})).Run)
	env.Deliver(orders, exampleenv.Record("ada", `{"total": 30}`), exampleenv.Record("ada", `{"total": 30}`))

	env.Print("billed", `select sum(total)::bigint from invoice`)
	// Output:
	// billed: 60
}
