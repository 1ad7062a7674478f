package location_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// snapshot copies the server's files as they are in a crash, and starts it again.
func (d *drill) snapshot(server *servers.Postgres) *servers.Postgres {
	d.t.Helper()
	require.NoError(d.t, server.Kill())
	snapshot := closedAtEnd(d.t)(server.Snapshot(d.t.Context()))
	require.NoError(d.t, server.Start(d.t.Context()))
	d.Pool.Reset()
	return snapshot
}

// replace kills a server, and starts an older copy at its address.
func replace(t *testing.T, lost, older *servers.Postgres) (restoredAt time.Time) {
	t.Helper()
	require.NoError(t, lost.Kill())
	restoredAt = time.Now()
	older.Port = lost.Port
	require.NoError(t, older.Start(t.Context()))
	return restoredAt
}

func (d *drill) dump(server *servers.Postgres, flags ...string) []byte {
	d.t.Helper()
	dump, err := server.Dump(d.t.Context(), database, flags...)
	require.NoError(d.t, err)
	return dump
}

// awaitVisit waits until the processes have sent the database several statements.
func (d *drill) awaitVisit() {
	d.t.Helper()
	since, seen := time.Now(), map[string]bool{}
	d.await("the processes to use the database", func() bool {
		for _, start := range testenv.Column[string](d.t, d.Pool, `
			select query_start::text from pg_stat_activity
			where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid() and query_start > $1`, since) {
			seen[start] = true
		}
		return len(seen) >= 6
	})
}

// Every command is in the snapshot, so the positions are right and only the calls are forgotten.
func TestRestoredSnapshotThatLostOnlyPayoutsPaysNothingTwice(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	d.buildBacklog()
	d.traffic.stop()
	d.consumeUntil("the last command", func() bool { return d.Committed() == d.End(d.CommandTopic) })
	snapshot := d.snapshot(server)
	d.start()
	d.await("the backlog to go", func() bool { return d.Count(unfinished) == 0 && d.Pending() == 0 })

	d.kill()
	restoredAt := replace(t, server, snapshot)
	d.start()
	d.continueTraffic()
	d.recoverFromRestore(restoredAt)
}

func TestDumpRestoredInPlaceUnderRunningProcesses(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	dump := d.dump(server)
	d.awaitProgress()
	d.awaitProgress()

	require.NoError(t, server.Exec(t.Context(), "postgres", "drop database "+database+" with (force)", "create database "+database))
	restoredAt := time.Now()
	d.Pool.Reset()
	// A large database takes minutes over each section, and the processes find it half made.
	for _, section := range []string{"pre-data", "data"} {
		require.NoError(t, server.Restore(t.Context(), database, dump, "--section", section))
		d.awaitVisit()
	}
	require.NoError(t, server.Restore(t.Context(), database, dump, "--section", "post-data"))
	d.recoverFromRestore(restoredAt)
}
