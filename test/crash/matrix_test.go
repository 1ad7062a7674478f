// Package crash_test kills, freezes and stops the real processes at the moments
// that matter. docs/crashes.md has the matrix.
package crash_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// oneBatch is few enough commands to make one batch.
const oneBatch = 40

func TestWorkerKilledAtEachPointAppliesOnce(t *testing.T) {
	t.Parallel()
	killWorkerAtEachPoint(t, true)
}

func TestWorkerKilledAtEachPointAppliesOnceWithTheInboxAlone(t *testing.T) {
	t.Parallel()
	killWorkerAtEachPoint(t, false)
}

func killWorkerAtEachPoint(t *testing.T, positions bool) {
	mode := rig.Sabotage()
	if !positions {
		mode = rig.Sabotage(failpoint.NoPositions)
	}
	for _, row := range []struct {
		point               failpoint.Point
		inDatabase, inKafka int // commands that each has committed at the point
	}{
		{failpoint.AfterReceive, 0, 0},
		{failpoint.AfterClaim, 0, 0},
		{failpoint.AfterBusinessWrite, 0, 0},
		{failpoint.AfterOutboxWrite, 0, 0},
		{failpoint.AfterCommit, oneBatch, 0},
		{failpoint.BeforeOffsetCommit, oneBatch, 0},
		{failpoint.AfterOffsetCommit, oneBatch, oneBatch},
	} {
		t.Run(string(row.point), func(t *testing.T) {
			t.Parallel()
			l := rig.NewLedger(t)
			workload := l.Load(4, history.Mix{})
			l.SendAll(workload.Take(oneBatch))
			l.Worker(mode, rig.CrashAt(row.point, 1)).AwaitFailpoint()

			require.Len(t, l.Receipts(), row.inDatabase)
			require.Equal(t, row.inDatabase, l.Pending())
			require.Equal(t, row.inDatabase > 0, l.Count("ledger.account where version > 0") > 0)
			require.EqualValues(t, row.inDatabase, l.Position())
			require.EqualValues(t, row.inKafka, l.Committed())

			l.SendAll(workload.Take(oneBatch))
			worker := l.Worker(mode, rig.Admin())
			l.Relay()
			report := l.Verify()
			require.Equal(t, 2*oneBatch, report.Events)
			require.Zero(t, report.Repeats)
			require.Equal(t, 2*oneBatch-row.inDatabase, worker.Messages("applied")+worker.Messages("refused"))
			redelivered := row.inDatabase - row.inKafka
			if positions {
				redelivered = 0
			}
			require.Equal(t, redelivered, worker.Messages("duplicate"))
		})
	}
}

// enqueue leaves one batch of events in the outbox, and a worker running.
func enqueue(l *rig.Ledger) *history.Workload {
	workload := l.Load(4, history.Mix{})
	l.SendAll(workload.Take(oneBatch))
	l.Worker()
	l.AwaitConsumed()
	return workload
}

func TestRelayKilledAtEachPointLosesNothing(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		point   failpoint.Point
		pending int
		sent    bool
	}{
		{failpoint.RelayBeforeSend, oneBatch, false},
		{failpoint.RelayAfterAck, oneBatch, true},
		{failpoint.RelayAfterRecord, 0, true},
	} {
		t.Run(string(row.point), func(t *testing.T) {
			t.Parallel()
			l := rig.NewLedger(t)
			workload := enqueue(l)
			l.Relay(rig.CrashAt(row.point, 1)).AwaitFailpoint()
			require.Equal(t, row.pending, l.Pending())
			inKafka := len(l.Events())
			require.Equal(t, row.sent, inKafka > 0)

			l.SendAll(workload.Take(oneBatch))
			l.Relay()
			report := l.Verify()
			require.Equal(t, 2*oneBatch, report.Events)
			require.Equal(t, min(row.pending, inKafka), report.Repeats, "only what was sent and not recorded goes again")
		})
	}
}
