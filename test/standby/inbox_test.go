package standby_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/pgbouncer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
)

func newInbox(t *testing.T, pool *pgxpool.Pool, wait time.Duration) *inbox.Inbox {
	t.Helper()
	box, err := inbox.New(pool, inbox.Config{Consumer: "bank", Wait: wait, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	return box
}

// credit runs first, and then adds 1 to the balance.
func credit(first string) inbox.Func {
	return func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		_, err := tx.Exec(ctx, first+`; update account set balance = balance + 1`)
		return inbox.Result{}, err
	}
}

func requireOutcome(t *testing.T, want inbox.Outcome, report inbox.Report) {
	t.Helper()
	require.Equal(t, want.String(), report.Outcome.String(), "%s: %v", report.Identity.ID, report.Cause)
}

func TestARequestWhoseWaitWasCancelledIsUnknown(t *testing.T) {
	p := startPrimary(t)
	cases := []struct{ name, url, handler string }{
		{name: "defaults", url: p.url},
		{name: "the pool hides warnings", url: p.url + noWarnings},
		{name: "the handler hides warnings", url: p.url, handler: `set local client_min_messages = error`},
		{name: "the handler shows what the pool hides", url: p.url + noWarnings, handler: `set client_min_messages = notice`},
		{name: "simple protocol", url: p.url + noWarnings + "&default_query_exec_mode=simple_protocol"},
		{name: "PgBouncer", url: pgbouncer.Start(t, p.url) + "&default_query_exec_mode=cache_describe", handler: `set client_min_messages = error`},
	}
	restore := p.loseStandby("pg_cancel_backend")
	for i, c := range cases {
		box, id := newInbox(t, testenv.Pool(t, c.url), 500*time.Millisecond), inbox.Identity{ID: c.name}
		// On a busy machine, a call can run out of time before it commits.
		for _, call := range []func() inbox.Report{
			func() inbox.Report { return box.Do(t.Context(), id, nil, credit(c.handler)) },
			func() inbox.Report { return box.Lookup(t.Context(), id) },
		} {
			testenv.Eventually(t, c.name+": a cancelled wait", func() bool {
				report := call()
				requireOutcome(t, inbox.Unknown, report)
				return blamesCancel(report.Cause)
			})
		}
		require.Equal(t, i+1, p.count(`oncepost.consumer_inbox`), "the commit is visible on the primary")
	}
	restore()
	box := newInbox(t, testenv.Pool(t, p.url), 0)
	for _, c := range cases {
		requireOutcome(t, inbox.Replayed, box.Do(t.Context(), inbox.Identity{ID: c.name}, nil, credit("")))
	}
	require.Equal(t, len(cases), testenv.Value[int](t, p.pool, `select balance from account`))
}

func blamesCancel(err error) bool {
	return err != nil && strings.Contains(err.Error(), "wait for a synchronous standby was cancelled")
}

func TestARepeatWaitsForTheStandbyEvenIfItsSessionDoesNot(t *testing.T) {
	p := startPrimary(t)
	id := inbox.Identity{ID: "payment"}
	restore := p.loseStandby("pg_cancel_backend")
	pool := testenv.Pool(t, p.url+localCommits)
	box := newInbox(t, pool, time.Second)
	requireOutcome(t, inbox.Applied, box.Do(t.Context(), id, nil, credit("")))
	requireOutcome(t, inbox.Unknown, box.Do(t.Context(), id, nil, credit("")))
	requireOutcome(t, inbox.Unknown, box.Lookup(t.Context(), id))

	// In a transaction of the user's, the warning is theirs to notice.
	config, warned := pool.Config().ConnConfig, false
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { warned = warned || n.Routine == "SyncRepWaitForLSN" }
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	require.NoError(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
		_, err := box.Claim(t.Context(), tx, id, nil)
		return err
	}))
	require.True(t, warned)

	restore()
	requireOutcome(t, inbox.Replayed, newInbox(t, pool, 0).Lookup(t.Context(), id))
}

func TestAWarningFromADeferredTriggerIsNoCancelledWait(t *testing.T) {
	t.Parallel()
	url := testenv.DatabaseURL(t)
	config, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	var notices testenv.LogBuffer
	config.ConnConfig.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { _, _ = notices.Write([]byte(n.Message + "\n")) }
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	defer pool.Close()
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	testenv.Exec(t, pool, `
		create table account as select 0::bigint as balance;
		create function warn() returns trigger language plpgsql as $$ begin
			raise notice 'checked';
			raise warning 'canceling wait for synchronous replication due to user request';
			return null;
		end $$;
		create constraint trigger warn after update on account initially deferred for each row execute function warn()`)
	var log testenv.LogBuffer
	box, err := inbox.New(pool, inbox.Config{Consumer: "bank", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, err)

	requireOutcome(t, inbox.Applied, box.Do(t.Context(), inbox.Identity{ID: "payment"}, nil, credit("")))
	require.NotContains(t, log.String(), "unknown")
	require.Contains(t, notices.String(), "checked\ncanceling wait", "the pool's own OnNotice gets them still")
}
