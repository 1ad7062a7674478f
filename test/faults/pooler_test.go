package faults_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// startPgBouncer returns the URL of a transaction pooler that does not track prepared statements.
func startPgBouncer(t *testing.T, databaseURL string) string {
	t.Helper()
	server, err := pgx.ParseConfig(databaseURL)
	require.NoError(t, err)
	version, err := exec.CommandContext(t.Context(), "pgbouncer", "--version").Output()
	require.NoError(t, err, "install it with: make tools")
	address := rig.FreeAddr(t)
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	config := fmt.Sprintf("[databases]\npooled = host=%s port=%d dbname=%s user=%s password=%s\n"+
		"[pgbouncer]\nlisten_addr = %s\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n",
		server.Host, server.Port, server.Database, server.User, server.Password, host, port)
	var major, minor int
	_, err = fmt.Sscanf(string(version), "PgBouncer %d.%d", &major, &minor)
	require.NoError(t, err)
	if major > 1 || minor >= 21 {
		config += "max_prepared_statements = 0\n"
	}
	if os.Geteuid() == 0 {
		config += "user = nobody\n"
	}
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	pooler := exec.CommandContext(t.Context(), "pgbouncer", path)
	var log strings.Builder
	pooler.Stderr = &log
	require.NoError(t, pooler.Start())
	t.Cleanup(func() {
		if _ = pooler.Wait(); t.Failed() {
			t.Log(log.String())
		}
	})
	url := "postgres://pooled@" + address + "/pooled?sslmode=disable"
	pool := testenv.Pool(t, url)
	testenv.Eventually(t, "PgBouncer", func() bool { return pool.Ping(t.Context()) == nil })
	return url
}

func TestPoolerThatLosesPreparedStatementsIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	l.Send(credits("a", 1, 5)...)
	pooled := rig.Env("DATABASE_URL=" + startPgBouncer(t, l.DatabaseURL))

	// Each start meets what the one before it left on the server's connections.
	for _, start := range []func(...rig.Option) *rig.Process{l.Worker, l.Relay, l.Worker} {
		process := start(pooled)
		require.NotZero(t, process.Wait())
		require.Contains(t, process.Log(), "default_query_exec_mode=cache_describe")
	}
	requireCredited(t, l, "a", 0)
}

func TestWholePathWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	direct := testenv.DatabaseURL(t)
	pooled := startPgBouncer(t, direct) + "&default_query_exec_mode=cache_describe"
	l := rig.NewLedgerOn(t, pooled, testenv.Brokers(t), testenv.Topic(t, 6), testenv.Topic(t, 6))
	workload := openWorkload(l)
	workers := []*rig.Process{l.Worker(rig.Args("--batch-size", "50")), l.Worker(rig.Args("--batch-size", "50")), l.Relay()}
	l.SendAll(workload.Take(3000))
	l.AwaitConsumed()
	l.MustRun(rig.OncepostProgram, "prune", "--yes")

	require.Greater(t, l.Verify().Applied, 1500)
	for _, process := range workers {
		require.NotContains(t, process.Log(), "SQLSTATE")
	}
}
