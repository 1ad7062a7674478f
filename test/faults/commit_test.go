package faults_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// stored is what an independent connection sees.
type stored struct{ balance, receipts, events, quarantined, position int }

func storedIn(l *rig.Ledger) stored {
	return stored{int(l.Accounts()["a"].Balance), len(l.Receipts()), l.Pending(), len(l.Quarantine()), int(l.Position())}
}

type commitCase struct {
	name, statement string
	sent            history.Sent
	once            stored
}

var commitCases = []commitCase{
	{
		"message", "consumer_inbox (batch", history.Sent{Command: rig.Command{MessageID: "m-1", AccountID: "a", Delta: 30}},
		stored{balance: 30, receipts: 1, events: 1, position: 1},
	},
	{
		"quarantine row", "quarantine as q", history.Sent{Command: rig.Command{AccountID: "a"}, Broken: "not JSON"},
		stored{quarantined: 1, position: 1},
	},
}

// breakCommit calls between while the worker cannot reconnect, and then requires one effect.
func breakCommit(t *testing.T, arm func(*pgproxy.Proxy, string) *pgproxy.Fault, between func(*testing.T, commitCase, *rig.Ledger, *rig.Process)) {
	for _, isolation := range []string{"read-committed", "repeatable-read", "serializable"} {
		for _, c := range commitCases {
			t.Run(c.name+"/"+isolation, func(t *testing.T) {
				t.Parallel()
				l := rig.NewLedger(t)
				l.Open("a")
				proxy := l.Proxy()
				worker := l.Worker(rig.Through(proxy), rig.Admin(), rig.Args("--isolation", isolation, "--database-pool-size", "1"))
				worker.Await("a position", func() bool { return l.Count("oncepost.consumer_position") == 1 })
				proxy.Refuse(true)
				fault := arm(proxy, c.statement)

				l.SendAll([]history.Sent{c.sent})
				worker.Await("the fault", fault.Fired)
				worker.AwaitLog("the commit's outcome is unknown")
				between(t, c, l, worker)
				require.Zero(t, l.Committed(), "an unsettled commit must not reach Kafka")

				proxy.Refuse(false)
				l.AwaitConsumed()
				require.Equal(t, c.once, storedIn(l))
			})
		}
	}
}

func TestBackendTerminatedBeforeCommitLeavesNothing(t *testing.T) {
	t.Parallel()
	breakCommit(t, (*pgproxy.Proxy).TerminateBeforeCommit, func(t *testing.T, _ commitCase, l *rig.Ledger, _ *rig.Process) {
		require.Equal(t, stored{}, storedIn(l))
	})
}

func TestLostCommitReplyIsUnknownAndItsRetryAddsNothing(t *testing.T) {
	t.Parallel()
	breakCommit(t, (*pgproxy.Proxy).LoseCommitReply, func(t *testing.T, c commitCase, l *rig.Ledger, worker *rig.Process) {
		require.Equal(t, c.once, storedIn(l))
		require.EqualValues(t, 1, worker.Metric("oncepost_consumer_commits_total", `outcome="unknown"`))
		require.EqualValues(t, 1, worker.Metric("oncepost_consumer_commits_total"), "it is reported as neither success nor failure")
	})
}

func TestSettlingAnUnknownCommitWaitsForTheSynchronousStandby(t *testing.T) {
	t.Parallel()
	l, primary := ledgerOnOwnServer(t, 1)
	l.Open("a")
	standby := closedAtEnd(t)(primary.Standby(t.Context()))
	require.NoError(t, standby.Start(t.Context()))
	l.Exec(`alter system set synchronous_standby_names = '*'`)
	l.Exec(`select pg_reload_conf()`)
	testenv.Eventually(t, "a synchronous standby", func() bool { return l.Count("pg_stat_replication where sync_state = 'sync'") == 1 })
	worker := l.Worker()
	l.Send(credits("a", 1, 1)...)
	l.AwaitConsumed()

	require.NoError(t, standby.Stop())
	l.Send(credits("a", 2, 2)...)
	const waiting = "pg_stat_activity where wait_event = 'SyncRep'"
	for range 2 { // the commit itself, then the first attempt to settle it
		worker.Await("a commit to wait for the standby", func() bool { return l.Count(waiting) == 1 })
		l.Exec("select pg_terminate_backend(pid, 20000) from " + waiting)
	}
	worker.AwaitLog("the commit's outcome is unknown")
	worker.Await("the settling to wait for the standby", func() bool { return l.Count(waiting) == 1 })
	requireCredited(t, l, "a", 2)
	require.EqualValues(t, 1, l.Committed(), "visible on the primary is not yet durable")

	require.NoError(t, standby.Start(t.Context()))
	l.AwaitConsumed()
	require.NoError(t, primary.Kill())
	l.Pool = testenv.Pool(t, standby.URL())
	l.Exec(`select pg_promote()`)
	requireCredited(t, l, "a", 2)
}
