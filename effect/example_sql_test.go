package effect_test

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/test/kit"
)

// With database/sql throughout: a transaction of your own records a charge, its
// follow-up records a local job, and that job ships the order.
func Example_databaseSQL() {
	env := exampleenv.New(`create table orders as select 'new' as status`)
	defer env.Close()
	provider := kit.NewProvider(env.T(), kit.ProviderConfig{})
	ctx, queue, db := context.Background(), exampleenv.Must(effect.NewQueue(effect.QueueConfig{})), stdlib.OpenDBFromPool(env.Pool)
	defer db.Close()

	tx := exampleenv.Must(db.BeginTx(ctx, nil))
	exampleenv.Must(queue.EnqueueSQL(ctx, tx, effect.Effect{Kind: "charge", Key: "charge-o-1", Payload: []byte(`{"destination": "shop", "amount": 30}`)}))
	exampleenv.Check(tx.Commit())

	payments := exampleenv.Must(effect.NewHTTP(effect.HTTPConfig{URL: provider.URL + "/payouts"}))
	env.Start(exampleenv.Must(effect.New(env.Pool, effect.Config{Kinds: []effect.Kind{{
		Name:     "charge",
		Provider: effect.Provider{Call: payments.Call, KeyLifetime: 24 * time.Hour},
		FollowUp: effect.FollowUpSQL(func(ctx context.Context, tx *sql.Tx, _ effect.Effect, answer effect.Answer) (err error) {
			if !answer.Declined {
				_, err = queue.EnqueueSQL(ctx, tx, effect.Effect{Kind: "ship"})
			}
			return err
		}),
	}, {
		Name: "ship",
		Work: effect.WorkSQL(func(ctx context.Context, tx *sql.Tx, _ effect.Effect) error {
			_, err := tx.ExecContext(ctx, `update orders set status = 'shipped'`)
			return err
		}),
	}}})).Run)

	env.Await(`exists (select from orders where status <> 'new')`)
	env.Print("order", `select status from orders`)
	// Output:
	// order: shipped
}
