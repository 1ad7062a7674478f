package crash_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// gracePeriod is what Kubernetes allows between SIGTERM and SIGKILL by default.
const gracePeriod = 30 * time.Second

func terminateInTime(t *testing.T, process *rig.Process) {
	t.Helper()
	signalled := time.Now()
	process.Terminate()
	t.Logf("%s stopped in %.1f s", process, time.Since(signalled).Seconds())
	require.Less(t, time.Since(signalled), gracePeriod)
}

func TestSigtermInASlowHandlerExitsAndQuarantinesNothing(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	workload := l.Load(1, history.Mix{})
	calls, release := obstruct(t, l, "acc-0", `while exists (select from obstacle) loop perform pg_sleep(0.05); end loop`)
	l.SendAll(workload.Take(oneBatch))
	worker := l.Worker(rig.Args("--handler-timeout", "10m"))
	worker.Await("the handler to start", func() bool { return calls() > 0 })

	terminateInTime(t, worker)
	require.Empty(t, l.Receipts())
	require.Empty(t, l.Quarantine())
	release()
	l.Worker()
	l.Relay()
	l.Verify()
}

func TestSigtermInARebalanceExitsAndQuarantinesNothing(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, 4)
	workload := l.Load(20, history.Mix{})
	// A frozen member keeps a rebalance open until its session, longer than the grace period, ends.
	laggard, member := l.Worker(rig.Args("--session-timeout", "45s")), l.Worker()
	l.AwaitMembers(2)
	l.SendAll(workload.Take(oneBatch))
	l.AwaitConsumed()
	laggard.Freeze()
	joiner := l.Worker()
	rebalancing := func() bool { return l.DescribeGroup().State == "PreparingRebalance" }
	testenv.Eventually(t, "a rebalance", rebalancing)
	l.SendAll(workload.Take(oneBatch))

	terminateInTime(t, joiner)
	terminateInTime(t, member)
	require.True(t, rebalancing(), "the rebalance should have outlasted both")
	laggard.Thaw()
	l.Relay()
	l.Verify()
}
