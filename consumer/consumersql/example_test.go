package consumersql_test

import (
	"context"
	"database/sql"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/consumersql"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/outbox"
)

type Order struct {
	ID    string `json:"id"`
	Total int64  `json:"total"`
}

// consume runs the handler until it has taken the records.
func consume(env *exampleenv.Env, handler consumer.Handler, records ...*kgo.Record) {
	env.UseOwnKafka("billing", "orders")
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: "billing", Topics: []string{"orders"}, Identity: consumer.Header("id"), Handler: handler,
	})).Run)
	env.Deliver("orders", records...)
}

// Each order raises one invoice and one event, however often it is delivered.
func ExampleHandle() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()
	events := exampleenv.Must(outbox.New(outbox.Config{}))

	handler := consumersql.Handle(consumer.JSON, func(ctx context.Context, tx *sql.Tx, m *consumer.Message[Order]) error {
		if _, err := tx.ExecContext(ctx, `insert into invoice values ($1, $2)`, m.Value.ID, m.Value.Total); err != nil {
			return err
		}
		return events.EnqueueSQL(ctx, tx, outbox.Event{Type: "InvoiceRaised", Topic: "invoices", Key: m.Record.Key, Value: m.Record.Value})
	})

	consume(env, handler,
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1"),
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1"))
	env.Print("invoice", `select * from invoice`)
	env.PrintOutbox()
	// Output:
	// invoice: o-1 30
	// event: InvoiceRaised o-1 {"id": "o-1", "total": 30}
}

// One statement writes a whole batch. Slices bind as arrays.
func ExampleHandleBatch() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()

	handler := consumersql.HandleBatch(consumer.JSON, func(ctx context.Context, tx *sql.Tx, messages []*consumer.Message[Order]) error {
		var ids []string
		var totals []int64
		for _, m := range messages {
			ids, totals = append(ids, m.Value.ID), append(totals, m.Value.Total)
		}
		_, err := tx.ExecContext(ctx, `insert into invoice select * from unnest($1::text[], $2::bigint[])`, ids, totals)
		return err
	})

	consume(env, handler,
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1"),
		exampleenv.Record("o-2", `{"id": "o-2", "total": 12}`, "id=m-2"))
	env.Print("invoice", `select * from invoice order by order_id`)
	// Output:
	// invoice: o-1 30
	// invoice: o-2 12
}

// The tax is looked up before the transaction, which gets the result.
func ExampleHandleWithLookup() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint, tax bigint)`)
	defer env.Close()

	askTaxService := func(_ context.Context, m *consumer.Message[Order]) (int64, error) { return m.Value.Total / 5, nil }
	handler := consumersql.HandleWithLookup(consumer.JSON, askTaxService, func(ctx context.Context, tx *sql.Tx, m *consumer.Message[Order], tax int64) error {
		_, err := tx.ExecContext(ctx, `insert into invoice values ($1, $2, $3)`, m.Value.ID, m.Value.Total, tax)
		return err
	})

	consume(env, handler, exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1"))
	env.Print("invoice", `select * from invoice`)
	// Output:
	// invoice: o-1 30 6
}

// A batch gets the results of its lookups in the order of its messages.
func ExampleHandleBatchWithLookup() {
	env := exampleenv.New(`create table tax (order_id text, amount bigint)`)
	defer env.Close()

	askTaxService := func(_ context.Context, m *consumer.Message[Order]) (int64, error) { return m.Value.Total / 5, nil }
	handler := consumersql.HandleBatchWithLookup(consumer.JSON, askTaxService,
		func(ctx context.Context, tx *sql.Tx, messages []*consumer.Message[Order], taxes []int64) error {
			var ids []string
			for _, m := range messages {
				ids = append(ids, m.Value.ID)
			}
			_, err := tx.ExecContext(ctx, `insert into tax select * from unnest($1::text[], $2::bigint[])`, ids, taxes)
			return err
		})

	consume(env, handler,
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1"),
		exampleenv.Record("o-2", `{"id": "o-2", "total": 10}`, "id=m-2"))
	env.Print("tax", `select * from tax order by order_id`)
	// Output:
	// tax: o-1 6
	// tax: o-2 2
}

// A copy of a compacted topic loses a row when its key is deleted.
func ExampleOnTombstone() {
	env := exampleenv.New(`create table orders (id text, total bigint)`)
	defer env.Close()

	store := func(ctx context.Context, tx *sql.Tx, m *consumer.Message[Order]) error {
		_, err := tx.ExecContext(ctx, `insert into orders values ($1, $2)`, m.Value.ID, m.Value.Total)
		return err
	}
	remove := func(ctx context.Context, tx *sql.Tx, m *consumer.Message[consumer.Tombstone]) error {
		_, err := tx.ExecContext(ctx, `delete from orders where id = $1`, string(m.Record.Key))
		return err
	}
	handler := consumersql.OnTombstone(consumersql.Handle(consumer.JSON, store), remove)

	consume(env, handler,
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1"),
		exampleenv.Record("o-2", `{"id": "o-2", "total": 12}`, "id=m-2"),
		&kgo.Record{Key: []byte("o-1")})
	env.Print("order", `select * from orders`)
	// Output:
	// order: o-2 12
}
