package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

type Order struct {
	ID    string `json:"id"`
	Total int64  `json:"total"`
}

func bill(ctx context.Context, pool *pgxpool.Pool, brokers []string) error {
	events, err := outbox.New(outbox.Config{})
	if err != nil {
		return err
	}
	c, err := consumer.New(pool, consumer.Config{
		Brokers: brokers, Group: "billing", Topics: []string{"orders"},
		Identity: consumer.Header("id"),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			if _, err := tx.Exec(ctx, `insert into invoice (order_id, total) values ($1, $2)`, m.Value.ID, m.Value.Total); err != nil {
				return err
			}
			return events.Enqueue(ctx, tx, outbox.Event{
				Type: "InvoiceRaised", Topic: "invoices", Key: []byte(m.Value.ID), Value: m.Record.Value,
			})
		}),
	})
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

// Each order raises one invoice and one event, however often it is delivered.
// The function bill is the one in the README.
func Example() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()
	env.UseOwnKafka("billing", "orders", "invoices")

	env.Start(func(ctx context.Context) error { return bill(ctx, env.Pool, env.Brokers) })
	env.Start(exampleenv.Must(relay.New(env.Pool, relay.Config{Brokers: env.Brokers})).Run)
	env.Deliver("orders",
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1"),
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`, "id=m-1"), // the producer retried
		exampleenv.Record("o-2", `{"id": "o-2", "total": 12}`, "id=m-2"))

	env.Print("invoice", `select * from invoice order by order_id`)
	for _, event := range env.Consume("invoices", 2) {
		fmt.Printf("published: %s\n", event.Value)
	}
	// Output:
	// invoice: o-1 30
	// invoice: o-2 12
	// published: {"id": "o-1", "total": 30}
	// published: {"id": "o-2", "total": 12}
}

// A handler makes its change through tx, which also stores the message's receipt.
func ExampleHandle() {
	env := exampleenv.New(`create table revenue as select 0 as total`)
	defer env.Close()
	orders := env.Topic()

	c := exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			_, err := tx.Exec(ctx, `update revenue set total = total + $1`, m.Value.Total)
			return err
		}),
	}))
	env.Start(c.Run)
	env.Deliver(orders,
		exampleenv.Record("ada", `{"id": "o-1", "total": 30}`),
		exampleenv.Record("bob", `{"id": "o-2", "total": 12}`))

	env.Print("revenue", `select total from revenue`)
	// Output:
	// revenue: 42
}

// One statement serves the whole batch, and each event names its message.
func ExampleHandleBatch() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()
	orders, events := env.Topic(), exampleenv.Must(outbox.New(outbox.Config{}))

	raiseInvoices := func(ctx context.Context, tx pgx.Tx, batch []*consumer.Message[Order]) error {
		var ids []string
		var totals []int64
		for _, m := range batch {
			ids, totals = append(ids, m.Value.ID), append(totals, m.Value.Total)
			event := outbox.Event{Type: "InvoiceRaised", Topic: "invoices", Key: []byte(m.Value.ID), Value: m.Record.Value}
			if err := events.Enqueue(m.Context(ctx), tx, event); err != nil {
				return err
			}
		}
		_, err := tx.Exec(ctx, `insert into invoice select * from unnest($1::text[], $2::bigint[])`, ids, totals)
		return err
	}
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"), Handler: consumer.HandleBatch(consumer.JSON, raiseInvoices),
	})).Run)
	env.Deliver(orders,
		exampleenv.Record("ada", `{"id": "o-1", "total": 30}`),
		exampleenv.Record("bob", `{"id": "o-2", "total": 12}`))

	env.Print("invoice", `select * from invoice order by order_id`)
	env.PrintOutbox()
	// Output:
	// invoice: o-1 30
	// invoice: o-2 12
	// event: InvoiceRaised o-1 {"id": "o-1", "total": 30}
	// event: InvoiceRaised o-2 {"id": "o-2", "total": 12}
}

// A refusal is an outcome, not an error. It is final: the same message is not
// tried again, even when it would now succeed.
func ExampleMessage_Refuse() {
	env := exampleenv.New(`create table account as select 20 as balance`)
	defer env.Close()
	orders := env.Topic()

	pay := func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
		paid, err := tx.Exec(ctx, `update account set balance = balance - $1 where balance >= $1`, m.Value.Total)
		if err == nil && paid.RowsAffected() == 0 {
			m.Refuse([]byte("insufficient funds"))
		}
		return err
	}
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"), Handler: consumer.Handle(consumer.JSON, pay),
	})).Run)
	env.Deliver(orders, exampleenv.Record("ada", `{"id": "o-1", "total": 30}`))
	env.Exec(`update account set balance = 100`)
	env.Deliver(orders, exampleenv.Record("ada", `{"id": "o-1", "total": 30}`))

	env.Print("refused", `select message_id, convert_from(result, 'UTF8') from oncepost.receipt where refused`)
	env.Print("balance", `select balance from account`)
	// Output:
	// refused: o-1 insufficient funds
	// balance: 100
}

// The same ID with the same content is a duplicate, and is dropped. With other
// content it is a conflict, and goes to quarantine. Neither reaches the handler.
func Example_duplicatesAndConflicts() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()
	orders := env.Topic()

	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"), Handler: consumer.Handle(consumer.JSON, insertInvoice),
	})).Run)
	env.Deliver(orders,
		exampleenv.Record("ada", `{"id": "o-1", "total": 30}`),
		exampleenv.Record("ada", `{"total":30,"id":"o-1"}`), // JSON is compared by its meaning
		exampleenv.Record("ada", `{"id": "o-1", "total": 99}`))

	env.Print("invoice", `select * from invoice`)
	env.Print("quarantined", `select message_id, reason from oncepost.quarantine`)
	// Output:
	// invoice: o-1 30
	// quarantined: o-1 conflict
}

func insertInvoice(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
	_, err := tx.Exec(ctx, `insert into invoice (order_id, total) values ($1, $2)`, m.Value.ID, m.Value.Total)
	return err
}

// A message that fails goes to quarantine, and later messages of its key are held
// behind it. Other keys go on. Permanent skips the retries that come first.
func ExamplePermanent() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()
	orders := env.Topic()

	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			if m.Value.Total < 0 {
				return consumer.Permanent(errors.New("the total is negative"))
			}
			return insertInvoice(ctx, tx, m)
		}),
	})).Run)
	env.Deliver(orders,
		exampleenv.Record("ada", `{"id": "o-1", "total": -30}`),
		exampleenv.Record("ada", `{"id": "o-2", "total": 5}`),
		exampleenv.Record("bob", `{"id": "o-3", "total": 12}`))

	env.Print("invoice", `select * from invoice`)
	env.Print("quarantined", `select message_id, reason from oncepost.quarantine order by message_id`)
	// Output:
	// invoice: o-3 12
	// quarantined: o-1 failed
	// quarantined: o-2 held
}

// A payment that arrives before its invoice waits, and applies once the invoice is there.
func ExamplePostpone() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint, paid boolean default false)`)
	defer env.Close()
	orders, payments := env.Topic(), env.Topic()

	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders, payments},
		Identity: consumer.Key(),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			if m.Record.Topic == orders {
				_, err := tx.Exec(ctx, `insert into invoice values ($1, $2)`, m.Value.ID, m.Value.Total)
				return err
			}
			tag, err := tx.Exec(ctx, `update invoice set paid = true where order_id = $1`, m.Value.ID)
			if err == nil && tag.RowsAffected() == 0 {
				return consumer.Postpone(200*time.Millisecond, errors.New("its order has not arrived"))
			}
			return err
		}),
	})).Run)
	env.Deliver(payments, exampleenv.Record("payment-1", `{"id": "o-1", "total": 30}`))
	env.Print("waiting", `select message_id, reason, cause from oncepost.quarantine`)

	env.Deliver(orders, exampleenv.Record("order-1", `{"id": "o-1", "total": 30}`))
	env.Await(`exists (select from invoice where paid)`)
	env.Print("invoice", `select * from invoice`)
	// Output:
	// waiting: payment-1 postponed its order has not arrived
	// invoice: o-1 30 t
}

