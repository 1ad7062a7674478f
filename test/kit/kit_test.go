package kit_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/kit"
)

func with(handle func(context.Context, pgx.Tx, *consumer.Message[Order]) error) consumer.Config {
	config := billing(nil)
	config.Handler = consumer.Handle(consumer.JSON, handle)
	return config
}

func billedOnce(t *testing.T, pool *pgxpool.Pool) func(string) kit.Trial {
	return func(unique string) kit.Trial {
		return kit.Trial{Records: []*kgo.Record{order(unique, unique, 30)}, Invariant: func(kit.Result) error {
			var billed int
			require.NoError(t, pool.QueryRow(t.Context(), `select sum(total) from invoice where customer = $1`, unique).Scan(&billed))
			if billed != 30 {
				return fmt.Errorf("billed %d, want 30", billed)
			}
			return nil
		}}
	}
}

func TestKitCatchesAWriteOutsideTheTransaction(t *testing.T) {
	pool, _ := setUp(t)
	k := kit.New(t, pool, with(func(ctx context.Context, _ pgx.Tx, m *consumer.Message[Order]) error {
		_, err := pool.Exec(ctx, addInvoice, m.Value.Customer, m.Value.Total)
		return err
	}))

	err := k.Withstand(billedOnce(t, pool))

	require.ErrorContains(t, err, `with the connection lost before statement 2, "commit": billed 60, want 30`)
	require.NotContains(t, err.Error(), "no fault")
}

func TestKitFailsEachStatementInTurn(t *testing.T) {
	pool, _ := setUp(t)
	var failed [3]atomic.Int64
	k := kit.New(t, pool, with(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
		var batch pgx.Batch
		batch.Queue(addInvoice, m.Value.Customer, 10)
		for i, write := range []func() error{
			func() error {
				_, err := tx.Exec(ctx, addInvoice, m.Value.Customer, 10)
				return err
			},
			func() error { return tx.SendBatch(ctx, &batch).Close() },
			func() error {
				_, err := tx.CopyFrom(ctx, pgx.Identifier{"invoice"}, []string{"customer", "total"}, pgx.CopyFromRows([][]any{{m.Value.Customer, 10}}))
				return err
			},
		} {
			if err := write(); err != nil {
				failed[i].Add(1)
				return err
			}
		}
		return nil
	}))

	require.NoError(t, k.Withstand(billedOnce(t, pool)))

	for i := range failed {
		require.EqualValues(t, 1, failed[i].Load(), "write %d", i)
	}
}

func TestKitRefusesTrialsThatShowNothing(t *testing.T) {
	pool, events := setUp(t)
	k := kit.New(t, pool, billing(events))

	require.ErrorContains(t, k.Withstand(func(string) kit.Trial { return billedOnce(t, pool)("always-the-same") }), "needs new message IDs")
	require.ErrorContains(t, k.Withstand(func(string) kit.Trial { return kit.Trial{} }), "needs Records and an Invariant")
}

func TestDeliverReportsEachOutcome(t *testing.T) {
	pool, events := setUp(t)
	event := outbox.Event{
		ID: "e-1", Type: "Noted", Topic: "notes", Key: []byte{}, ContentType: "text/plain",
		Headers: []outbox.Header{{Name: "a", Value: []byte("1")}, {Name: "a"}},
	}
	k := kit.New(t, pool, with(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
		if m.Value.Total > 100 {
			m.Refuse([]byte("too much"))
			return events.Enqueue(ctx, tx, event)
		}
		_, err := tx.Exec(ctx, addInvoice, m.Value.Customer, m.Value.Total)
		return consumer.Permanent(err)
	}))
	require.Len(t, k.Deliver(order("o-1", "ada", 30)).Receipts, 1)

	result := k.Deliver(order("o-1", "ada", 30), order("o-1", "ada", 31), order("o-2", "ada", 101), order("o-3", "bob", -1), order("o-4", "bob", 1))

	require.Equal(t, []kit.Receipt{{MessageID: "o-2", Tenant: "default", Refused: true, Result: []byte("too much")}}, result.Receipts)
	require.Equal(t, []outbox.Event{event}, result.Events)
	var reasons []string
	for _, q := range result.Quarantined {
		reasons = append(reasons, q.MessageID+" "+q.Reason)
	}
	require.Equal(t, "o-1 conflict, o-3 failed, o-4 held", strings.Join(reasons, ", "))
	require.Contains(t, result.Quarantined[1].Cause, "invoice_total_check")
}

func TestKitsCanFollowEachOtherInOneDatabase(t *testing.T) {
	pool, events := setUp(t)
	for _, run := range []string{"first", "second"} {
		t.Run(run, func(t *testing.T) {
			require.Len(t, kit.New(t, pool, billing(events)).Deliver(order("o-1", "ada", 30)).Events, 1)
		})
	}
}
