package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// OffsetCommit is one partition's offset for a consumer group.
type OffsetCommit struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	Position  Position
	Metadata  string
}

// CommitOffsets commits as the client's member of its group, in the generation
// that it has now. The broker refuses a member or a generation that is out of
// date. It returns the first error that any partition got.
//
// It does not use kgo's CommitOffsetsSync, which waits while the client rejoins
// its group and then commits in the new generation. Workers go on through a
// rebalance, so their offsets would fall behind for as long as it lasts, and one
// that was read before it could overwrite that of the partition's next owner.
func CommitOffsets(ctx context.Context, client *kgo.Client, commits []OffsetCommit) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, _ = client.OptValue(kgo.ConsumerGroup).(string)
	request.MemberID, request.Generation = client.GroupMetadata()
	if instance := client.OptValues(kgo.InstanceID); instance[1] == true {
		request.InstanceID = new(fmt.Sprint(instance[0]))
	}
	for _, c := range commits {
		i := slices.IndexFunc(request.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return t.Topic == c.Topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: c.Topic, TopicID: c.TopicID})
		}
		offset := kmsg.NewOffsetCommitRequestTopicPartition()
		offset.Partition, offset.Offset, offset.LeaderEpoch, offset.Metadata = c.Partition, c.Position.Offset, c.Position.Epoch, new(c.Metadata)
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, offset)
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
