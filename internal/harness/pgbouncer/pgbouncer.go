// Package pgbouncer runs the installed PgBouncer for a test.
package pgbouncer

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// Start puts a transaction pooler in front of a database until the test ends, and
// returns its URL. It has three server connections and does not track prepared statements.
func Start(t testing.TB, databaseURL string) string {
	t.Helper()
	server, err := pgx.ParseConfig(databaseURL)
	require.NoError(t, err)
	version, err := exec.CommandContext(t.Context(), "pgbouncer", "--version").Output()
	require.NoError(t, err, "install it with: make tools")
	port, err := servers.FreePort(t.Context())
	require.NoError(t, err)
	config := fmt.Sprintf("[databases]\npooled = host=%s port=%d dbname=%s user=%s password=%s\n"+
		"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n",
		server.Host, server.Port, server.Database, server.User, server.Password, port)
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
	url := fmt.Sprintf("postgres://pooled@127.0.0.1:%d/pooled?sslmode=disable", port)
	pool := testenv.Pool(t, url)
	testenv.Eventually(t, "PgBouncer", func() bool { return pool.Ping(t.Context()) == nil })
	return url
}
