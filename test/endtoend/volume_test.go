// Package endtoend_test runs the whole path, from other clients' commands to
// their reading of the events, with no fault.
package endtoend_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestHundredThousandCommandsGiveExactBalancesAndOrderedEvents(t *testing.T) {
	t.Parallel()
	const commands = 100_000
	l := rig.NewPartitionedLedger(t, 8)
	workload := l.Load(1000, history.Mix{Duplicates: 0.1})
	workers := []*rig.Process{l.Worker(rig.Admin(), rig.DefaultTimings()), l.Worker(rig.Admin(), rig.DefaultTimings())}
	relays := []*rig.Process{l.Relay(rig.DefaultTimings()), l.Relay(rig.DefaultTimings())}
	l.AwaitMembers(len(workers))

	l.SendAll(workload.Take(commands))
	report := l.Verify()
	t.Log(report)
	require.InEpsilon(t, commands/10, report.Duplicates, 0.05)
	require.Equal(t, commands-report.Duplicates, report.Events)
	require.Zero(t, report.Repeats)

	duplicates := 0
	for _, worker := range workers {
		require.Positive(t, worker.Messages("applied"), "%s took no part", worker)
		duplicates += worker.Messages("duplicate")
	}
	require.Equal(t, report.Duplicates, duplicates)
	for _, process := range append(workers, relays...) {
		process.Terminate()
	}
}
