package faults_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestRecreatedInputTopicWaitsForAnOperatorAndLosesNoNewRecord(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	worker := l.Worker()
	l.Send(credits("a", 1, 5)...)
	l.AwaitConsumed()

	_, err := l.Admin().DeleteTopic(t.Context(), l.CommandTopic)
	require.NoError(t, err)
	testenv.Eventually(t, "the broker to drop the old log", func() bool {
		ends, err := l.Admin().ListEndOffsets(t.Context(), l.CommandTopic)
		return err == nil && errors.Is(ends.Error(), kerr.UnknownTopicOrPartition)
	})
	l.Cluster.CreateTopic(t, l.CommandTopic, 1)
	l.Send(credits("a", 5, 15)...) // more than the old position, and one repeat

	awaitPause(t, l, worker, "topic_recreated", "deleted and made again")
	requireCredited(t, l, "a", 5)
	acceptGap(l)
	worker.Await("the new topic's end", func() bool { return l.Position() == 11 && l.Committed() == 11 })
	requireCredited(t, l, "a", 15)
	require.Zero(t, l.Count(effectsPaused), "this is no restore")
}

func TestRecordsLostToRetentionAreReportedAndWaitForAnOperator(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	worker := l.Worker()
	l.Send(credits("a", 1, 5)...)
	l.AwaitConsumed()
	worker.Terminate()
	l.Send(credits("a", 6, 15)...)
	var before kadm.Offsets
	before.AddOffset(l.CommandTopic, 0, 8, -1)
	deleted, err := l.Admin().DeleteRecords(t.Context(), before)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())

	worker = l.Worker()
	awaitPause(t, l, worker, "gap", "offsets 5 to 7")
	requireCredited(t, l, "a", 5)
	acceptGap(l)
	l.AwaitConsumed()
	requireCredited(t, l, "a", 12)
}

func TestTruncatedLogIsReportedAndReadOnFromWhereItDiffers(t *testing.T) {
	t.Parallel()
	kafka, err := servers.StartKafka(t.Context(), servers.KafkaConfig{HeapMB: 256})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, kafka.Close()) })
	cluster, data := testenv.Cluster(kafka.Brokers()), filepath.Join(filepath.Dir(kafka.LogPath()), "data")

	// One log stays shorter than the position, and one is written anew past it.
	type damaged struct {
		*rig.Ledger
		segment     string
		size, added int64
	}
	logs := map[string]*damaged{"shorter": {added: 2}, "rewritten": {added: 20}}
	for topic, d := range logs {
		cluster.CreateTopic(t, topic, 1)
		d.Ledger, d.segment = rig.NewLedgerOn(t, testenv.DatabaseURL(t), cluster, topic, "events"), filepath.Join(data, topic+"-0", "00000000000000000000.log")
		d.Open("a")
		d.Send(credits("a", 1, 5)...)
		file, err := os.Stat(d.segment)
		require.NoError(t, err)
		d.size = file.Size()
		d.Send(credits("a", 6, 10)...)
		worker := d.Worker()
		awaitCredited(d.Ledger, worker, "a", 10)
		worker.Terminate()
	}
	require.NoError(t, kafka.Stop())
	for _, d := range logs {
		require.NoError(t, os.Truncate(d.segment, d.size))
	}
	require.NoError(t, os.Remove(filepath.Join(data, ".kafka_cleanshutdown")))
	require.NoError(t, kafka.Start(t.Context()))

	for _, d := range logs {
		d.Send(credits("a", 11, 10+int(d.added))...)
		worker := d.Worker()
		awaitCredited(d.Ledger, worker, "a", 10+d.added)
		requireCredited(t, d.Ledger, "a", 10+d.added)
		require.Contains(t, worker.Log(), "cut back to offset 5")
		require.Contains(t, d.MustRun(rig.OncepostProgram, "audit"), "truncation detected")
		require.Zero(t, d.Count(effectsPaused), "this is no restore")
	}
}

// A cluster that is restored from its own backup does not know the position's
// epoch, and its log may have grown past the offset again. Raising the stored
// epoch gives the real broker the same request.
func TestLogFromAnOlderEpochWaitsForAnOperator(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	l.Send(credits("a", 1, 5)...)
	worker := l.Worker()
	l.AwaitConsumed()
	worker.Terminate()
	l.Exec(`update oncepost.consumer_position set leader_epoch = leader_epoch + 3`)
	l.Send(credits("a", 6, 10)...)

	worker = l.Worker()
	worker.Await("a pause or a complaint", func() bool {
		return strings.Contains(worker.Log(), "partition paused") || strings.Contains(worker.Log(), "outside the partition's log")
	})
	require.NotContains(t, worker.Log(), "outside the partition's log", "waiting cannot mend this")
	awaitPause(t, l, worker, "truncated", "oncepost consumer seek")
	requireCredited(t, l, "a", 5)
	acceptGap(l)
	l.AwaitConsumed()
	requireCredited(t, l, "a", 10)
}

func TestAbortedRecordsNeverApplyAndLagReachesZero(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a", "aborted")
	worker := l.Worker(rig.Admin())
	producer := l.Cluster.Client(t, kgo.TransactionalID(testenv.Name(t, "producer")))
	transact := func(end kgo.TransactionEndTry, commands []rig.Command) {
		require.NoError(t, producer.BeginTransaction())
		for _, command := range commands {
			require.NoError(t, producer.ProduceSync(t.Context(), l.Record(command)).FirstErr())
		}
		require.NoError(t, producer.EndTransaction(t.Context(), end))
	}
	transact(kgo.TryCommit, credits("a", 1, 3))
	transact(kgo.TryAbort, credits("aborted", 1, 3))
	transact(kgo.TryCommit, credits("a", 4, 6))
	transact(kgo.TryAbort, credits("aborted", 4, 6))
	const end = 16 // with the four markers

	// A second consumer finds all four transactions in one fetch.
	late := rig.NewLedgerOn(t, testenv.DatabaseURL(t), l.Cluster, l.CommandTopic, l.EventsTopic)
	late.Open("a", "aborted")
	late.Worker()
	for _, ledger := range []*rig.Ledger{l, late} {
		testenv.Eventually(t, "the last marker to be passed", func() bool { return ledger.Committed() == end })
		requireCredited(t, ledger, "a", 6)
		requireCredited(t, ledger, "aborted", 0)
	}
	require.EqualValues(t, end, l.End(l.CommandTopic))
	require.Equal(t, 6, worker.Messages("applied"))
}

// The broker is kfake, which can refuse fetches on cue.
func TestRefusedFetchesAreOneOutageUntilRecordsFlow(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "commands"), kfake.GroupMinSessionTimeout(1))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	var refused atomic.Int64
	var mended atomic.Bool
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if mended.Load() {
			return nil, nil, false
		}
		refused.Add(1)
		return &kmsg.FetchResponse{Version: request.GetVersion(), ErrorCode: kerr.TopicAuthorizationFailed.Code}, nil, true
	})
	l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), cluster.ListenAddrs(), "commands", "events")
	l.Open("a")
	l.Send(credits("a", 1, 1)...)

	worker := l.Worker()
	worker.Await("five refusals", func() bool { return refused.Load() >= 5 })
	require.Contains(t, worker.Log(), "TOPIC_AUTHORIZATION_FAILED")
	require.NotRegexp(t, "working again.*partitions", worker.Log())

	mended.Store(true)
	worker.AwaitLog("working again")
	l.AwaitConsumed()
	requireCredited(t, l, "a", 1)
}
