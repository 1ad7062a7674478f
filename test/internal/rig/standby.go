package rig

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// CutOffStandby leaves the standby running, and keeps it from ever streaming from this primary again.
func CutOffStandby(t testing.TB, pair *servers.PostgresPair) {
	t.Helper()
	// "all" does not cover replication.
	_, err := pair.Primary.WriteFile("data/pg_hba.conf", []byte("host all all 127.0.0.1/32 scram-sha-256\n"))
	require.NoError(t, err)
	pool := testenv.Pool(t, pair.Primary.URL())
	defer pool.Close()
	testenv.Exec(t, pool, `select pg_reload_conf()`)
	testenv.Exec(t, pool, `select pg_terminate_backend(pid, 30000) from pg_stat_replication`)
}
