package consumer_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/outbox"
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
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(bill(ctx, pool, []string{os.Getenv("KAFKA_BROKERS")}))
}

// One statement serves the whole batch, and each event names its message.
func ExampleHandleBatch() {
	events, err := outbox.New(outbox.Config{})
	if err != nil {
		log.Fatal(err)
	}
	handler := consumer.HandleBatch(consumer.JSON, func(ctx context.Context, tx pgx.Tx, orders []*consumer.Message[Order]) error {
		var ids []string
		var totals []int64
		for _, m := range orders {
			ids, totals = append(ids, m.Value.ID), append(totals, m.Value.Total)
			event := outbox.Event{Type: "InvoiceRaised", Topic: "invoices", Key: []byte(m.Value.ID), Value: m.Record.Value}
			if err := events.Enqueue(m.Context(ctx), tx, event); err != nil {
				return err
			}
		}
		_, err := tx.Exec(ctx, `insert into invoice (order_id, total) select * from unnest($1::text[], $2::bigint[])`, ids, totals)
		return err
	})
	_ = consumer.Config{Group: "billing", Topics: []string{"orders"}, Handler: handler}
}
