package faults_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/test/internal/rig"
)

// paddedCredit is a command of 1 with so many bytes in a field that the ledger ignores.
func paddedCredit(id, account string, padding int) []byte {
	return fmt.Appendf(nil, `{"message_id": %q, "account_id": %q, "delta": 1, "note": "%s"}`, id, account, strings.Repeat("x", padding))
}

func TestRecordOverTheLimitPausesItsPartitionUntilItIsPassedOrTheLimitIsRaised(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	producer := l.Cluster.Client(t, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(32<<20),
		kgo.DefaultProduceTopic(l.CommandTopic), kgo.ManualFlushing())
	for n, padding := range []int{0, 5 << 20, 0, 5 << 20, 0} {
		producer.Produce(t.Context(), &kgo.Record{Value: paddedCredit(fmt.Sprint(n), "a", padding)}, nil)
	}
	require.NoError(t, producer.Flush(t.Context()))

	worker := l.Worker(rig.Args("--max-record-bytes", "4000000"))
	awaitPause(t, l, worker, "unreadable", "the record at offset 1 is too large")
	requireCredited(t, l, "a", 1)
	require.Contains(t, l.Run(rig.OncepostProgram, rig.Args("status")).Stdout, "MaxRecordBytes")

	acceptGap(l)
	awaitPause(t, l, worker, "unreadable", "the record at offset 3 is too large")
	requireCredited(t, l, "a", 2)

	worker.Terminate()
	l.Worker()
	l.AwaitConsumed()
	require.ElementsMatch(t, []string{"0", "2", "3", "4"}, l.Receipts())
}
