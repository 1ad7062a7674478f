package servers_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

func TestRecoveryStopsAtTheRestorePointOnANewTimeline(t *testing.T) {
	t.Parallel()
	original, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{ArchiveWAL: true})
	require.NoError(t, err)
	closeAtEnd(t, original)
	backup, err := original.Backup(t.Context())
	require.NoError(t, err)
	closeAtEnd(t, backup)
	query(t, original, "CREATE TABLE t AS SELECT 'before' AS made; SELECT 1")
	require.NoError(t, original.CreateRestorePoint(t.Context(), "first"))
	query(t, original, "INSERT INTO t VALUES ('after') RETURNING 1")
	require.NoError(t, original.CreateRestorePoint(t.Context(), "second"))

	require.NoError(t, backup.RecoverTo(t.Context(), "first"))
	require.Equal(t, "before", query(t, backup, "SELECT string_agg(made, ',') FROM t"))
	require.Equal(t, "00000002", query(t, backup, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"))
}

func TestSnapshotHasTheOldRowsAndTheSameTimeline(t *testing.T) {
	t.Parallel()
	original := startPostgres(t)
	query(t, original, "CREATE TABLE t AS SELECT 1; SELECT 1")
	_, err := original.Snapshot(t.Context())
	require.ErrorContains(t, err, "running")
	require.NoError(t, original.Kill())
	snapshot, err := original.Snapshot(t.Context())
	require.NoError(t, err)
	closeAtEnd(t, snapshot)
	require.NoError(t, original.Start(t.Context()))
	query(t, original, "INSERT INTO t VALUES (2) RETURNING 1")

	require.NoError(t, snapshot.Start(t.Context()))
	require.Equal(t, "1", query(t, snapshot, "SELECT count(*) FROM t"))
	require.Equal(t, "00000001", query(t, snapshot, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"))
}
