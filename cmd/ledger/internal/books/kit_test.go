package books_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/kit"
)

func ledgerKit(t *testing.T) (*kit.Kit, *pgxpool.Pool) {
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, books.Migrate(t.Context(), pool))
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	ledger := &books.Books{Events: events, EventsTopic: "ledger.events"}
	return kit.New(t, pool, consumer.Config{
		Group: "ledger", Topics: []string{"ledger.commands"}, Handler: ledger.Handler(),
		Identity: consumer.JSONField("message_id"), Tenant: consumer.JSONField("tenant").Or("default"),
	}), pool
}

func changeRecord(id, account string, delta int) *kgo.Record {
	return &kgo.Record{Key: []byte(account), Value: fmt.Appendf(nil, `{"message_id": %q, "account_id": %q, "delta": %d}`, id, account, delta)}
}

func TestEachCommandEnqueuesItsEvent(t *testing.T) {
	k, pool := ledgerKit(t)
	_, err := books.Open(t.Context(), pool, "default", "acc-1")
	require.NoError(t, err)

	result := k.Deliver(changeRecord("m-1", "acc-1", 30), changeRecord("m-2", "acc-1", -31), changeRecord("m-1", "acc-1", 30))

	require.Len(t, result.Events, 2)
	credit, refusal := result.Events[0], result.Events[1]
	require.Equal(t, []string{"AccountCredited", "ledger.events", "acc-1"}, []string{credit.Type, credit.Topic, string(credit.Key)})
	require.JSONEq(t, `{"message_id": "m-1", "tenant": "default", "account_id": "acc-1", "delta": 30, "balance": 30, "version": 1}`, string(credit.Value))
	require.Equal(t, "ChangeRefused", refusal.Type)
	require.Contains(t, string(refusal.Value), `"reason":"insufficient_funds"`)
	require.Equal(t, []kit.Receipt{
		{MessageID: "m-1", Tenant: "default", Result: credit.Value},
		{MessageID: "m-2", Tenant: "default", Result: refusal.Value, Refused: true},
	}, result.Receipts)
}

func TestBalancesWithstandEveryFault(t *testing.T) {
	k, pool := ledgerKit(t)

	require.NoError(t, k.Withstand(func(account string) kit.Trial {
		_, err := books.Open(t.Context(), pool, "default", account)
		require.NoError(t, err)
		return kit.Trial{
			// The refused debit would succeed if it were ever tried again.
			Records: []*kgo.Record{
				changeRecord(account+"-1", account, -10), changeRecord(account+"-2", account, 30), changeRecord(account+"-3", account, -5),
			},
			Invariant: func(result kit.Result) error {
				var balance, version int
				require.NoError(t, pool.QueryRow(t.Context(), `select balance, version from ledger.account where account_id = $1`, account).Scan(&balance, &version))
				var types []string
				for _, event := range result.Events {
					types = append(types, event.Type)
				}
				if balance != 25 || version != 2 || !slices.Equal(types, []string{"ChangeRefused", "AccountCredited", "AccountDebited"}) {
					return fmt.Errorf("balance %d at version %d, with events %v", balance, version, types)
				}
				return nil
			},
		}
	}))
}
