package consumer_test

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

func ExampleDebezium() {
	env := exampleenv.New(`create table revenue (total bigint)`, `insert into revenue values (0)`)
	defer env.Close()
	changes := env.Topic()

	type Sale struct{ Total int64 }
	addSale := func(ctx context.Context, tx pgx.Tx, m *consumer.Message[consumer.Change[Sale]]) error {
		if m.Value.Op != consumer.OpCreate {
			return nil
		}
		_, err := tx.Exec(ctx, `update revenue set total = total + $1`, m.Value.After.Total)
		return err
	}
	ignore := func(context.Context, pgx.Tx, *consumer.Message[consumer.Tombstone]) error { return nil }
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{changes},
		Identity: consumer.DebeziumID(),
		Handler:  consumer.Handle(consumer.Debezium[Sale], addSale).OnTombstone(ignore),
	})).Run)

	// After a crash, Debezium sends the change again with a later time.
	const change = `"op": "c", "after": {"id": 1, "total": 30}, "source": {"connector": "postgresql", "table": "sale", "lsn": 24850512}`
	env.Deliver(changes,
		exampleenv.Record(`{"id": 1}`, `{`+change+`, "ts_ms": 1798749305458}`),
		exampleenv.Record(`{"id": 1}`, `{`+change+`, "ts_ms": 1798749359471}`))

	env.Print("revenue", `select * from revenue`)
	// Output:
	// revenue: 30
}
