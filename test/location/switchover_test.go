package location_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

// goesOn requires that payouts and events go on with no operator.
func (d *drill) goesOn() {
	d.t.Helper()
	d.Pool.Reset()
	earlier := len(d.provider.Charges())
	d.await("payouts to go on", func() bool {
		require.Zero(d.t, d.Count("oncepost.installation where effects_paused_at is not null"), "effects were paused")
		return len(d.provider.Charges()) >= earlier+5
	})
	d.awaitProgress()
}

func startPair(t *testing.T) *servers.PostgresPair {
	t.Helper()
	pair, err := servers.StartPostgresPair(t.Context(), servers.PostgresConfig{Version: 18, Settings: []string{"shared_buffers=16MB"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pair.Close()) })
	require.NoError(t, pair.Primary.Exec(t.Context(), "postgres", "create database "+database))
	return pair
}

// onPair is a ledger behind a URL that names a primary and its synchronous standby.
func onPair(t *testing.T) (*drill, *servers.PostgresPair) {
	t.Helper()
	pair := startPair(t)
	d := newDrill(t, pair.URL(database))
	d.open()
	return d, pair
}

func TestSwitchoverNeedsNoOperator(t *testing.T) {
	t.Parallel()
	d, pair := onPair(t)
	require.NoError(t, pair.Switchover(t.Context()))
	d.goesOn()
	d.verify()
}

func TestUpgradeNeedsNoOperator(t *testing.T) {
	t.Parallel()
	d, old := inService(t, servers.PostgresConfig{Version: 15})
	d.buildBacklog()
	require.NoError(t, old.Stop())
	upgraded := closedAtEnd(t)(old.Upgrade(t.Context(), 18))
	upgraded.Port = old.Port
	require.NoError(t, upgraded.Start(t.Context()))
	d.start()
	d.goesOn()
	require.Equal(t, 1, d.Count("pg_settings where name = 'server_version' and setting like '18%'"))
	d.verify()
}
