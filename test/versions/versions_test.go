//go:build versions

package versions

import (
	"fmt"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const partitions = 2

func ledgerOn(t *testing.T, config servers.KafkaConfig) *rig.Ledger {
	t.Helper()
	t.Parallel()
	return rig.NewLedgerOnKafka(t, testenv.DatabaseURL(t), rig.StartKafka(t, config), partitions)
}

func status(t *testing.T, l *rig.Ledger) (s admin.Status) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(l.MustRun(rig.OncepostProgram, "status", "--json")), &s))
	return s
}

// requireTruncationIsReported fetches as a reader would that has seen records which the log no longer has.
func requireTruncationIsReported(t *testing.T, l *rig.Ledger) {
	t.Helper()
	topics, err := l.Admin().ListTopics(t.Context(), l.CommandTopic)
	require.NoError(t, err)
	ends, err := l.Admin().ListEndOffsets(t.Context(), l.CommandTopic)
	require.NoError(t, err)
	end := ends[l.CommandTopic][0]
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.LastFetchedEpoch = end.Offset+5, end.LeaderEpoch
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.CommandTopic, TopicID: topics[l.CommandTopic].ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(t.Context(), l.Cluster.Client(t))
	require.NoError(t, err)
	require.Equal(t, end.Offset, response.Topics[0].Partitions[0].DivergingEpoch.EndOffset)
}

func TestEverythingWorksOnEachSupportedKafka(t *testing.T) {
	t.Parallel()
	for _, config := range []servers.KafkaConfig{{Version: "2.8.2", ZooKeeper: true}, {Version: "3.9.1"}} {
		t.Run(config.Version, func(t *testing.T) {
			l := ledgerOn(t, config)
			workload := l.Load(10, history.Mix{})
			worker, relay := l.Worker(rig.Admin()), l.Relay()
			l.SendAll(workload.Take(100))
			l.Verify()
			relay.Terminate()

			// The second relay must learn from Kafka that the first one's transaction committed.
			l.SendAll(workload.Take(100))
			l.Relay(rig.Args("--transactional"), rig.CrashAt(failpoint.RelayAfterKafkaCommit, 1)).AwaitFailpoint()
			l.Relay(rig.Args("--transactional"))
			l.Verify()
			require.Len(t, l.Events(), 200)

			accounts := l.Accounts()
			l.MustRun(rig.OncepostProgram, "consumer", "seek", "--to=1h", "--yes")
			testenv.Eventually(t, "every command to be read again", func() bool { return worker.Messages("duplicate") == 200 })
			require.Equal(t, accounts, l.Accounts())

			l.Cluster.Produce(t, &kgo.Record{Topic: l.CommandTopic, Value: []byte("not a command")})
			l.AwaitConsumed()
			require.Len(t, l.Quarantine(), 1)
			l.MustRun(rig.OncepostProgram, "quarantine", "discard", fmt.Sprint(l.Quarantine()[0].ID), "--yes")

			report := status(t, l)
			require.Empty(t, report.Attention)
			require.Equal(t, new(1), report.Partitions[0].Workers)
			require.Equal(t, new(int64(0)), report.Partitions[0].Lag)
			require.Regexp(t, `OK +kafka version`, l.MustRun(rig.OncepostProgram, "doctor"))
			requireTruncationIsReported(t, l)

			_, err := l.Admin().DeleteTopic(t.Context(), l.CommandTopic)
			require.NoError(t, err)
			testenv.Eventually(t, "the topic to be made anew", func() bool {
				_, err := l.Admin().CreateTopic(t.Context(), partitions, 1, nil, l.CommandTopic)
				return err == nil
			})
			testenv.Eventually(t, "the worker to notice the new topic", func() bool { return status(t, l).Partitions[0].Pause.LosesRecords() })

			worker.Terminate()
			require.Equal(t, new(0), status(t, l).Partitions[0].Workers)
		})
	}
}

func TestANewBrokerOnProtocol27IsRefusedByName(t *testing.T) {
	l := ledgerOn(t, servers.KafkaConfig{Version: "3.9.1", ZooKeeper: true, Properties: []string{"inter.broker.protocol.version=2.7"}})
	for _, result := range []rig.Result{
		l.Run(rig.LedgerProgram, rig.Args("worker", "--topic", l.CommandTopic)),
		l.Run(rig.LedgerProgram, rig.Args("worker", "--topic", "not-made-yet")),
		l.Run(rig.OncepostProgram, rig.Args("relay")),
		l.Run(rig.OncepostProgram, rig.Args("doctor")),
	} {
		require.Equal(t, 1, result.ExitCode)
		require.Contains(t, result.Stdout+result.Stderr, "oncepost needs Kafka 2.8 or later")
		require.Contains(t, result.Stdout+result.Stderr, "set inter.broker.protocol.version to 2.8 or later")
	}
}
