package inbox_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
)

var payment = inbox.Identity{ID: "payment-1"}

// bank is a database with one balance. Its pool never goes through a proxy.
type bank struct {
	t    *testing.T
	url  string
	pool *pgxpool.Pool
}

func newBank(t *testing.T) *bank { return bankAt(t, testenv.DatabaseURL(t)) }

func bankAt(t *testing.T, url string) *bank {
	b := &bank{t: t, url: url, pool: testenv.Pool(t, url)}
	require.NoError(t, migrations.Apply(t.Context(), b.pool, ""))
	b.exec(`create table account as select 0::bigint as balance`)
	return b
}

func (b *bank) inbox(config inbox.Config) *inbox.Inbox { return b.inboxOn(b.pool, config) }

func (b *bank) inboxOn(pool *pgxpool.Pool, config inbox.Config) *inbox.Inbox {
	config.Consumer, config.Logger = cmp.Or(config.Consumer, "bank"), testenv.Logger(b.t)
	box, err := inbox.New(pool, config)
	require.NoError(b.t, err)
	return box
}

func (b *bank) proxied(config inbox.Config) (*inbox.Inbox, *pgproxy.Proxy) {
	proxy, err := pgproxy.Start(b.url)
	require.NoError(b.t, err)
	b.t.Cleanup(proxy.Close)
	return b.inboxOn(testenv.Pool(b.t, proxy.URL()), config), proxy
}

func (b *bank) exec(statement string) {
	b.t.Helper()
	testenv.Exec(b.t, b.pool, statement)
}

func (b *bank) number(query string) int {
	b.t.Helper()
	return testenv.Value[int](b.t, b.pool, query)
}

func (b *bank) requireState(balance, receipts int) {
	b.t.Helper()
	require.Equal(b.t, balance, b.number(`select balance from account`), "balance")
	require.Equal(b.t, receipts, b.number(`select count(*) from oncepost.consumer_inbox`), "receipts")
	require.Equal(b.t, receipts, b.number(`select count(*) from oncepost.inbox_batch`), "batches")
}

func (b *bank) awaitWaiting(event string, n int) {
	b.t.Helper()
	query := `select count(*) from pg_stat_activity where datname = current_database() and wait_event = '` + event + `'`
	testenv.Eventually(b.t, fmt.Sprintf("%d waiting on %s", n, event), func() bool { return b.number(query) == n })
}

// hold claims an identity in a transaction that stays open.
func (b *bank) hold(id inbox.Identity, amount int) (pgx.Tx, *inbox.Claim) {
	tx, err := b.pool.Begin(b.t.Context())
	require.NoError(b.t, err)
	b.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	claim, err := b.inbox(inbox.Config{}).Claim(b.t.Context(), tx, id, content(amount))
	require.NoError(b.t, err)
	return tx, claim
}

func content(amount int) []byte { return fmt.Append(nil, amount) }

// credit's result is random, so an equal one can only be the stored one.
func credit(amount int) inbox.Func {
	return func(ctx context.Context, tx pgx.Tx) (result inbox.Result, err error) {
		err = tx.QueryRow(ctx, `update account set balance = balance + $1 returning gen_random_uuid()::text`, amount).Scan(&result.Value)
		return result, err
	}
}

func pay(t *testing.T, box *inbox.Inbox, id inbox.Identity, amount int) inbox.Report {
	return box.Do(t.Context(), id, content(amount), credit(amount))
}

func inBackground(call func() inbox.Report) <-chan inbox.Report {
	done := make(chan inbox.Report, 1)
	go func() { done <- call() }()
	return done
}

func requireOutcome(t *testing.T, want inbox.Outcome, report inbox.Report) inbox.Report {
	t.Helper()
	require.Equal(t, want.String(), report.Outcome.String(), "cause: %v", report.Cause)
	return report
}
