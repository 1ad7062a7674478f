package faults_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestRestoredBackupIsNoticedAndMadeGood(t *testing.T) {
	t.Parallel()
	restoreOlderCopy(t, func(t *testing.T, primary *servers.Postgres) *servers.Postgres {
		return closedAtEnd(t)(primary.Backup(t.Context()))
	})
}

func TestPromotedLaggingStandbyIsNoticedAndMadeGood(t *testing.T) {
	t.Parallel()
	restoreOlderCopy(t, func(t *testing.T, primary *servers.Postgres) *servers.Postgres {
		standby := closedAtEnd(t)(primary.Standby(t.Context()))
		standby.Settings = append(standby.Settings, "primary_conninfo=") // it receives nothing more
		return standby
	})
}

// restoreOlderCopy replaces the database with an older copy. One partition has new
// commands waiting, and the other never gets another.
func restoreOlderCopy(t *testing.T, copyOf func(*testing.T, *servers.Postgres) *servers.Postgres) {
	for name, restart := range map[string]bool{"worker running": false, "worker restarted": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, primary := ledgerOnOwnServer(t, 2)
			busy, idle := accountOn(0, 2), accountOn(1, 2)
			l.Open(busy, idle)
			worker := l.Worker()
			l.Send(append(credits(busy, 1, 10), credits(idle, 1, 10)...)...)
			l.AwaitConsumed()
			older := copyOf(t, primary)
			l.Send(append(credits(busy, 11, 20), credits(idle, 11, 20)...)...)
			l.AwaitConsumed()
			before := eventsByID(t, l)
			require.Len(t, before, 40)
			require.Zero(t, l.Count(effectsPaused))

			if restart {
				worker.Kill()
			}
			require.NoError(t, primary.Kill())
			l.Send(credits(busy, 21, 30)...)
			older.Port = primary.Port
			require.NoError(t, older.Start(t.Context()))
			l.Pool.Reset()
			l.Exec(`select pg_promote() where pg_is_in_recovery()`)
			if restart {
				worker = l.Worker()
			}

			for number := range 2 {
				worker.AwaitLog(fmt.Sprintf("had reached offset 20 of %s/%d and is now at 10", l.CommandTopic, number))
			}
			awaitCredited(l, worker, busy, 30)
			awaitCredited(l, worker, idle, 20)
			require.Subset(t, eventsByID(t, l), before, "events made again keep their IDs")
			require.Equal(t, 1, l.Count(effectsPaused))
			l.Relay()
			require.Equal(t, 50, l.Verify().Applied)
		})
	}
}

func accountOn(partition, of int) string {
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for n := 0; ; n++ {
		if account := fmt.Sprint("acc-", n); partitioner.Partition(&kgo.Record{Key: []byte(account)}, of) == partition {
			return account
		}
	}
}

func eventsByID(t *testing.T, l *rig.Ledger) map[string]string {
	t.Helper()
	events := map[string]string{}
	var id, value string
	rows, _ := l.Pool.Query(t.Context(), `select id, convert_from(value, 'UTF8') from oncepost.outbox`)
	_, err := pgx.ForEachRow(rows, []any{&id, &value}, func() error {
		events[id] = value
		return nil
	})
	require.NoError(t, err)
	return events
}

// beforeFirstWorker is the ledger as a backup from before its first worker would restore it.
func beforeFirstWorker(t *testing.T, l *rig.Ledger) *rig.Ledger {
	t.Helper()
	restored := rig.NewLedgerOn(t, testenv.DatabaseURL(t), l.Cluster, l.CommandTopic, l.EventsTopic)
	restored.Group = l.Group
	restored.Open("a")
	return restored
}

func TestWithNoPositionAnothersCommitIsAdoptedAndOursIsRewound(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	l.Send(credits("a", 1, 10)...)
	setGroupOffset(t, l, 4)
	worker := l.Worker()
	l.AwaitConsumed()
	worker.Terminate()
	requireCredited(t, l, "a", 6)
	require.Zero(t, l.Count(effectsPaused))

	restored := beforeFirstWorker(t, l)
	worker = restored.Worker()
	worker.Await("the end of the topic", func() bool { return restored.Position() == 10 })
	requireCredited(t, restored, "a", 6)
	require.Equal(t, eventsByID(t, l), eventsByID(t, restored))
	require.Equal(t, 1, restored.Count(effectsPaused))
}

func TestRewindOverACompactedTopicWaitsForAnOperator(t *testing.T) {
	t.Parallel()
	l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), testenv.Brokers(t), testenv.Topic(t, 1, "cleanup.policy=compact"), testenv.Topic(t, 1))
	l.Open("a")
	l.Send(credits("a", 1, 10)...)
	worker := l.Worker()
	l.AwaitConsumed()
	worker.Terminate()

	// The same backup is restored twice: the first pause must not use up the evidence.
	var restored *rig.Ledger
	for range 2 {
		worker.Terminate()
		restored = beforeFirstWorker(t, l)
		worker = restored.Worker()
		worker.Await("a pause or a change", func() bool {
			return restored.Count("oncepost.consumer_position where pause_reason is not null or next_offset > 0") == 1
		})
		requireCredited(t, restored, "a", 0)
		awaitPause(t, restored, worker, "compacted", "offsets 0 to 9 must be read again")
	}

	// And a third time, under the running worker.
	restored.Exec(`delete from oncepost.consumer_position; update oncepost.installation set effects_paused_at = null`)
	awaitPause(t, restored, worker, "compacted", "offsets 0 to 9 must be read again")
	require.Equal(t, 1, restored.Count(effectsPaused))

	acceptGap(restored)
	awaitCredited(restored, worker, "a", 10)
	requireCredited(t, restored, "a", 10)
}
