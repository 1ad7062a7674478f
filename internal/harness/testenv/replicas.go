package testenv

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Replicas are the IDs of the brokers that hold a partition. The first is its preferred leader.
type Replicas []int32

// CreateTopicOn creates a topic with one partition for each list of replicas,
// and waits until each is served.
func (c Cluster) CreateTopicOn(t testing.TB, topic string, partitions []Replicas, configs ...string) {
	t.Helper()
	wanted := kmsg.NewCreateTopicsRequestTopic()
	wanted.Topic, wanted.NumPartitions, wanted.ReplicationFactor = topic, -1, -1
	for partition, replicas := range partitions {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: replicas})
	}
	for _, config := range configs {
		key, value, found := strings.Cut(config, "=")
		require.True(t, found, "topic config %q must be key=value", config)
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	ctx, cancel := bounded()
	defer cancel()
	client := c.connect(t)
	defer client.Close()
	response, err := request.RequestWith(ctx, client)
	require.NoError(t, err)
	require.NoError(t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	Eventually(t, "a leader for each partition of "+topic, func() bool {
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == len(partitions)
	})
}

// ask repeats a request until it succeeds. Each try has a new client and little
// time, since it may go to a broker that is dead or frozen.
func (c Cluster) ask(t testing.TB, what string, request func(context.Context, *kadm.Client) error) {
	t.Helper()
	var last error
	defer func() {
		if last != nil {
			t.Logf("%s: %v", what, last)
		}
	}()
	seeds := slices.Clone(c)
	Eventually(t, what, func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		seeds = append(seeds[1:], seeds[0])
		client := seeds[:1].connect(t, kgo.RequestRetries(0))
		defer client.Close()
		last = request(ctx, kadm.NewClient(client))
		return last == nil
	})
}

// Partition returns a partition's leader (-1 for none), replicas and in-sync
// replicas, as one of the brokers sees them.
func (c Cluster) Partition(t testing.TB, topic string, partition int32) (detail kadm.PartitionDetail) {
	t.Helper()
	c.ask(t, "the metadata of "+topic, func(ctx context.Context, admin *kadm.Client) error {
		metadata, err := admin.Metadata(ctx, topic)
		var found bool
		if detail, found = metadata.Topics[topic].Partitions[partition]; !found {
			return errors.Join(err, kerr.UnknownTopicOrPartition)
		}
		return nil
	})
	return detail
}

// AwaitInSync waits until every broker says that all are up, and that every
// replica of every partition is in sync.
func (c Cluster) AwaitInSync(t testing.TB) {
	t.Helper()
	for _, broker := range c {
		Cluster{broker}.ask(t, "every replica to be in sync", func(ctx context.Context, admin *kadm.Client) error {
			metadata, err := admin.Metadata(ctx)
			if err == nil && len(metadata.Brokers) < len(c) {
				return errors.New("a broker is missing")
			}
			metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
				if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
					err = errors.New(p.Topic + " lacks a replica")
				}
			})
			return err
		})
	}
}

// Reassign moves a partition to other replicas, and waits until it is there.
// Its leader stays if it is among them: see ElectPreferred.
func (c Cluster) Reassign(t testing.TB, topic string, partition int32, replicas Replicas) {
	t.Helper()
	c.ask(t, "a reassignment of "+topic, func(ctx context.Context, admin *kadm.Client) error {
		var request kadm.AlterPartitionAssignmentsReq
		request.Assign(topic, partition, replicas)
		response, err := admin.AlterPartitionAssignments(ctx, request)
		return errors.Join(err, response.Error())
	})
	Eventually(t, "the reassignment of "+topic+" to end", func() bool {
		return slices.Equal(c.Partition(t, topic, partition).Replicas, replicas)
	})
}

// ElectPreferred makes a partition's first replica its leader, once that is in sync.
func (c Cluster) ElectPreferred(t testing.TB, topic string, partition int32) {
	t.Helper()
	c.elect(t, kadm.ElectPreferredReplica, topic, partition)
	Eventually(t, "the first replica of "+topic+" to lead", func() bool {
		detail := c.Partition(t, topic, partition)
		return detail.Leader == detail.Replicas[0]
	})
}

// ElectUnclean gives a leaderless partition to a live replica, whatever records that lacks.
func (c Cluster) ElectUnclean(t testing.TB, topic string, partition int32) {
	t.Helper()
	c.elect(t, kadm.ElectLiveReplica, topic, partition)
	Eventually(t, "a leader of "+topic, func() bool { return c.Partition(t, topic, partition).Leader >= 0 })
}

func (c Cluster) elect(t testing.TB, how kadm.ElectLeadersHow, topic string, partition int32) {
	t.Helper()
	c.ask(t, "an election in "+topic, func(ctx context.Context, admin *kadm.Client) error {
		results, err := admin.ElectLeaders(ctx, how, kadm.TopicsSet{topic: {partition: {}}})
		if refusal := results[topic][partition].Err; !errors.Is(refusal, kerr.ElectionNotNeeded) {
			return errors.Join(err, refusal)
		}
		return nil
	})
}

// SetTopicConfig changes one setting of a topic.
func (c Cluster) SetTopicConfig(t testing.TB, topic, key, value string) {
	t.Helper()
	c.ask(t, "a change of "+key, func(ctx context.Context, admin *kadm.Client) error {
		responses, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
		if err != nil {
			return err
		}
		return responses[0].Err
	})
}

// GroupCoordinator returns the ID of the broker that coordinates a consumer group.
func (c Cluster) GroupCoordinator(t testing.TB, group string) (id int32) {
	t.Helper()
	c.ask(t, "the coordinator of "+group, func(ctx context.Context, admin *kadm.Client) error {
		found := admin.FindGroupCoordinators(ctx, group)[group]
		id = found.NodeID
		return found.Err
	})
	return id
}

// TransactionCoordinator returns the ID of the broker that coordinates a transactional ID.
func (c Cluster) TransactionCoordinator(t testing.TB, transactionalID string) (id int32) {
	t.Helper()
	c.ask(t, "the coordinator of "+transactionalID, func(ctx context.Context, admin *kadm.Client) error {
		found := admin.FindTxnCoordinators(ctx, transactionalID)[transactionalID]
		id = found.NodeID
		return found.Err
	})
	return id
}
