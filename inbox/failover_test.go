package inbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// A standby refuses a serializable transaction with another error than it refuses a write.
func TestConnectionsToAStandbyAreDroppedAtAnyIsolationLevel(t *testing.T) {
	t.Parallel()
	primary, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, primary.Close()) })
	b := bankAt(t, primary.URL())
	standby, err := primary.Standby(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, standby.Close()) })
	require.NoError(t, standby.Start(t.Context()))

	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.Serializable} {
		proxy, pool := testenv.ProxiedPool(t, standby.URL())
		require.True(t, testenv.Value[bool](t, pool, `select pg_is_in_recovery()`))
		require.NoError(t, proxy.SwitchTo(primary.URL()))
		requireOutcome(t, inbox.Applied, pay(t, b.inboxOn(pool, inbox.Config{Isolation: level}), inbox.Identity{ID: string(level)}, 30))
	}
	b.requireState(60, 2)
}

func TestACommitThatMeetsSilenceIsSettledOnAnotherConnection(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	proxy, pool := testenv.ProxiedPool(t, b.url)
	require.NoError(t, pool.Ping(t.Context()), "on a busy machine, connecting would use up the Wait")
	box := b.inboxOn(pool, inbox.Config{Wait: 2 * time.Second})
	release := b.holdCommits()
	// The deadline is before the 10 s after which the connection would be given up.
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
	defer cancel()
	done := inBackground(func() inbox.Report { return box.Do(ctx, payment, content(30), credit(30)) })
	b.awaitWaiting("advisory", 1)
	proxy.Silence()
	release()
	requireOutcome(t, inbox.Applied, <-done)
	b.requireState(30, 1)
}
