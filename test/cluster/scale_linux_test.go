//go:build long

package cluster_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestTwentyWorkersShareEightPartitions(t *testing.T) {
	c := useCluster(t)
	var partitions []testenv.Replicas
	for p := range int32(8) {
		partitions = append(partitions, testenv.Replicas{p%3 + 1, (p+1)%3 + 1, (p+2)%3 + 1})
	}
	l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), c.Cluster, c.topic(t, partitions), c.topic(t, partitions))
	workload := l.Load(100, history.Mix{Duplicates: 0.1})
	var workers []*rig.Process
	for range 20 {
		workers = append(workers, l.Worker(rig.DefaultTimings()))
		l.SendAll(workload.Take(500))
	}
	testenv.Eventually(t, "a stable group of 20", func() bool {
		group := l.DescribeGroup()
		return group.State == "Stable" && len(group.Members) == 20
	})
	for n, worker := range workers[:8] {
		l.SendAll(workload.Take(500))
		if n%2 == 0 {
			worker.Kill()
		} else {
			worker.Terminate()
		}
	}
	l.SendAll(workload.Take(500))
	l.AwaitConsumed()
	l.Relay()
	require.Greater(t, l.Verify().Applied, 5000)
	for _, worker := range workers[8:] {
		require.True(t, worker.Running())
	}
}

func TestOneWorkerReads500PartitionsExactlyInUnder150MB(t *testing.T) {
	const partitions, each, padding = 500, 400, 1500 // a backlog of over 300 MB
	c := useCluster(t)
	replicas, accounts := make([]testenv.Replicas, partitions), make([]string, partitions)
	for p := range int32(partitions) {
		replicas[p], accounts[p] = testenv.Replicas{p%3 + 1}, fmt.Sprint(p)
	}
	l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), c.Cluster, c.topic(t, replicas, "min.insync.replicas=1"), "events")
	l.Open(accounts...)
	producer := c.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	for p, account := range accounts {
		records := make([]*kgo.Record, each)
		for n := range records {
			value := fmt.Appendf(nil, `{"message_id": "%d-%d", "account_id": %q, "delta": 1, "note": %q}`, p, n, account, strings.Repeat("x", padding))
			records[n] = &kgo.Record{Topic: l.CommandTopic, Partition: int32(p), Value: value}
		}
		require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}

	worker := l.Worker(rig.DefaultTimings())
	for part := range int64(4) {
		worker.Await("the next quarter", func() bool {
			require.Less(t, peakBytes(t, worker), 150_000_000)
			return l.Position() >= (part+1)*partitions*each/4
		})
	}
	t.Logf("peak RSS: %d MB", peakBytes(t, worker)/1e6)
	for name, account := range l.Accounts() {
		require.Equal(t, rig.Account{Balance: each, Version: each}, account, name)
	}
}

func peakBytes(t *testing.T, process *rig.Process) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	require.NoError(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(line, &kibibytes)
	require.NoError(t, err)
	return kibibytes << 10
}
