package servers_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func startPostgres(t *testing.T, settings ...string) *servers.Postgres {
	t.Helper()
	postgres, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{Version: 18, Settings: settings})
	require.NoError(t, err)
	closeAtEnd(t, postgres)
	return postgres
}

func closeAtEnd(t *testing.T, server io.Closer) {
	t.Helper()
	t.Cleanup(func() { require.NoError(t, server.Close()) })
}

// query runs the statements and returns the last one's first value.
func query(t *testing.T, postgres *servers.Postgres, statements string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), postgres.URL())
	require.NoError(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), statements).ReadAll()
	require.NoError(t, err)
	return string(results[len(results)-1].Rows[0][0])
}

func TestPostgresKeepsCommitsThroughStopAndKill(t *testing.T) {
	postgres := startPostgres(t, "wal_level=logical")
	require.Equal(t, "logical", query(t, postgres, "CREATE TABLE t (); SHOW wal_level"))
	for i, end := range []func() error{postgres.Stop, postgres.Kill} {
		query(t, postgres, "INSERT INTO t DEFAULT VALUES RETURNING 1")
		require.NoError(t, end())
		require.NoError(t, postgres.Start(t.Context()))
		require.Equal(t, fmt.Sprint(i+1), query(t, postgres, "SELECT count(*) FROM t"))
	}
	log, err := os.ReadFile(postgres.LogPath())
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(log), "automatic recovery in progress"), "only the kill is a crash")
}

func TestBackupStaysBehindAndStandbyFollows(t *testing.T) {
	primary := startPostgres(t)
	query(t, primary, "CREATE TABLE t (); SELECT 1")
	backup, err := primary.Backup(t.Context())
	require.NoError(t, err)
	closeAtEnd(t, backup)
	standby, err := primary.Standby(t.Context())
	require.NoError(t, err)
	closeAtEnd(t, standby)
	require.NoError(t, standby.Start(t.Context()))

	query(t, primary, "INSERT INTO t DEFAULT VALUES RETURNING 1")
	testenv.Eventually(t, "the standby has the row", func() bool { return query(t, standby, "SELECT count(*) FROM t") == "1" })
	require.NoError(t, primary.Kill())
	require.Equal(t, "t", query(t, standby, "SELECT pg_promote()"))

	backup.Port = primary.Port
	require.NoError(t, backup.Start(t.Context()))
	require.Equal(t, "0", query(t, primary, "SELECT count(*) FROM t"), "the primary's address now serves the backup")
}

func TestFailedStartShowsTheServersReason(t *testing.T) {
	_, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{Settings: []string{"no_such_setting=1"}})
	require.ErrorContains(t, err, `unrecognized configuration parameter "no_such_setting"`)
}

func TestServerEndsWithItsParent(t *testing.T) {
	const asParent = "ONCEPOST_TEST_AS_PARENT"
	if os.Getenv(asParent) != "" {
		postgres := startPostgres(t)
		fmt.Println(postgres.URL(), postgres.DataDir())
		_, err := io.Copy(io.Discard, os.Stdin)
		require.NoError(t, err)
		return
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), asParent+"=1")
	_, err := parent.StdinPipe()
	require.NoError(t, err)
	output, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	var url, dataDir string
	_, err = fmt.Fscan(bufio.NewReader(output), &url, &dataDir)
	require.NoError(t, err)
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(t.Context())

	require.NoError(t, parent.Process.Kill())
	require.ErrorContains(t, parent.Wait(), "killed")
	testenv.Eventually(t, "the server ends", func() bool { return conn.Ping(t.Context()) != nil })
	testenv.Eventually(t, "its data is removed", func() bool {
		_, err := os.Stat(dataDir)
		return os.IsNotExist(err)
	})
}
