package consumer_test

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

// The batch's updates go to the database together. One that finds no account fails its own message, and no other.
func ExampleQueueExecRows() {
	env := exampleenv.New(`create table account as select 'ada' as name, 0 as owes`)
	defer env.Close()
	orders := env.Topic()

	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: consumer.JSONField("id"), MaxAttempts: 1,
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			return consumer.QueueExecRows(ctx, tx, 1, `update account set owes = owes + $1 where name = $2`, m.Value.Total, string(m.Record.Key))
		}),
	})).Run)
	env.Deliver(orders,
		exampleenv.Record("ada", `{"id": "o-1", "total": 30}`),
		exampleenv.Record("nobody", `{"id": "o-2", "total": 5}`),
		exampleenv.Record("ada", `{"id": "o-3", "total": 12}`))

	env.Print("account", `select * from account`)
	env.Print("quarantined", `select message_id from oncepost.quarantine`)
	// Output:
	// account: ada 42
	// quarantined: o-2
}
