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

	"github.com/oncepost/oncepost/internal/kafka"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// requestTimeout bounds each request to Kafka, other than a fetch.
const requestTimeout = 10 * time.Second

// cluster asks Kafka about topics, partitions and offsets.
type cluster struct {
	client *kgo.Client
	admin  *kadm.Client
}

// metadata always asks a broker: a cached answer could hide a re-created topic.
func (c *cluster) metadata(ctx context.Context, topics ...string) ([]kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil }), nil
}

// locate finds a partition's leader and its topic's ID.
func (c *cluster) locate(ctx context.Context, key positionstore.Key) (kafka.Partition, error) {
	topics, err := c.metadata(ctx, key.Topic)
	if err != nil {
		return kafka.Partition{}, err
	}
	for _, topic := range topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return kafka.Partition{}, err
		}
		for _, p := range topic.Partitions {
			if p.Partition == key.Partition && p.Leader >= 0 {
				return kafka.Partition{Topic: key.Topic, TopicID: topic.TopicID, Number: p.Partition, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}, nil
			}
		}
	}
	return kafka.Partition{}, kerr.LeaderNotAvailable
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
	offsets, err := c.admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return kadm.OffsetResponses{}, nil
	} else if err != nil {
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
