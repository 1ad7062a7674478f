//go:build long

package location_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestSnapshotRestoredUnderRunningProcesses(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	snapshot := d.snapshot(server)
	d.goesOn()
	d.recoverFromRestore(replace(t, server, snapshot))
}

func TestBaseBackupRestoredAtANewAddress(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	d.buildBacklog()
	backup := closedAtEnd(t)(server.Backup(t.Context()))
	d.start()
	d.awaitProgress()

	d.kill()
	require.NoError(t, server.Kill())
	restoredAt := time.Now()
	require.NoError(t, backup.Start(t.Context()))
	d.Ledger = d.At(backup.DatabaseURL(database))
	d.start()
	d.recoverFromRestore(restoredAt)
}

func TestSchemasRestoredInPlaceUnderRunningProcesses(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	dump := d.dump(server)
	d.awaitProgress()
	d.awaitProgress()

	// A deadlock with the running processes may cost the drop its turn.
	d.await("the schemas to be dropped", func() bool {
		return server.Exec(t.Context(), database, "drop schema oncepost, ledger cascade") == nil
	})
	restoredAt := time.Now()
	require.NoError(t, server.Restore(t.Context(), database, dump, "--single-transaction"))
	d.recoverFromRestore(restoredAt)
}

func TestPromotedLaggingStandbyIsARestore(t *testing.T) {
	t.Parallel()
	primary := startServer(t, servers.PostgresConfig{})
	d, proxy := behindProxy(t, primary)
	standby := follow(t, primary)
	d.awaitProgress()
	require.NoError(t, standby.Exec(t.Context(), "postgres", "alter system set primary_conninfo = ''", "select pg_reload_conf()"))
	d.awaitProgress()

	require.NoError(t, primary.Kill())
	restoredAt := time.Now()
	require.NoError(t, standby.Promote(t.Context()))
	proxy.Retarget(standby.Addr())
	d.recoverFromRestore(restoredAt)
}

func TestDumpRestoredElsewhereReplacesItsLostOriginal(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	dump := d.dump(server)
	d.awaitProgress()
	d.stop()
	require.NoError(t, server.Kill())

	restoredAt := time.Now()
	elsewhere := startServer(t, servers.PostgresConfig{})
	require.NoError(t, elsewhere.Restore(t.Context(), database, dump))
	d.Ledger = d.At(elsewhere.DatabaseURL(database))
	d.start()
	d.awaitCopyKnown()
	confirm(d.Ledger, "database", "replace")
	d.recoverFromRestore(restoredAt)
}

func TestSnapshotOfAServiceWithOnlyHTTPInputIsRestored(t *testing.T) {
	t.Parallel()
	server := startServer(t, servers.PostgresConfig{})
	s := openRequestsOnly(t, server.DatabaseURL(database))
	s.leavePayoutsWaiting()
	snapshot := s.snapshot(server)
	s.stopPayouts = s.runPayouts()
	for range 3 {
		s.awaitProgress()
	}

	s.kill()
	restoredAt := replace(t, server, snapshot)
	s.start()
	s.recoverFromRestore(restoredAt)
}

func TestSameSnapshotRestoredTwice(t *testing.T) {
	t.Parallel()
	server := startServer(t, servers.PostgresConfig{})
	s := openRequestsOnly(t, server.DatabaseURL(database))
	s.leavePayoutsWaiting()
	first := s.snapshot(server)
	second := closedAtEnd(t)(first.Snapshot(t.Context()))
	s.stopPayouts = s.runPayouts()

	for _, snapshot := range []*servers.Postgres{first, second} {
		for range 3 {
			s.awaitProgress()
		}
		s.kill()
		restoredAt := replace(t, server, snapshot)
		s.start()
		s.recoverFromRestore(restoredAt)
		server = snapshot
		s.continueTraffic()
	}
}

// A position in the log says nothing once the restored server has written past it.
func TestRestoredSnapshotThatHasSinceWrittenMoreThanItLost(t *testing.T) {
	t.Parallel()
	server := startServer(t, servers.PostgresConfig{})
	s := openRequestsOnly(t, server.DatabaseURL(database))
	s.leavePayoutsWaiting()
	snapshot := s.snapshot(server)
	s.stopPayouts = s.runPayouts()
	for range 3 {
		s.awaitProgress()
	}

	s.kill()
	restoredAt := replace(t, server, snapshot)
	for range 3 {
		require.NoError(t, snapshot.Exec(t.Context(), database, "vacuum full ledger.account", "select pg_switch_wal()"))
	}
	require.NoError(t, snapshot.Stop())
	require.NoError(t, snapshot.Start(t.Context()))
	s.start()
	s.recoverFromRestore(restoredAt)
}

