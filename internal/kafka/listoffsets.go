package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// In place of a time, these ask [ListOffsets] for a log's first offset, and for
// its last stable offset, beyond which a read_committed consumer cannot go.
const (
	LogStart  int64 = -2
	StableEnd int64 = -1
)

var errNoLeader = errors.New("there is no leader")

// ListOffsets finds each partition's first offset at or after a time in
// milliseconds, or -1. A partition that cannot be asked before ctx ends has an
// error of its own. kadm would wait for a missing leader, and then fail as a whole.
func ListOffsets(ctx context.Context, client *kgo.Client, topics []kmsg.MetadataResponseTopic, timestamp int64) kadm.ListedOffsets {
	listed, request := kadm.ListedOffsets{}, kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = 1 // read_committed
	for _, topic := range topics {
		if topic.Topic == nil {
			continue
		}
		wanted := kmsg.ListOffsetsRequestTopic{Topic: *topic.Topic}
		listed[wanted.Topic] = map[int32]kadm.ListedOffset{}
		for _, p := range topic.Partitions {
			unanswered := kadm.ListedOffset{Topic: wanted.Topic, Partition: p.Partition, Err: errNoLeader}
			if p.Leader >= 0 {
				unanswered.Err = fmt.Errorf("the leader, broker %d, does not answer", p.Leader)
				partition := kmsg.NewListOffsetsRequestTopicPartition()
				partition.Partition, partition.Timestamp = p.Partition, timestamp
				wanted.Partitions = append(wanted.Partitions, partition)
			}
			listed[wanted.Topic][p.Partition] = unanswered
		}
		if len(wanted.Partitions) > 0 {
			request.Topics = append(request.Topics, wanted)
		}
	}
	if len(request.Topics) == 0 {
		return listed
	}
	for _, shard := range client.RequestSharded(ctx, request) {
		if response, ok := shard.Resp.(*kmsg.ListOffsetsResponse); ok && shard.Err == nil {
			addOffsets(listed, response)
		}
	}
	return listed
}

func addOffsets(listed kadm.ListedOffsets, response *kmsg.ListOffsetsResponse) {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if offset, asked := listed.Lookup(topic.Topic, p.Partition); asked {
				offset.Offset, offset.Err = p.Offset, kerr.ErrorForCode(p.ErrorCode)
				listed[topic.Topic][p.Partition] = offset
			}
		}
	}
}
