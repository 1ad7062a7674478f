package crash_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// replayAfterPruning has Kafka offer a batch again once its receipts are gone,
// and returns the verdict after one more batch.
func replayAfterPruning(t *testing.T, prepare func(*rig.Ledger), successor ...rig.Option) history.Report {
	l := rig.NewLedger(t)
	workload := l.Load(4, history.Mix{})
	l.SendAll(workload.Take(oneBatch))
	prepare(l)
	require.Zero(t, l.Committed())

	pruned := l.History().Receipts
	require.Len(t, pruned, oneBatch)
	l.Exec(`update oncepost.inbox_batch set received_at = now() - interval '31 days'`)
	l.MustRun(rig.OncepostProgram, "prune", "--yes", "--reason", "the receipts have expired")
	require.Empty(t, l.Receipts())

	l.SendAll(workload.Take(oneBatch))
	l.Worker(successor...)
	l.Relay()
	l.AwaitDrained()
	h := l.History()
	h.Receipts = append(h.Receipts, pruned...)
	return history.Check(h)
}

func killBeforeOffsetCommit(l *rig.Ledger) {
	l.Worker(rig.CrashAt(failpoint.BeforeOffsetCommit, 1)).AwaitFailpoint()
}

func TestRedeliveryAfterPruningAppliesNothingTwice(t *testing.T) {
	t.Parallel()
	report := replayAfterPruning(t, killBeforeOffsetCommit)
	require.Empty(t, report.Violations, "%s", report)
}

func TestRedeliveryAfterPruningDoublesWithoutPositions(t *testing.T) {
	t.Parallel()
	report := replayAfterPruning(t, killBeforeOffsetCommit, rig.Sabotage(failpoint.NoPositions))
	require.Contains(t, report.Violations, history.Doubled)
}

func TestRewindToZeroAfterPruningAppliesNothingTwice(t *testing.T) {
	t.Parallel()
	report := replayAfterPruning(t, func(l *rig.Ledger) {
		worker := l.Worker()
		l.AwaitConsumed()
		worker.Terminate()
		testenv.Eventually(t, "an empty group", func() bool { return l.DescribeGroup().State == "Empty" })
		var zero kadm.Offsets
		zero.AddOffset(l.CommandTopic, 0, 0, -1)
		require.NoError(t, l.Admin().CommitAllOffsets(t.Context(), l.Group, zero))
	})
	require.Empty(t, report.Violations, "%s", report)
}