func TestDumpRestoredBesideItsOriginalAndRenamedIntoPlace(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	require.NoError(t, server.Exec(t.Context(), "postgres", "create database restored"))
	require.NoError(t, server.Restore(t.Context(), "restored", d.dump(server)))
	d.awaitProgress()

	require.NoError(t, server.Exec(t.Context(), "postgres", "drop database "+database+" with (force)"))
	restoredAt := time.Now()
	require.NoError(t, server.Exec(t.Context(), "postgres", "alter database restored rename to "+database))
	d.recoverFromRestore(restoredAt)
}

func TestGoingBackToTheOldServerAfterAnUpgradeIsARestore(t *testing.T) {
	t.Parallel()
	old := startServer(t, servers.PostgresConfig{Version: 15})
	s := openRequestsOnly(t, old.DatabaseURL(database))
	s.leavePayoutsWaiting()
	s.kill()
	require.NoError(t, old.Stop())
	upgraded := closedAtEnd(t)(old.Upgrade(t.Context(), 18))
	upgraded.Port = old.Port
	require.NoError(t, upgraded.Start(t.Context()))
	s.start()
	s.continueTraffic()
	for range 3 {
		s.goesOn()
	}

	s.kill()
	restoredAt := replace(t, upgraded, old)
	s.start()
	s.recoverFromRestore(restoredAt)
}

// The tables keep their object IDs, and the server never stops.
func TestRowsRestoredIntoTheTablesThatAreThere(t *testing.T) {
	t.Parallel()
	server := startServer(t, servers.PostgresConfig{})
	s := openRequestsOnly(t, server.DatabaseURL(database))
	s.leavePayoutsWaiting()
	dump := s.dump(server, "--data-only")
	s.stopPayouts = s.runPayouts()
	for range 3 {
		s.awaitProgress()
	}

	s.kill()
	tables := testenv.Value[string](t, s.Pool, `
		select string_agg(format('%I.%I', schemaname, tablename), ', ') from pg_tables where schemaname in ('oncepost', 'ledger')`)
	s.Exec("truncate " + tables)
	restoredAt := time.Now()
	require.NoError(t, server.Restore(t.Context(), database, dump, "--disable-triggers"))
	s.start()
	s.recoverFromRestore(restoredAt)
}

// The standby has replayed all that it received, as one that lost nothing has.
func TestLaggingStandbyOfAServiceWithOnlyHTTPInputIsARestore(t *testing.T) {
	t.Parallel()
	primary := startServer(t, servers.PostgresConfig{})
	s := openRequestsOnly(t, primary.DatabaseURL(database))
	standby := follow(t, primary)
	s.leavePayoutsWaiting()
	s.awaitEvents()
	require.NoError(t, standby.Exec(t.Context(), "postgres", "alter system set primary_conninfo = ''", "select pg_reload_conf()"))
	s.stopPayouts = s.runPayouts()
	for range 3 {
		s.awaitProgress()
	}

	s.kill()
	require.NoError(t, primary.Kill())
	restoredAt := time.Now()
	require.NoError(t, standby.Promote(t.Context()))
	s.Ledger = s.At(standby.DatabaseURL(database))
	s.start()
	s.recoverFromRestore(restoredAt)
}

func TestPointInTimeRestoreUnderATransactionalRelay(t *testing.T) {
	t.Parallel()
	server := startServer(t, servers.PostgresConfig{ArchiveWAL: true})
	d := newDrill(t, server.DatabaseURL(database))
	d.keepUp(d.Relay(rig.Args("--transactional")), d.Worker(payouts(d.provider)))
	d.sendCommands()
	backup := closedAtEnd(t)(server.Backup(t.Context()))
	d.awaitProgress()
	require.NoError(t, server.CreateRestorePoint(t.Context(), "before-the-mistake"))
	d.awaitProgress()

	require.NoError(t, server.Kill())
	restoredAt := time.Now()
	backup.Port = server.Port
	require.NoError(t, backup.RecoverTo(t.Context(), "before-the-mistake"))
	d.recoverFromRestore(restoredAt)
}

func TestNothingLostIsNotBelievedOfAnOldDump(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	d.buildBacklog()
	dump := d.dump(server)
	d.start()
	d.awaitProgress()
	d.stop()
	require.NoError(t, server.Kill())

	restoredAt := time.Now()
	elsewhere := startServer(t, servers.PostgresConfig{})
	require.NoError(t, elsewhere.Restore(t.Context(), database, dump))
	d.Ledger = d.At(elsewhere.DatabaseURL(database))
	confirm(d.Ledger, "database", "replace", "--nothing-lost")
	d.start()
	d.recoverFromRestore(restoredAt)
}
