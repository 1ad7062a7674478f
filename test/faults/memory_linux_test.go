package faults_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestWorkerMemoryDoesNotFollowTheBacklog(t *testing.T) {
	t.Parallel()
	const partitions, recordSize, perRound = 48, 250_000, 16
	const roundSize = partitions * perRound * recordSize
	topic := testenv.Topic(t, partitions)
	producer := testenv.Client(t, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var accounts []string
	for p := range partitions {
		accounts = append(accounts, strconv.Itoa(p))
	}

	// Each round adds to the topic, and a new consumer reads all of it.
	var peaks []int
	for round := 1; round <= 2; round++ {
		for p, account := range accounts {
			value := fmt.Appendf(nil, `{"account_id": %q, "delta": 1, "note": "%s"}`, account, strings.Repeat("x", recordSize))
			var records []*kgo.Record
			for n := range perRound {
				id := kgo.RecordHeader{Key: "id", Value: fmt.Appendf(nil, "%d-%d-%d", round, p, n)}
				records = append(records, &kgo.Record{Topic: topic, Partition: int32(p), Value: value, Headers: []kgo.RecordHeader{id}})
			}
			require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		}
		l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), testenv.Brokers(t), topic, "events")
		l.Open(accounts...)
		worker := l.Worker(rig.DefaultTimings(), rig.Args("--message-id", "header:id"))
		l.AwaitConsumed()
		peaks = append(peaks, peakMemory(t, worker))
		worker.Terminate()
		for _, account := range accounts {
			requireCredited(t, l, account, int64(round*perRound))
		}
	}
	t.Logf("peak RSS: %d MB for a backlog of %d MB, %d MB for twice that", peaks[0]/1e6, roundSize/1_000_000, peaks[1]/1e6)
	require.Less(t, peaks[1], roundSize, "the worker held half of the larger backlog")
	require.Less(t, peaks[1]-peaks[0], roundSize/3)
}

func TestRelayMemoryDoesNotFollowTheBacklog(t *testing.T) {
	t.Parallel()
	const events, eventSize = 1000, 900_000
	l := rig.NewPartitionedLedger(t, 8)
	// Copies of one stored value, so that it is compressed only once.
	l.Exec(fmt.Sprintf(`
		create table large as select convert_to(repeat('x', %d), 'UTF8') as value;
		insert into oncepost.outbox (id, type, topic, key, value)
		select n, 'Large', '%s', int4send(n), value from large, generate_series(1, %d) n`, eventSize, l.EventsTopic, events))

	relay := l.Relay(rig.DefaultTimings())
	relay.Await("an empty outbox", func() bool { return l.Pending() == 0 })

	require.GreaterOrEqual(t, l.End(l.EventsTopic), int64(events))
	peak := peakMemory(t, relay)
	t.Logf("peak RSS: %d MB for a backlog of %d MB", peak/1e6, events*eventSize/1_000_000)
	require.Less(t, peak, events*eventSize/3)
}

func peakMemory(t *testing.T, process *rig.Process) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	require.NoError(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(line, &kibibytes)
	require.NoError(t, err)
	return kibibytes << 10
}
