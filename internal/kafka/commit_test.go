package kafka_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/kafka"
)

// consumerGroup reads one topic of two partitions.
type consumerGroup struct {
	t           *testing.T
	admin       *kadm.Client
	name, topic string
	topicID     [16]byte
}

func newConsumerGroup(t *testing.T) *consumerGroup {
	t.Parallel()
	g := &consumerGroup{t: t, admin: kadm.NewClient(testenv.Client(t)), name: testenv.Name(t, "group"), topic: testenv.Topic(t, 2)}
	topics, err := g.admin.ListTopics(t.Context(), g.topic)
	require.NoError(t, err)
	g.topicID = topics[g.topic].ID
	return g
}

// join returns a new member once it has been assigned a partition.
func (g *consumerGroup) join(heartbeat time.Duration) *kgo.Client {
	assigned, onAssigned := context.WithCancel(g.t.Context())
	g.t.Cleanup(onAssigned)
	member := testenv.Client(g.t, kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(g.topic), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(heartbeat), kgo.SessionTimeout(2*time.Minute),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { onAssigned() }))
	testenv.Eventually(g.t, "the member has joined", func() bool { return assigned.Err() != nil })
	return member
}

func (g *consumerGroup) commit(member *kgo.Client, offset int64) error {
	ctx, cancel := context.WithTimeout(g.t.Context(), 10*time.Second)
	defer cancel()
	return kafka.CommitOffsets(ctx, member, []kafka.OffsetCommit{
		{Topic: g.topic, TopicID: g.topicID, Partition: 0, Position: kafka.Position{Offset: offset, Epoch: 0}, Metadata: "first"},
		{Topic: g.topic, TopicID: g.topicID, Partition: 1, Position: kafka.Position{Offset: offset + 1, Epoch: -1}, Metadata: "second"},
	})
}

func (g *consumerGroup) requireCommitted(offset int64) {
	offsets, err := g.admin.FetchOffsets(g.t.Context(), g.name)
	require.NoError(g.t, err)
	committed := offsets.Offsets().Sorted()
	for i := range committed {
		committed[i].TopicID = kadm.TopicID{} // only newer brokers return it
	}
	require.Equal(g.t, []kadm.Offset{
		{Topic: g.topic, Partition: 0, At: offset, LeaderEpoch: 0, Metadata: "first"},
		{Topic: g.topic, Partition: 1, At: offset + 1, LeaderEpoch: -1, Metadata: "second"},
	}, committed)
}

func TestOnlyAMemberOfTheGroupCanCommit(t *testing.T) {
	g := newConsumerGroup(t)
	require.NoError(t, g.commit(g.join(time.Second), 7))

	outsider := testenv.Client(t, kgo.ConsumerGroup(g.name), kgo.DisableAutoCommit())
	require.ErrorIs(t, g.commit(outsider, 3), kerr.UnknownMemberID)
	g.requireCommitted(7)
}

func TestACommitDoesNotWaitForARebalance(t *testing.T) {
	g := newConsumerGroup(t)
	member := g.join(100 * time.Millisecond)
	g.join(time.Minute) // this one will not hear of the rebalance, which so cannot finish
	testenv.Eventually(t, "the first member's join is waiting", func() bool {
		member.ForceRebalance()
		groups, err := g.admin.DescribeGroups(t.Context(), g.name)
		return err == nil && groups[g.name].State == "PreparingRebalance"
	})

	require.NoError(t, g.commit(member, 7))
	g.requireCommitted(7)
}
