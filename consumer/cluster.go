package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/oncepost/oncepost/internal/kafka"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// requestTimeout bounds each request to Kafka, other than a fetch.
const requestTimeout = 10 * time.Second

// cluster asks Kafka about topics, partitions and offsets.
type cluster struct {
	client *kgo.Client
	admin  *kadm.Client
	// fetcher is told of every change of leader that an answer shows.
	fetcher  *kafka.Fetcher
	locating sharedCalls[[]kmsg.MetadataResponseTopic]
}

// sharedCalls lets the workers that ask one question at once, as hundreds do after an assignment, have one answer.
type sharedCalls[T any] struct{ group singleflight.Group }

// do needs ask to bound its own time, since it goes on when the first caller leaves.
func (s *sharedCalls[T]) do(ctx context.Context, key string, ask func(context.Context) (T, error)) (answer T, err error) {
	select {
	case result := <-s.group.DoChan(key, func() (any, error) { return ask(context.WithoutCancel(ctx)) }):
		answer, _ = result.Val.(T)
		return answer, result.Err
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}

// metadata always asks a broker: a cached answer could hide a re-created topic.
func (c *cluster) metadata(ctx context.Context, topics ...string) ([]kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := kafka.AskMetadata(ctx, c.client, topics...)
	if err != nil {
		return nil, err
	}
	named := slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil })
	for _, topic := range named {
		c.fetcher.NoteLeaders(*topic.Topic, topic.Partitions)
	}
	return named, nil
}

var errNoLeader = errors.New("the partition has no leader; bring back a broker that has one of its replicas")

// locate finds a partition's leader and its topic's ID. With errNoLeader it still returns the ID.
func (c *cluster) locate(ctx context.Context, key positionstore.Key) (kafka.Partition, error) {
	topics, err := c.locating.do(ctx, key.Topic, func(ctx context.Context) ([]kmsg.MetadataResponseTopic, error) { return c.metadata(ctx, key.Topic) })
	if err != nil {
		return kafka.Partition{}, err
	}
	return partitionIn(topics, key.Topic, key.Partition)
}

func partitionIn(topics []kmsg.MetadataResponseTopic, name string, number int32) (kafka.Partition, error) {
	for _, topic := range topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return kafka.Partition{}, err
		}
		for _, p := range topic.Partitions {
			if p.Partition != number {
				continue
			}
			where := kafka.Partition{Topic: name, TopicID: topic.TopicID, Number: number, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}
			if p.Leader < 0 {
				return where, fmt.Errorf("%w (%s)", errNoLeader, kerr.LeaderNotAvailable.Message)
			}
			return where, nil
		}
	}
	return kafka.Partition{}, kerr.UnknownTopicOrPartition
}

// slowBrokerWait is how long a broker that may be frozen can delay what does not depend on it.
const slowBrokerWait = 3 * time.Second

// confirmLeader fails if any broker knows of a later leader, or of another topic under the
// name. A leader that is cut off from its cluster would report records as missing that are not.
func (c *cluster) confirmLeader(ctx context.Context, where kafka.Partition) error {
	ctx, cancel := context.WithTimeout(ctx, slowBrokerWait)
	defer cancel()
	var asking errgroup.Group
	for _, broker := range c.client.DiscoveredBrokers() {
		asking.Go(func() error {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{{Topic: &where.Topic}}
			response, err := request.RequestWith(ctx, broker)
			if err != nil {
				return nil //nolint:nilerr // a broker that is down knows of nothing
			}
			if known, _ := partitionIn(response.Topics, where.Topic, where.Number); known.Topic != "" &&
				(known.LeaderEpoch > where.LeaderEpoch || known.TopicID != where.TopicID) {
				return errors.New("the broker that said so is no longer the partition's leader")
			}
			return nil
		})
	}
	return asking.Wait()
}

// epochEnd asks the leader where a leader epoch ends in its log. End is negative if it cannot say.
func (c *cluster) epochEnd(ctx context.Context, p kafka.Partition, epoch int32) (*kafka.DivergedError, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	wanted := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch, wanted.LeaderEpoch = p.Number, p.LeaderEpoch, epoch
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1 // a consumer
	request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: p.Topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, c.client.Broker(int(p.Leader)))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return nil, kerr.UnknownTopicOrPartition
	}
	answer := response.Topics[0].Partitions[0]
	return &kafka.DivergedError{Epoch: answer.LeaderEpoch, End: answer.EndOffset}, kerr.ErrorForCode(answer.ErrorCode)
}

// In a ListOffsets request, these timestamps ask for the log's start and its end.
const earliest, latest int64 = -2, -1

// offsetAt asks the partition's leader for the first committed offset at a
// timestamp, or for the end if there is none.
func (c *cluster) offsetAt(ctx context.Context, p kafka.Partition, timestamp int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch, wanted.Timestamp = p.Number, p.LeaderEpoch, timestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = 1 // read_committed
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, c.client.Broker(int(p.Leader)))
	if err != nil {
		return 0, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return 0, kerr.UnknownTopicOrPartition
	}
	answer := response.Topics[0].Partitions[0]
	if answer.ErrorCode == 0 && answer.Offset < 0 && timestamp >= 0 {
		return c.offsetAt(ctx, p, latest)
	}
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

func (c *cluster) isCompacted(ctx context.Context, topic string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := c.admin.DescribeTopicConfigs(ctx, topic)
	if err == nil && len(described) > 0 {
		err = described[0].Err
	}
	if err != nil || len(described) == 0 {
		return false, fmt.Errorf("read the cleanup.policy of topic %s, which a rewind depends on: %w", topic, err)
	}
	return slices.ContainsFunc(described[0].Configs, func(config kadm.Config) bool {
		return config.Key == "cleanup.policy" && strings.Contains(config.MaybeValue(), "compact")
	}), nil
}

// groupOffsets fails if Kafka cannot give an offset of one of the topics.
func (c *cluster) groupOffsets(ctx context.Context, group string, topics []string) (kadm.OffsetResponses, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	offsets, err := kafka.GroupOffsets(ctx, c.client, group)
	if err != nil {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	for _, topic := range topics {
		for number, offset := range offsets[topic] {
			if offset.Err != nil {
				return nil, fmt.Errorf("read the offset of %s/%d: %w", topic, number, offset.Err)
			}
		}
	}
	return offsets, nil
}

// topicInfo is zero for a topic that does not exist.
type topicInfo struct {
	id         [16]byte
	partitions int
}

func (c *cluster) describeTopics(ctx context.Context, names []string) (map[string]topicInfo, error) {
	topics, err := c.metadata(ctx, names...)
	infos := map[string]topicInfo{}
	for _, topic := range topics {
		switch problem := kerr.ErrorForCode(topic.ErrorCode); {
		case problem == nil:
			infos[*topic.Topic] = topicInfo{topic.TopicID, len(topic.Partitions)}
		case !errors.Is(problem, kerr.UnknownTopicOrPartition):
			err = errors.Join(err, fmt.Errorf("topic %s: %w", *topic.Topic, problem))
		}
	}
	return infos, err
}
