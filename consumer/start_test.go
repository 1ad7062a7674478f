package consumer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func (f *fixture) addPartition() {
	added, err := f.admin().CreatePartitions(f.t.Context(), 1, f.topic)
	require.NoError(f.t, err)
	require.NoError(f.t, added.Error())
	testenv.Eventually(f.t, "the second partition", func() bool {
		ends, err := f.admin().ListEndOffsets(f.t.Context(), f.topic)
		return err == nil && ends.Error() == nil && len(ends[f.topic]) == 2
	})
}

func TestAPartitionAddedLaterIsReadFromItsBeginning(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]consumer.Start{"latest": consumer.StartAtLatest(), "a time": consumer.StartAt(time.Now().Add(-time.Minute))} {
		t.Run(name, func(t *testing.T) {
			inBothVersions(t, func(t *testing.T, f *fixture, stopped func()) {
				old := func(id string) *kgo.Record {
					r := record(id, "k", "v")
					r.Timestamp = time.Now().Add(-time.Hour)
					return r
				}
				f.config.Start = start
				f.send(old("history"))
				require.NoError(t, f.deploy(f.config.Group, "").try())
				stopped()

				f.addPartition()
				f.sendTo(1, old("while down"))
				require.NoError(t, f.deploy(f.config.Group, "").try())
				require.Equal(t, []string{"while down"}, f.done())
			})
		})
	}
}

func TestLatestIsTheFirstStartsEvenForAPartitionAssignedLater(t *testing.T) {
	f := newFixture(t, 2)
	f.config.Start = consumer.StartAtLatest()
	f.sendTo(0, record("history 0", "k", "v"))
	f.sendTo(1, record("history 1", "k", "v"))

	// Another member keeps one partition from the consumer, and never commits.
	other := testenv.Client(t, kgo.ConsumerGroup(f.config.Group), kgo.ConsumeTopics(f.topic), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(100*time.Millisecond))
	testenv.Eventually(t, "the other member to join", func() bool { _, generation := other.GroupMetadata(); return generation > 0 })
	d := f.deploy(f.config.Group, "")
	d.start()
	testenv.Eventually(t, "the consumer's first commit", func() bool {
		offsets, _ := f.admin().FetchOffsets(t.Context(), f.config.Group)
		return len(offsets[f.topic]) == 1
	})
	f.sendTo(0, record("new 0", "k", "v"))
	f.sendTo(1, record("new 1", "k", "v"))
	other.LeaveGroup()
	d.awaitEnd()
	require.ElementsMatch(t, []string{"new 0", "new 1"}, f.done())
}

func TestLatestSkipsNothingOfATopicMadeAfterTheFirstStart(t *testing.T) {
	f := newFixture(t, 1)
	later := testenv.Name(t, "later")
	f.config.Start, f.config.Topics = consumer.StartAtLatest(), []string{f.topic, later}
	stop := f.start()
	f.settle()
	stop()

	testenv.Cluster(f.config.Brokers).CreateTopic(t, later, 1)
	f.topic = later
	f.send(record("while down", "k", "v"))
	require.NoError(t, f.deploy(f.config.Group, f.config.Name).try())
	require.Equal(t, []string{"while down"}, f.done())
}

func TestATopicAddedToTheSettingsHasAFirstStartOfItsOwn(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Start = consumer.StartAtLatest()
	require.NoError(t, f.deploy(f.config.Group, "").try())

	f.topic = testenv.Topic(t, 1)
	f.config.Topics = append(f.config.Topics, f.topic)
	f.send(record("history", "k", "v"))
	require.NoError(t, f.deploy(f.config.Group, "").try())
	f.send(record("new", "k", "v"))
	require.NoError(t, f.deploy(f.config.Group, "").try())
	require.Equal(t, []string{"new"}, f.done())
}
