package kit_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/consumersql"
	"github.com/oncepost/oncepost/test/kit"
)

func checkBilled(pool *pgxpool.Pool, customer string, want int) error {
	var billed int
	err := pool.QueryRow(context.Background(), `select coalesce(sum(total), 0) from invoice where customer = $1`, customer).Scan(&billed)
	if err == nil && billed != want {
		err = fmt.Errorf("billed %d, want %d", billed, want)
	}
	return err
}

func bill(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
	_, err := tx.Exec(ctx, addInvoice, m.Value.Customer, m.Value.Total)
	return err
}

func typed(kind string, r *kgo.Record) *kgo.Record {
	r.Headers = []kgo.RecordHeader{{Key: "type", Value: []byte(kind)}}
	return r
}

func TestKitPutsEachRouteThroughFaultsAndCatchesTheBrokenOne(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	db := stdlib.OpenDBFromPool(pool)
	var credits atomic.Int64
	config := billing(nil)
	config.Topics = []string{"orders", "payments"}
	config.Handler = consumer.Route(consumer.Header("type"), map[string]consumer.Handler{
		"plain": consumer.Handle(consumer.JSON, bill),
		"sql": consumersql.Handle(consumer.JSON, func(ctx context.Context, tx *sql.Tx, m *consumer.Message[Order]) error {
			_, err := tx.ExecContext(ctx, addInvoice, m.Value.Customer, m.Value.Total)
			return err
		}),
		"priced": consumer.HandleWithLookup(consumer.JSON,
			func(_ context.Context, m *consumer.Message[Order]) (int, error) { return 100 * m.Value.Total, nil },
			func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order], price int) error {
				_, err := tx.Exec(ctx, addInvoice, m.Value.Customer, price)
				return err
			}),
		"sql outside": consumersql.Handle(consumer.JSON, func(ctx context.Context, _ *sql.Tx, m *consumer.Message[Order]) error {
			_, err := db.ExecContext(ctx, addInvoice, m.Value.Customer, m.Value.Total)
			return err
		}),
		"lookup that spends": consumer.HandleWithLookup(consumer.JSON,
			func(context.Context, *consumer.Message[Order]) (int64, error) { return credits.Add(1), nil },
			func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order], _ int64) error {
				return bill(ctx, tx, m)
			}),
	}, consumer.Ignore("noise"))
	k := kit.New(t, pool, config)
	trialOf := func(kind string) func(string) kit.Trial {
		return func(unique string) kit.Trial {
			return kit.Trial{Records: []*kgo.Record{typed(kind, order(unique, unique, 30))}, Invariant: func(kit.Result) error {
				if spent := credits.Swap(0); spent > 1 {
					return fmt.Errorf("spent %d credits", spent)
				}
				return checkBilled(pool, unique, 30)
			}}
		}
	}

	require.NoError(t, k.Withstand(func(unique string) kit.Trial {
		return kit.Trial{
			Records: []*kgo.Record{
				typed("sql", order(unique+"-1", unique, 1)), typed("noise", order(unique+"-2", unique, 1000)),
				typed("plain", order(unique+"-3", unique, 10)), on("payments", typed("priced", order(unique+"-4", unique, 1))),
			},
			Invariant: func(kit.Result) error { return checkBilled(pool, unique, 111) },
		}
	}))
	require.ErrorContains(t, k.Withstand(trialOf("sql outside")), `"commit": billed 60, want 30`)
	require.ErrorContains(t, k.Withstand(trialOf("lookup that spends")), "spent 2 credits")
	require.Regexp(t, "shows nothing.+misspelt", k.Withstand(trialOf("misspelt")))
	require.ErrorContains(t, k.Withstand(func(unique string) kit.Trial {
		trial := trialOf("plain")(unique)
		trial.Records[0].Topic = "order"
		return trial
	}), `record 1 is for the topic "order", and the config's Topics are ["orders" "payments"]`)
}

func TestUnderOffsetIdentityARepeatIsTheSameOffset(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	var timesRead [100]atomic.Int64
	config := billing(nil)
	config.Identity, config.Handler = consumer.Offset(), consumer.Handle(func(r *kgo.Record) (Order, error) {
		timesRead[r.Offset].Add(1)
		return consumer.JSON[Order](r)
	}, bill)
	k := kit.New(t, pool, config)

	require.NoError(t, k.Withstand(billedOnce(t, pool)))

	require.Equal(t, [2]int64{1, 2}, [2]int64{timesRead[0].Load(), timesRead[1].Load()}, "the second trial reads its record again")
}

func TestATombstoneIsReadAgainAndNotSentAgain(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	config := billing(nil)
	config.Handler = consumer.Handle(consumer.JSON, bill).OnTombstone(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[consumer.Tombstone]) error {
		_, err := tx.Exec(ctx, `delete from invoice where customer = $1`, string(m.Record.Key))
		return err
	})

	require.NoError(t, kit.New(t, pool, config).Withstand(func(unique string) kit.Trial {
		return kit.Trial{
			Records: []*kgo.Record{order(unique+"-1", unique, 30), {Key: []byte(unique)}, order(unique+"-2", unique, 12)},
			Invariant: func(result kit.Result) error {
				if len(result.Receipts) != 3 {
					return errors.New("applied " + applied(result))
				}
				return checkBilled(pool, unique, 12)
			},
		}
	}))
}
