package kit_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/kit"
)

// docs/kit.md quotes this file.

type Order struct {
	Customer string `json:"customer"`
	Total    int    `json:"total"`
}

const addInvoice = `insert into invoice (customer, total) values ($1, $2)`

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
	_, err := pool.Exec(t.Context(), `create table invoice (customer text not null, total integer not null check (total > 0))`)
	require.NoError(t, err)
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	return pool, events
}

func order(id, customer string, total int) *kgo.Record {
	return &kgo.Record{Key: []byte(customer), Value: fmt.Appendf(nil, `{"id": %q, "customer": %q, "total": %d}`, id, customer, total)}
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
