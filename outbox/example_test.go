package outbox_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/outbox"
)

func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	events, err := outbox.New(outbox.Config{Source: "/orders"})
	if err != nil {
		log.Fatal(err)
	}
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		// The update locks the order's row, which puts its events in order.
		if _, err := tx.Exec(ctx, `update orders set state = 'paid' where id = $1`, "o-1"); err != nil {
			return err
		}
		return events.Enqueue(ctx, tx, outbox.Event{
			Topic: "orders", Type: "OrderPaid", Key: []byte("o-1"), Value: []byte(`{"order_id": "o-1"}`),
		})
	})
	if err != nil {
		log.Fatal(err)
	}
}
