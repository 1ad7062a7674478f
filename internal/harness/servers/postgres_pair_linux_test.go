package servers_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestPairKeepsCommitsThroughPromotionsAndAFullDisk(t *testing.T) {
	pair, err := servers.StartPostgresPair(t.Context(), servers.PostgresConfig{Version: 18, DiskMB: 256})
	require.NoError(t, err)
	closeAtEnd(t, pair)
	first, pool := pair.Primary, testenv.Pool(t, pair.URL("postgres"))
	testenv.Exec(t, pool, `create table kept as select 1 as n`)

	require.NoError(t, pair.Switchover(t.Context()))
	require.Same(t, first, pair.Standby)
	pool.Reset()
	testenv.Exec(t, pool, `insert into kept values (2)`)

	require.NoError(t, pair.Failover(t.Context()))
	require.Same(t, first, pair.Primary)
	pool.Reset()
	// The copy for the new standby ended a WAL segment. This commit creates the next, which on a full disk would crash the server.
	testenv.Exec(t, pool, `insert into kept values (3)`)

	require.NoError(t, pair.Primary.FillDisk())
	_, err = pool.Exec(t.Context(), `insert into kept select generate_series(1, 10000)`)
	require.ErrorContains(t, err, "No space left on device")
	require.NoError(t, pair.Primary.FreeDisk())
	testenv.Exec(t, pool, `insert into kept values (4)`)
	require.Equal(t, []int{1, 2, 3, 4}, testenv.Column[int](t, pool, `select n from kept order by n`))
}
