//go:build long

package cluster_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestDeletedOutputTopicIsNoticedAndRefilled(t *testing.T) {
	c := useCluster(t)
	for _, l := range startLedgers(t, c, []testenv.Replicas{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}) {
		l.awaitMoreOn(0, 200)
		l.RecreateEventsTopic(3)
		l.awaitMoreOn(0, 50)
		l.awaitReportOfLoss(3)
		require.Positive(t, slices.Min(l.lost()))

		l.MustRun(rig.OncepostProgram, l.republishArgs()...)
		l.NoteMended(0, 0, 1, 2)
		l.awaitMoreOn(0, 50)
		l.requireExact()
	}
}

func TestUncleanElectionOnTheOutputIsNoticedAndMended(t *testing.T) {
	const leader, follower = 3, 2
	c := useCluster(t)
	both := startLedgers(t, c, []testenv.Replicas{{leader, follower, 1}, {1, 2, 3}}, "min.insync.replicas=1")
	for _, l := range both {
		l.awaitMoreOn(0, 100)
		// The follower stops between two of the relay's transactions: see the runbook for one that is cut in two.
		l.relay.Terminate()
	}
	cuts := map[*liveLedger]int64{}
	for _, l := range both {
		c.Reassign(t, l.EventsTopic, 0, testenv.Replicas{leader, follower})
		cuts[l] = l.AwaitSettledEnd(0)
	}
	require.NoError(t, c.Broker(follower).Kill())
	for _, l := range both {
		l.startRelay()
	}
	for _, l := range both {
		l.awaitMoreOn(0, 100)
		require.False(t, l.reports("events-lost"), "a clean change of leader or of replicas is no loss")
	}
	require.NoError(t, c.Broker(leader).Kill())
	require.NoError(t, c.Broker(follower).Start(t.Context()))
	alive := testenv.Cluster{c.Broker(1).Addr()}
	for _, l := range both {
		testenv.Eventually(t, "the loss of the leader", func() bool { return alive.Partition(t, l.EventsTopic, 0).Leader < 0 })
		alive.ElectUnclean(t, l.EventsTopic, 0)
	}
	c.restore(t)

	for _, l := range both {
		lost := l.lost()
		require.GreaterOrEqual(t, lost[0], 100)
		require.Zero(t, lost[1])
		// New events take all the offsets that were lost, and a new relay has only the database to go by.
		l.awaitMoreOn(0, lost[0])
		l.relay.Terminate()
		l.Exec(`update oncepost.outbox_mark set loss = null`)
		l.startRelay()
		l.awaitReportOfLoss(1)
		require.Equal(t, lost, l.lost())

		l.MustRun(rig.OncepostProgram, l.republishArgs()...)
		l.NoteMended(cuts[l], 0)
		l.awaitMoreOn(0, 50)
		l.requireExact()
	}
}
