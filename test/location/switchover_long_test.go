//go:build long

package location_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/tcpproxy"
)

// follow starts an asynchronous standby.
func follow(t *testing.T, primary *servers.Postgres) *servers.Postgres {
	t.Helper()
	standby := closedAtEnd(t)(primary.Standby(t.Context()))
	require.NoError(t, standby.Start(t.Context()))
	require.NoError(t, primary.AwaitStreaming(t.Context()))
	return standby
}

// behindProxy is a ledger whose address can be moved to another server.
func behindProxy(t *testing.T, server *servers.Postgres) (*drill, *tcpproxy.Proxy) {
	t.Helper()
	proxy, err := tcpproxy.Start(t.Context(), server.Addr())
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	d := newDrill(t, strings.Replace(server.DatabaseURL(database), server.Addr(), proxy.Addr(), 1))
	d.open()
	return d, proxy
}

func TestSwitchoverToAnAsynchronousStandbyBehindAProxy(t *testing.T) {
	t.Parallel()
	primary := startServer(t, servers.PostgresConfig{})
	d, proxy := behindProxy(t, primary)
	standby := follow(t, primary)
	d.awaitProgress()

	require.NoError(t, primary.Stop())
	require.NoError(t, standby.Promote(t.Context()))
	proxy.Retarget(standby.Addr())
	d.goesOn()
	d.verify()
}

func TestSwitchoverWithTheProcessesStartedAgainOnTheNewURL(t *testing.T) {
	t.Parallel()
	d, primary := inService(t, servers.PostgresConfig{})
	standby := follow(t, primary)
	d.awaitProgress()

	d.buildBacklog()
	require.NoError(t, primary.Stop())
	require.NoError(t, standby.Promote(t.Context()))
	d.Ledger = d.At(standby.DatabaseURL(database))
	d.start()
	d.goesOn()
	d.verify()
}

func TestSynchronousSwitchoverWithTheProcessesStopped(t *testing.T) {
	t.Parallel()
	d, pair := onPair(t)
	d.stop()
	require.NoError(t, pair.Switchover(t.Context()))
	d.Ledger = d.At(pair.Primary.DatabaseURL(database))
	d.start()
	d.goesOn()
	d.verify()
}

func TestFailoverToTheSynchronousStandbyAndBackNeedsNoOperator(t *testing.T) {
	t.Parallel()
	d, pair := onPair(t)
	for range 2 {
		require.NoError(t, pair.Failover(t.Context()))
		d.goesOn()
	}
	d.verify()
}

func TestRestartsNeedNoOperator(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	for _, end := range []func() error{server.Stop, server.Kill} {
		require.NoError(t, end())
		require.NoError(t, server.Start(t.Context()))
		d.goesOn()

		d.stop()
		require.NoError(t, end())
		require.NoError(t, server.Start(t.Context()))
		d.start()
		d.goesOn()
	}
	d.verify()
}

func TestUpgradeUnderRunningProcesses(t *testing.T) {
	t.Parallel()
	d, old := inService(t, servers.PostgresConfig{Version: 15})
	require.NoError(t, old.Stop())
	upgraded := closedAtEnd(t)(old.Upgrade(t.Context(), 18))
	upgraded.Port = old.Port
	require.NoError(t, upgraded.Start(t.Context()))
	d.goesOn()
	d.verify()
}

func TestRewrittenTablesAndARenamedDatabaseNeedNoOperator(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	d.stop()
	d.Pool.Reset()
	require.NoError(t, server.Exec(t.Context(), database, "vacuum full", "reindex database "+database))
	require.NoError(t, server.Exec(t.Context(), "postgres", "alter database "+database+" rename to renamed"))
	d.Ledger = d.At(server.DatabaseURL("renamed"))
	d.start()
	d.goesOn()
	d.verify()
}

func TestSwitchoverOfAServiceWithOnlyHTTPInputNeedsNoOperator(t *testing.T) {
	t.Parallel()
	pair := startPair(t)
	s := openRequestsOnly(t, pair.URL(database))
	require.NoError(t, pair.Switchover(t.Context()))
	s.goesOn()
	s.verify()
}

// The database moves first, and the deployment with the new URL follows.
func TestSwitchoverWithTheProcessesReplacedAfterwards(t *testing.T) {
	t.Parallel()
	d, primary := inService(t, servers.PostgresConfig{})
	standby := follow(t, primary)
	// No call is under way at the stop, since its answer could not be stored.
	d.traffic.stop()
	d.AwaitConsumed()
	d.await("every payout to finish", func() bool { return d.Count(unfinished) == 0 })

	require.NoError(t, primary.Stop())
	d.continueTraffic()
	require.NoError(t, standby.Promote(t.Context()))
	d.stop()
	d.Ledger = d.At(standby.DatabaseURL(database))
	d.start()
	d.goesOn()
	d.verify()
}

// The restart removes what tells a promotion from a recovered backup.
func TestStandbyThatIsPromotedAndRestartedUnseenIsTakenForARestore(t *testing.T) {
	t.Parallel()
	d, primary := inService(t, servers.PostgresConfig{})
	standby := follow(t, primary)
	d.stop()

	require.NoError(t, primary.Stop())
	require.NoError(t, standby.Promote(t.Context()))
	require.NoError(t, standby.Stop())
	require.NoError(t, standby.Start(t.Context()))
	d.Ledger = d.At(standby.DatabaseURL(database))
	restoredAt := time.Now()
	d.start()
	d.recoverFromRestore(restoredAt)
}
