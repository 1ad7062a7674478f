package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Why a log lacks what was written to it.
const (
	TopicMissing  = "the topic does not exist"
	TopicReplaced = "the topic was made again, or this is another cluster"
	LogTruncated  = "the log was cut back, as by an unclean election"
)

// clockMargin allows for a broker that stamps records by a clock that is ahead of the sender's.
const clockMargin = time.Second

// Mark is an offset that Kafka acknowledged.
type Mark struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	// LeaderEpoch is the one that the sender knew. The record's own may be later, if the leader was the same broker.
	LeaderEpoch int32
	Offset      int64
	AckedAt     time.Time
}

// Finding is whether the log that was written to still reaches a mark.
type Finding struct {
	// Known is false if Kafka could not tell, as for a partition with no leader.
	Known bool
	// Loss is empty if nothing is lost. Otherwise the offsets from From on are.
	Loss string
	From int64
}

// MarkChecker finds lost records without reading any, so it needs only Describe on the topics.
// A log is cut back only when its leader epoch changes, so between changes a check is one request.
type MarkChecker struct {
	settled map[markUnder]Finding
}

// markUnder is a mark with its partition's present leader epoch.
type markUnder struct {
	Mark
	presentEpoch int32
}

// Check returns a finding for each mark. The metadata is that of their topics, asked for after they were made.
func (c *MarkChecker) Check(ctx context.Context, client *kgo.Client, metadata *kmsg.MetadataResponse, marks []Mark) []Finding {
	topics := topicsByName(metadata)
	findings, settled := make([]Finding, len(marks)), map[markUnder]Finding{}
	var open []markUnder
	var openAt []int
	for i, mark := range marks {
		topic, described := topics[mark.Topic]
		switch {
		case topic.ErrorCode == kerr.UnknownTopicOrPartition.Code:
			findings[i] = Finding{Known: true, Loss: TopicMissing}
		case !described || topic.ErrorCode != 0 || len(topic.Partitions) == 0:
		case topic.TopicID != mark.TopicID || int(mark.Partition) >= len(topic.Partitions):
			findings[i] = Finding{Known: true, Loss: TopicReplaced}
		case topic.Partitions[mark.Partition].Leader >= 0 && topic.Partitions[mark.Partition].LeaderEpoch >= mark.LeaderEpoch:
			under := markUnder{mark, topic.Partitions[mark.Partition].LeaderEpoch}
			if findings[i] = c.settled[under]; findings[i].Known {
				settled[under] = findings[i]
			} else {
				open, openAt = append(open, under), append(openAt, i)
			}
		}
	}
	for i, end := range epochEnds(ctx, client, open) {
		finding, final := Finding{Known: end >= 0 || open[i].LeaderEpoch < 0}, true
		if finding.Known && end <= open[i].Offset {
			finding, final = confirmTruncation(ctx, client, topics[open[i].Topic], open[i])
		}
		if findings[openAt[i]] = finding; finding.Known && final {
			settled[open[i]] = finding
		}
	}
	c.settled = settled
	return findings
}

// TopicsOf returns each topic once.
func TopicsOf(marks []Mark) []string {
	names := make([]string, len(marks))
	for i, mark := range marks {
		names[i] = mark.Topic
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// topicsByName also puts each topic's partitions in order.
func topicsByName(metadata *kmsg.MetadataResponse) map[string]kmsg.MetadataResponseTopic {
	topics := map[string]kmsg.MetadataResponseTopic{}
	for _, topic := range metadata.Topics {
		if topic.Topic != nil {
			slices.SortFunc(topic.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
			topics[*topic.Topic] = topic
		}
	}
	return topics
}

// confirmTruncation is for a mark whose epoch ends before it. The record may have been written
// in a later epoch of the same leader. It is lost only if the log ends before it too, or has a
// record from after the acknowledgement in its place. A finding that is not final can change under one leader.
func confirmTruncation(ctx context.Context, client *kgo.Client, topic kmsg.MetadataResponseTopic, mark markUnder) (finding Finding, final bool) {
	present := mark
	present.LeaderEpoch = mark.presentEpoch
	logEnd := epochEnds(ctx, client, []markUnder{present})[0]
	topic.Partitions = topic.Partitions[mark.Partition : mark.Partition+1]
	newer, _ := ListOffsets(ctx, client, []kmsg.MetadataResponseTopic{topic}, mark.AckedAt.Add(clockMargin).UnixMilli()).Lookup(mark.Topic, mark.Partition)
	switch {
	case newer.Err != nil || logEnd < 0:
		return Finding{}, false
	case newer.Offset >= 0 && newer.Offset <= mark.Offset:
		return Finding{Known: true, Loss: LogTruncated, From: newer.Offset}, true
	case logEnd <= mark.Offset:
		return Finding{Known: true, Loss: LogTruncated, From: logEnd}, true
	}
	return Finding{Known: true}, newer.Offset >= 0 // an open transaction can hide a newer record
}

// epochEnds returns the offset at which each mark's leader epoch ends in the log, or -1.
func epochEnds(ctx context.Context, client *kgo.Client, marks []markUnder) []int64 {
	type partition struct {
		topic  string
		number int32
	}
	// A request can name a partition only once.
	var rounds []map[partition]int
	asked := map[partition]int{}
	for i, mark := range marks {
		p := partition{mark.Topic, mark.Partition}
		if asked[p] == len(rounds) {
			rounds = append(rounds, map[partition]int{})
		}
		rounds[asked[p]][p] = i
		asked[p]++
	}
	ends := slices.Repeat([]int64{-1}, len(marks))
	for _, round := range rounds {
		byTopic := map[string][]kmsg.OffsetForLeaderEpochRequestTopicPartition{}
		for p, i := range round {
			byTopic[p.topic] = append(byTopic[p.topic], kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: p.number, LeaderEpoch: marks[i].LeaderEpoch, CurrentLeaderEpoch: marks[i].presentEpoch,
			})
		}
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID = -1
		for topic, partitions := range byTopic {
			request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic, Partitions: partitions})
		}
		for _, shard := range client.RequestSharded(ctx, request) {
			response, answered := shard.Resp.(*kmsg.OffsetForLeaderEpochResponse)
			if !answered || shard.Err != nil {
				continue
			}
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					if i, wanted := round[partition{topic.Topic, p.Partition}]; wanted && p.ErrorCode == 0 {
						ends[i] = p.EndOffset
					}
				}
			}
		}
	}
	return ends
}
