// Package redelivery_test needs nothing but a database and a broker, so that it
// runs against containers as well as local servers.
package redelivery_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const commands = 50

// crashBetweenCommits leaves a batch that PostgreSQL has committed and Kafka
// has not, and returns its size.
func crashBetweenCommits(t *testing.T, options ...rig.Option) (l *rig.Ledger, sent []history.Sent, stored int) {
	t.Helper()
	l = rig.NewLedger(t)
	sent = l.Load(5, history.Mix{}).Take(commands)
	l.SendAll(sent)
	l.Worker(append(options, rig.CrashAt(failpoint.AfterCommit, 1))...).AwaitFailpoint()
	stored = len(l.Receipts())
	require.Positive(t, stored)
	require.Zero(t, l.Committed(), "Kafka must still owe the group this batch")
	l.Relay()
	return l, sent, stored
}

func TestPositionSkipsABatchThatKafkaDeliversAgain(t *testing.T) {
	t.Parallel()
	l, _, stored := crashBetweenCommits(t)
	worker := l.Worker(rig.Admin())
	require.Equal(t, commands, l.Verify().Events)
	require.Equal(t, commands-stored, worker.Messages("applied")+worker.Messages("refused"))
	require.Zero(t, worker.Messages("duplicate"), "the batch should never reach the inbox")
}

func TestInboxAloneCatchesABatchThatKafkaDeliversAgain(t *testing.T) {
	t.Parallel()
	inboxAlone := rig.Sabotage(failpoint.NoPositions)
	l, _, stored := crashBetweenCommits(t, inboxAlone)
	worker := l.Worker(inboxAlone, rig.Admin())
	require.Equal(t, commands, l.Verify().Events)
	require.Equal(t, commands-stored, worker.Messages("applied")+worker.Messages("refused"))
	require.Equal(t, stored, worker.Messages("duplicate"))
}

func TestMessagesProducedAgainAreReportedAsDuplicates(t *testing.T) {
	t.Parallel()
	l, sent, _ := crashBetweenCommits(t)
	worker := l.Worker(rig.Admin())
	l.Verify()
	before := l.Accounts()

	l.SendAll(sent)
	report := l.Verify()
	require.Equal(t, commands, worker.Messages("duplicate"))
	require.Equal(t, before, l.Accounts())
	require.Equal(t, commands, report.Events)
	require.Zero(t, report.Repeats)
}
