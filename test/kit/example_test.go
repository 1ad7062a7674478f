package kit_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/kit"
)

// docs/kit.md quotes this file.

type Order struct {
	Customer string `json:"customer"`
	Total    int    `json:"total"`
}

const (
	createInvoice = `create table invoice (customer text not null, total integer not null check (total > 0))`
	addInvoice    = `insert into invoice (customer, total) values ($1, $2)`
)

// billing is the service's own config, as its main function would use it.
func billing(events *outbox.Outbox) consumer.Config {
	return consumer.Config{
		Group: "billing", Topics: []string{"orders"}, Identity: consumer.JSONField("id"),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			if _, err := tx.Exec(ctx, addInvoice, m.Value.Customer, m.Value.Total); err != nil {
				return err
			}
			return events.Enqueue(ctx, tx, outbox.Event{Type: "InvoiceRaised", Topic: "invoices", Key: []byte(m.Value.Customer)})
		}),
	}
}

func setUp(t *testing.T) (*pgxpool.Pool, *outbox.Outbox) {
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	_, err := pool.Exec(t.Context(), createInvoice)
	require.NoError(t, err)
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	return pool, events
}

func order(id, customer string, total int) *kgo.Record {
	return &kgo.Record{Key: []byte(customer), Value: fmt.Appendf(nil, `{"id": %q, "customer": %q, "total": %d}`, id, customer, total)}
}

// Deliver returns what its records added, so a duplicate shows as nothing.
func ExampleKit_Deliver() {
	env := exampleenv.New(createInvoice)
	defer env.Close()
	k := kit.New(env.T(), env.Pool, billing(exampleenv.Must(outbox.New(outbox.Config{})))) // a test passes its t

	result := k.Deliver(order("o-1", "ada", 30))
	fmt.Println("first:", result.Receipts[0].MessageID, result.Events[0].Type)

	result = k.Deliver(order("o-1", "ada", 30))
	fmt.Println("duplicate:", len(result.Receipts), "receipts,", len(result.Events), "events")

	result = k.Deliver(order("o-1", "ada", 99))
	fmt.Println("other content:", result.Quarantined[0].Reason)
	// Output:
	// first: o-1 InvoiceRaised
	// duplicate: 0 receipts, 0 events
	// other content: conflict
}

// A timer fires as soon as the clock has been moved to its time.
func ExampleKit_Advance() {
	env := exampleenv.New()
	defer env.Close()
	events := exampleenv.Must(outbox.New(outbox.Config{}))
	k := kit.New(env.T(), env.Pool, consumer.Config{
		Topics: []string{"orders"}, Identity: consumer.JSONField("id"),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			reminder := outbox.Event{Type: "ReminderDue", Topic: "reminders", Key: []byte(m.Value.Customer)}
			return events.Schedule(ctx, tx, outbox.Timer{Name: "remind-" + m.ID, After: 15 * time.Minute, Event: reminder})
		}),
	})

	fmt.Println("scheduled:", k.Deliver(order("o-1", "ada", 30)).Timers[0].Name)
	fmt.Println("after 10 minutes:", len(k.Advance(10*time.Minute).Events), "events")
	fmt.Println("after 15:", k.Advance(5 * time.Minute).Events[0].Type)
	// Output:
	// scheduled: remind-o-1
	// after 10 minutes: 0 events
	// after 15: ReminderDue
}

// This handler keeps its total in memory, where a rollback cannot undo it.
// Withstand finds the fault that counts an order twice.
func ExampleKit_Withstand() {
	env := exampleenv.New()
	defer env.Close()
	var billed atomic.Int64
	k := kit.New(env.T(), env.Pool, consumer.Config{
		Topics: []string{"orders"}, Identity: consumer.JSONField("id"),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
			billed.Add(int64(m.Value.Total))
			_, err := tx.Exec(ctx, `select 1`)
			return err
		}),
	})

	err := k.Withstand(func(unique string) kit.Trial {
		return kit.Trial{
			Records: []*kgo.Record{order(unique, unique, 30)},
			Invariant: func(kit.Result) error {
				if total := billed.Swap(0); total != 30 {
					return fmt.Errorf("billed %d, want 30", total)
				}
				return nil
			},
		}
	})
	first, _, _ := strings.Cut(err.Error(), "\n")
	fmt.Println(first)
	// Output:
	// with the connection lost before statement 1, "select 1": billed 60, want 30
}

func TestOrderRaisesAnInvoice(t *testing.T) {
	pool, events := setUp(t)
	k := kit.New(t, pool, billing(events))

	result := k.Deliver(order("o-1", "ada", 30))

	require.Len(t, result.Events, 1)
	require.Equal(t, "InvoiceRaised", result.Events[0].Type)
}

func TestOrdersAreBilledOnce(t *testing.T) {
	pool, events := setUp(t)
	k := kit.New(t, pool, billing(events))

	require.NoError(t, k.Withstand(func(unique string) kit.Trial {
		return kit.Trial{
			Records: []*kgo.Record{order(unique+"-1", unique, 30), order(unique+"-2", unique, 12)},
			Invariant: func(result kit.Result) error {
				var billed int
				err := pool.QueryRow(t.Context(), `select sum(total) from invoice where customer = $1`, unique).Scan(&billed)
				if err == nil && (billed != 42 || len(result.Events) != 2) {
					err = fmt.Errorf("billed %d with %d events, want 42 with 2", billed, len(result.Events))
				}
				return err
			},
		}
	}))
}
