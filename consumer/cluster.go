package consumer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/kafka"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// askTimeout bounds a question to Kafka.
const askTimeout = 10 * time.Second

// metadata always asks a broker: a cached answer could hide a re-created topic.
func (s *session) metadata(ctx context.Context, topics ...string) ([]kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil }), nil
}

func (s *session) locate(ctx context.Context, key positionstore.Key) (kafka.Partition, error) {
	topics, err := s.metadata(ctx, key.Topic)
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

// The timestamps that stand for a log's ends.
const earliest, latest int64 = -2, -1

// offsetAt asks the partition's leader for the first committed offset at a
// timestamp, or for the end if there is none.
func (s *session) offsetAt(ctx context.Context, p kafka.Partition, timestamp int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch, wanted.Timestamp = p.Number, p.LeaderEpoch, timestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = 1
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, s.client.Broker(int(p.Leader)))
	if err != nil {
		return 0, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return 0, kerr.UnknownTopicOrPartition
	}
	answer := response.Topics[0].Partitions[0]
	if answer.ErrorCode == 0 && answer.Offset < 0 && timestamp >= 0 {
		return s.offsetAt(ctx, p, latest)
	}
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

func (s *session) compacted(ctx context.Context, topic string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	described, err := s.admin.DescribeTopicConfigs(ctx, topic)
	if err == nil && len(described) > 0 {
		err = described[0].Err
	}
	if err != nil || len(described) == 0 {
		return false, fmt.Errorf("read the cleanup.policy of topic %s, which a rewind depends on: %w", topic, err)
	}
	return slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool {
		return c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "compact")
	}), nil
}
