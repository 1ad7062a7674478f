package outbox_test

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/outbox"
)

const anUnpaidOrder = `create table orders as select 'o-1' as id, 'unpaid' as state`

// The event commits with the change that it reports, or not at all. A relay then publishes it.
func Example() {
	env := exampleenv.New(anUnpaidOrder)
	defer env.Close()
	ctx, events := context.Background(), exampleenv.Must(outbox.New(outbox.Config{Source: "/orders"}))

	pay := func(tx pgx.Tx) error {
		// The update locks the order's row, which puts its events in order.
		if _, err := tx.Exec(ctx, `update orders set state = 'paid' where id = $1`, "o-1"); err != nil {
			return err
		}
		return events.Enqueue(ctx, tx, outbox.Event{
			Topic: "orders", Type: "OrderPaid", Key: []byte("o-1"), Value: []byte(`{"order_id": "o-1"}`),
		})
	}
	abandoned := exampleenv.Must(env.Pool.Begin(ctx))
	exampleenv.Check(pay(abandoned))
	exampleenv.Check(abandoned.Rollback(ctx))

	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, pay))

	env.Print("order", `select * from orders`)
	env.PrintOutbox()
	// Output:
	// order: o-1 paid
	// event: OrderPaid o-1 {"order_id": "o-1"}
}

// EnqueueSQL takes a transaction of database/sql, with any PostgreSQL driver.
func ExampleOutbox_EnqueueSQL() {
	env := exampleenv.New(anUnpaidOrder)
	defer env.Close()
	ctx, events := context.Background(), exampleenv.Must(outbox.New(outbox.Config{}))
	db := exampleenv.Must(sql.Open("pgx", env.DatabaseURL))
	defer db.Close()

	tx := exampleenv.Must(db.BeginTx(ctx, nil))
	exampleenv.Must(tx.ExecContext(ctx, `update orders set state = 'cancelled' where id = $1`, "o-1"))
	exampleenv.Check(events.EnqueueSQL(ctx, tx, outbox.Event{
		Topic: "orders", Type: "OrderCancelled", Key: []byte("o-1"), Value: []byte(`{"order_id": "o-1"}`),
	}))
	exampleenv.Check(tx.Commit())

	env.PrintOutbox()
	// Output:
	// event: OrderCancelled o-1 {"order_id": "o-1"}
}

// A trigger, a script or a service in another language calls oncepost.enqueue,
// whose arguments are the topic, the type, the key and the value.
func Example_fromSQL() {
	env := exampleenv.New(anUnpaidOrder)
	defer env.Close()

	env.Exec(`
		with shipped as (update orders set state = 'shipped' where id = 'o-1' returning *)
		select oncepost.enqueue('orders', 'OrderShipped', id, to_jsonb(shipped)::text) from shipped`)

	env.PrintOutbox()
	// Output:
	// event: OrderShipped o-1 {"id": "o-1", "state": "shipped"}
}

// An order expires unless it is paid within 15 minutes. The relay publishes a timer's event when it is due.
func ExampleOutbox_Schedule() {
	env := exampleenv.New(anUnpaidOrder)
	defer env.Close()
	ctx, events := context.Background(), exampleenv.Must(outbox.New(outbox.Config{}))

	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		return events.Schedule(ctx, tx, outbox.Timer{
			Name: "expire-o-1", After: 15 * time.Minute,
			Event: outbox.Event{Topic: "orders", Type: "OrderExpired", Key: []byte("o-1")},
		})
	}))

	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		inTime, err := events.Cancel(ctx, tx, "expire-o-1")
		if err == nil && inTime {
			_, err = tx.Exec(ctx, `update orders set state = 'paid' where id = 'o-1'`)
		}
		return err
	}))

	env.Print("order", `select * from orders`)
	// Output:
	// order: o-1 paid
}
