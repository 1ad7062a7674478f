package faults_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestOutageLongerThanEveryBudgetQuarantinesNothing(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	proxy := l.Proxy()
	worker := l.Worker(rig.Through(proxy),
		rig.Args("--max-attempts", "1", "--max-failures", "1", "--batch-size", "1", "--handler-timeout", "2s", "--database-pool-size", "1"))
	l.Send(credits("a", 1, 1)...)
	l.AwaitConsumed()

	// The outage begins inside the handler, where a message could be blamed for it.
	proxy.Refuse(true)
	fault := proxy.TerminateAfter("for no key update")
	l.Send(credits("a", 2, 20)...)
	worker.Await("the fault", fault.Fired)
	worker.Await("many attempts to reconnect", func() bool { return proxy.Counts().Refused >= 15 })
	requireCredited(t, l, "a", 1)
	proxy.Refuse(false)

	l.Relay()
	require.Equal(t, 20, l.Verify().Applied)
	require.Empty(t, l.Quarantine())
}

func TestConnectionsThatTurnReadOnlyAreDropped(t *testing.T) {
	t.Parallel()
	l, old := ledgerOnOwnServer(t, 1)
	l.Open("a")
	proxy := l.Proxy()
	worker := l.Worker(rig.Through(proxy), rig.Args("--max-attempts", "1", "--database-pool-size", "1"))
	l.Send(credits("a", 1, 5)...)
	l.AwaitConsumed()

	successor := closedAtEnd(t)(old.Backup(t.Context()))
	require.NoError(t, successor.Start(t.Context()))
	l.Exec(`alter system set default_transaction_read_only = on`)
	l.Exec(`select pg_reload_conf()`)
	testenv.Eventually(t, "a read-only server", func() bool {
		return l.Count("pg_settings where name = 'transaction_read_only' and setting = 'on'") == 1
	})
	require.NoError(t, proxy.SwitchTo(successor.URL()))
	l.Send(credits("a", 6, 10)...)

	worker.AwaitLog("25006")
	l.AwaitConsumed()
	l.Pool = testenv.Pool(t, successor.URL())
	requireCredited(t, l, "a", 10)
	require.Empty(t, l.Quarantine())
}

func TestConnectionsThatFallSilentAreDropped(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	proxy := l.Proxy()
	// Silence falls inside a transaction, whose locks the server goes on holding.
	worker := l.Worker(rig.Through(proxy), rig.DefaultTimings(), rig.FreezeAt(failpoint.AfterClaim, 2),
		rig.Args("--max-attempts", "1", "--handler-timeout", "3s"))
	l.Send(credits("a", 1, 1)...)
	l.AwaitConsumed()
	l.Send(credits("a", 2, 2)...)
	worker.AwaitFailpoint()
	require.Positive(t, proxy.Silence())
	worker.Thaw()

	l.Send(credits("a", 3, 10)...)
	l.Relay()
	require.Equal(t, 10, l.Verify().Applied)
	require.Empty(t, l.Quarantine())
}

func TestPoolOfOneServesManyPartitions(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, 16)
	l.SendAll(openWorkload(l).Take(2000))
	l.Worker(rig.Args("--database-pool-size", "1", "--concurrency", "16"))
	l.Relay(rig.Args("--database-pool-size", "1"))
	require.Greater(t, l.Verify().Applied, 1000)
}

func TestRollingRestartsWhileAPartitionBacksOff(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, 4)
	workload := openWorkload(l)
	lock, err := l.Pool.Begin(t.Context())
	require.NoError(t, err)
	defer lock.Rollback(t.Context())
	_, err = lock.Exec(t.Context(), `select from ledger.account where account_id = 'acc-0' for update`)
	require.NoError(t, err)
	l.SendAll(workload.Take(500))

	settings := rig.Args("--max-attempts", "1", "--handler-timeout", "3s")
	workers := []*rig.Process{l.Worker(settings), l.Worker(settings)}
	for i := range 3 {
		testenv.Eventually(t, "a worker to back off from the lock", func() bool { return strings.Contains(workers[0].Log()+workers[1].Log(), "55P03") })
		workers[i%2].Terminate()
		workers[i%2] = l.Worker(settings)
		workers[i%2].AwaitLog("partitions assigned")
		l.SendAll(workload.Take(200))
	}
	require.Zero(t, l.Accounts()["acc-0"].Version)
	require.NoError(t, lock.Rollback(t.Context()))

	l.Relay()
	l.Verify()
}

func TestMemberFrozenPastItsSessionChangesNothingOnWaking(t *testing.T) {
	t.Parallel()
	for _, point := range []failpoint.Point{failpoint.AfterReceive, failpoint.AfterOutboxWrite} {
		t.Run(string(point), func(t *testing.T) {
			t.Parallel()
			l := rig.NewPartitionedLedger(t, 2)
			workload := openWorkload(l)
			l.SendAll(workload.Take(300))
			frozen := l.Worker(rig.FreezeAt(point, 1), rig.Args("--handler-timeout", "3s"))
			frozen.AwaitFailpoint()
			successor := l.Worker()
			l.AwaitConsumed()

			frozen.Thaw()
			successor.Terminate()
			l.SendAll(workload.Take(300))
			l.Relay()
			l.Verify()
			require.Zero(t, l.Count(effectsPaused), "a stale member must not take its own past for a restore")
		})
	}
}