// IDs are unique within a tenant. A handler may take a role and set its tenant
// for row-level security: neither reaches the next message of the batch.
func Example_roleAndTenant() {
	env := exampleenv.New(`
		create table invoice (tenant text default current_setting('app.tenant'), order_id text, total bigint);
		alter table invoice enable row level security;
		create policy own_rows on invoice using (tenant = current_setting('app.tenant'))`)
	defer env.Close()
	orders, role := env.Topic(), env.Role()
	env.Exec(`grant select, insert on invoice to ` + role)

	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"), Tenant: consumer.Header("tenant"),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			if _, err := tx.Exec(ctx, `select set_config('role', $1, true), set_config('app.tenant', $2, true)`, role, m.Tenant); err != nil {
				return err
			}
			if err := insertInvoice(ctx, tx, m); err != nil {
				return err
			}
			var visible string
			err := tx.QueryRow(ctx, `select 'sees a total of ' || sum(total) from invoice`).Scan(&visible)
			m.SetResult([]byte(visible))
			return err
		}),
	})).Run)
	env.Deliver(orders,
		exampleenv.Record("ada", `{"id": "o-1", "total": 30}`, "tenant=acme"),
		exampleenv.Record("bob", `{"id": "o-1", "total": 12}`, "tenant=zenith"))

	env.Print("receipt", `select tenant, message_id, convert_from(result, 'UTF8') from oncepost.receipt order by tenant`)
	// Output:
	// receipt: acme o-1 sees a total of 30
	// receipt: zenith o-1 sees a total of 12
}

// A record with a key and a null value says that the key was deleted. It is
// handled in order with the key's other messages, and needs no ID.
func ExampleHandler_OnTombstone() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint)`)
	defer env.Close()
	orders := env.Topic()

	deleteInvoice := func(ctx context.Context, tx pgx.Tx, m *consumer.Message[consumer.Tombstone]) error {
		_, err := tx.Exec(ctx, `delete from invoice where order_id = $1`, string(m.Record.Key))
		return err
	}
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"),
		Handler:  consumer.Handle(consumer.JSON, insertInvoice).OnTombstone(deleteInvoice),
	})).Run)
	env.Deliver(orders,
		exampleenv.Record("o-1", `{"id": "o-1", "total": 30}`),
		exampleenv.Record("o-2", `{"id": "o-2", "total": 12}`),
		&kgo.Record{Key: []byte("o-1"), Value: nil})

	env.Print("invoice", `select * from invoice`)
	// Output:
	// invoice: o-2 12
}
