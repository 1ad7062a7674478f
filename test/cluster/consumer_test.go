package cluster_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// input is a ledger whose commands go to the partitions that a test names. Each has an account of its own.
type input struct {
	*rig.Ledger
	t *testing.T
}

func newInput(t *testing.T, c cluster, topic string) input {
	in := input{rig.NewLedgerOn(t, testenv.DatabaseURL(t), c.Cluster, topic, "events"), t}
	in.Open("0", "1")
	return in
}

// credit sends commands of 1, with the IDs name-0 and so on.
func (in input) credit(partition int32, name string, count int) {
	in.t.Helper()
	records := make([]*kgo.Record, count)
	for n := range records {
		records[n] = in.Record(rig.Command{MessageID: fmt.Sprintf("%s-%d", name, n), AccountID: fmt.Sprint(partition), Delta: 1})
		records[n].Partition = partition
	}
	producer := in.Cluster.Client(in.t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite())
	defer producer.Close()
	require.NoError(in.t, producer.ProduceSync(in.t.Context(), records...).FirstErr())
}

func (in input) awaitBalance(worker *rig.Process, partition int32, balance int64) {
	in.t.Helper()
	now := func() int64 { return in.Accounts()[fmt.Sprint(partition)].Balance }
	worker.Await(fmt.Sprintf("a balance of %d from partition %d", balance, partition), func() bool { return now() >= balance })
	require.Equal(in.t, balance, now())
}

func TestInputPartitionWithoutALeaderAtTheStartDelaysNoOtherAndGoesOnByItself(t *testing.T) {
	c := useCluster(t)
	topic := c.topic(t, []testenv.Replicas{{1}, {3}}, "min.insync.replicas=1")
	earliest, latest := newInput(t, c, topic), newInput(t, c, topic)
	earliest.credit(0, "old-0", 2)
	earliest.credit(1, "old-1", 2)
	require.NoError(t, c.Broker(3).Stop())

	fromEarliest, fromLatest := earliest.Worker(rig.DefaultTimings()), latest.Worker(rig.DefaultTimings(), rig.Args("--start", "latest"))
	fromLatest.AwaitLog("partitions assigned")
	earliest.credit(0, "new-0", 3)
	earliest.awaitBalance(fromEarliest, 0, 5)
	latest.awaitBalance(fromLatest, 0, 3)
	fromEarliest.Await("the stall to be stored", func() bool { return earliest.Count("oncepost.consumer_position where stalled_cause is not null") > 0 })
	require.Contains(t, earliest.MustRun(rig.OncepostProgram, "consumer", "show"), "no leader")

	fromLatest.Terminate() // so that the new records are there before it can ask where to start
	c.restore(t)
	earliest.credit(1, "new-1", 3)
	earliest.awaitBalance(fromEarliest, 1, 5)
	latest.awaitBalance(latest.Worker(rig.Args("--start", "latest")), 1, 3)
}

func TestWorkerGoesOnPastAFrozenLeaderThatIsAlsoItsCoordinator(t *testing.T) {
	c := useCluster(t)
	frozen := c.GroupCoordinator(t, "any") // the offsets' topic has one partition
	other := frozen%3 + 1
	in := newInput(t, c, c.topic(t, []testenv.Replicas{{other, other%3 + 1}, {frozen, other}}, "min.insync.replicas=1"))
	worker := in.Worker(rig.DefaultTimings())
	in.credit(1, "before", 2)
	in.awaitBalance(worker, 1, 2)

	in.Cluster = testenv.Cluster{c.Broker(other).Addr()}
	require.NoError(t, c.Broker(frozen).Freeze())
	in.credit(0, "other", 2)
	in.awaitBalance(worker, 0, 2)
	testenv.Eventually(t, "a new leader", func() bool { return in.Cluster.Partition(t, in.CommandTopic, 1).Leader == other })
	in.credit(1, "after", 2)
	in.awaitBalance(worker, 1, 4)
	worker.Await("offsets to be committed again", func() bool { return in.Committed() == 6 })
}

// The second election brings back a log that ran on past the offset at which the
// first one's leader took over. The broker's answer alone would skip those records.
func TestUncleanElectionsAreReportedAndSkipNothing(t *testing.T) {
	c := useCluster(t)
	topic := c.topic(t, []testenv.Replicas{{1, 2}}, "min.insync.replicas=1")
	running, stopped := newInput(t, c, topic), newInput(t, c, topic)
	elect := func(from, to int32) {
		require.NoError(t, c.Broker(from).Stop())
		require.NoError(t, c.Broker(to).Start(t.Context()))
		c.ElectUnclean(t, topic, 0)
	}
	worker, other := running.Worker(rig.DefaultTimings()), stopped.Worker(rig.DefaultTimings())
	running.credit(0, "both", 5)
	stopped.awaitBalance(other, 0, 5)
	other.Terminate()
	require.NoError(t, c.Broker(2).Stop())
	running.credit(0, "first", 3)
	running.awaitBalance(worker, 0, 8)

	elect(1, 2)
	running.credit(0, "first", 1) // the producer sends one again
	running.credit(0, "second", 6)
	running.awaitBalance(worker, 0, 14)
	require.Contains(t, worker.Log(), "cut back to offset 5")
	other = stopped.Worker(rig.DefaultTimings())
	stopped.awaitBalance(other, 0, 12)
	other.Terminate()

	elect(2, 1)
	running.credit(0, "third", 10)
	running.awaitBalance(worker, 0, 24)
	stopped.awaitBalance(stopped.Worker(rig.DefaultTimings()), 0, 24)
	for _, in := range []input{running, stopped} {
		require.Contains(t, in.MustRun(rig.OncepostProgram, "audit"), "truncation detected")
		require.Zero(t, in.Count("oncepost.installation where effects_paused_at is not null"), "this is no restore")
		require.Empty(t, in.Quarantine())
	}
	require.NotContains(t, worker.Log(), "partition paused")
}
