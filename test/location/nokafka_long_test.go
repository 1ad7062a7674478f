//go:build long

package location_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// openWithoutKafka is a service whose relay starts only for the last check of its events.
func openWithoutKafka(t *testing.T, databaseURL string) *requestsOnly {
	t.Helper()
	s := &requestsOnly{drill: newDrill(t, databaseURL), api: api(rig.FreeAddr(t))}
	s.stopPayouts = s.runPayouts()
	s.keepUp(serve(t, s.Ledger, s.api))
	s.sendRequests(s.api)
	s.awaitPayouts()
	return s
}

func TestServiceWithNoKafkaGoesOnAfterARestartAndASwitchover(t *testing.T) {
	t.Parallel()
	pair := startPair(t)
	s := openWithoutKafka(t, pair.URL(database))
	require.NoError(t, pair.Primary.Stop())
	require.NoError(t, pair.Primary.Start(t.Context()))
	s.awaitPayouts()
	require.NoError(t, pair.AwaitSynchronous(t.Context()))
	require.NoError(t, pair.Switchover(t.Context()))
	s.awaitPayouts()

	s.keepUp(s.Relay())
	s.goesOn()
	s.verify()
}

func TestPointInTimeRestoreOfAServiceWithNoKafka(t *testing.T) {
	t.Parallel()
	server := startServer(t, servers.PostgresConfig{ArchiveWAL: true})
	s := openWithoutKafka(t, server.DatabaseURL(database))
	backup := closedAtEnd(t)(server.Backup(t.Context()))
	s.leavePayoutsWaiting()
	require.NoError(t, server.CreateRestorePoint(t.Context(), "before-the-mistake"))
	s.stopPayouts = s.runPayouts()
	for range 3 {
		s.awaitPayouts()
	}

	s.kill()
	require.NoError(t, server.Kill())
	restoredAt := time.Now()
	backup.Port = server.Port
	require.NoError(t, backup.RecoverTo(t.Context(), "before-the-mistake"))
	s.stopPayouts = s.runPayouts()
	s.awaitPause(restoredAt)
	s.keepUp(serve(t, s.Ledger, s.api), s.Relay())
	s.recoverFromRestore(restoredAt)
}
