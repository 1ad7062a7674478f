package main

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

func checkout(messageID, orderID, customer string, total int) *kgo.Record {
	return &kgo.Record{
		Key:     []byte(orderID),
		Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(messageID)}},
		Value:   fmt.Appendf(nil, `{"id": %q, "customer": %q, "total": %d}`, orderID, customer, total),
	}
}

func newKit(t *testing.T) (*kit.Kit, *pgxpool.Pool) {
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrate(t.Context(), pool))
	orders, err := newShop("orders")
	require.NoError(t, err)
	return kit.New(t, pool, orders.consumerConfig(settings{Group: "orders", Topic: "checkouts"})), pool
}

func TestOnlyANewAndValidOrderIsPlaced(t *testing.T) {
	k, _ := newKit(t)

	placed := k.Deliver(checkout("m-1", "o-1", "ada", 30))
	require.Len(t, placed.Events, 1)
	require.Equal(t, "OrderPlaced", placed.Events[0].Type)

	taken := k.Deliver(checkout("m-2", "o-1", "bob", 12))
	require.Empty(t, taken.Events)
	require.Len(t, taken.Receipts, 1)
	require.True(t, taken.Receipts[0].Refused)

	invalid := k.Deliver(checkout("m-3", "o-2", "ada", 0))
	require.Empty(t, invalid.Events)
	require.Len(t, invalid.Quarantined, 1)
	require.Contains(t, invalid.Quarantined[0].Cause, "total must be above 0")
}

func TestAnOrderIsPlacedOnceThroughFaults(t *testing.T) {
	k, pool := newKit(t)

	require.NoError(t, k.Withstand(func(unique string) kit.Trial {
		return kit.Trial{
			Records: []*kgo.Record{checkout(unique, unique, unique, 30)},
			Invariant: func(result kit.Result) error {
				var charging int
				err := pool.QueryRow(t.Context(), `select count(charge_key) from orders where customer = $1`, unique).Scan(&charging)
				if err == nil && (charging != 1 || len(result.Events) != 1) {
					err = fmt.Errorf("%d orders to charge and %d events, want one of each", charging, len(result.Events))
				}
				return err
			},
		}
	}))
}
