package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A request is tried for this long, which outlasts a change of leader.
	logPatience = 30 * time.Second
	logAttempt  = 10 * time.Second
	logFetch    = 1 << 20
)

var errReplaced = errors.New("the topic was deleted meanwhile; run the command again")

// TopicLog reads a topic at given offsets, for one goroutine. Unlike a consumer
// it tells an aborted record from one that compaction has removed.
type TopicLog struct {
	client *kgo.Client
	topic  kmsg.MetadataResponseTopic
	Name   string
	// OpenTransactions has, for each partition that was read beyond one, the offset at which it began.
	OpenTransactions map[int32]int64
}

// OpenTopicLog looks the topic up. A topic that does not exist has no partitions.
func OpenTopicLog(ctx context.Context, client *kgo.Client, name string) (*TopicLog, error) {
	l := &TopicLog{client: client, Name: name, OpenTransactions: map[int32]int64{}}
	ctx, cancel := context.WithTimeout(ctx, logAttempt)
	defer cancel()
	metadata, err := AskMetadata(ctx, client, name)
	if err != nil {
		return nil, Unanswered(err)
	}
	l.topic = topicsByName(metadata)[name]
	if err := kerr.ErrorForCode(l.topic.ErrorCode); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, fmt.Errorf("look up the topic %s: %w", name, err)
	}
	return l, nil
}

// ID is the topic's, which is new each time that it is made.
func (l *TopicLog) ID() [16]byte { return l.topic.TopicID }

// Partitions counts them.
func (l *TopicLog) Partitions() int32 { return int32(len(l.topic.Partitions)) }

// CheckMarks is [MarkChecker.Check] for marks of this topic that were made before it was opened.
func (l *TopicLog) CheckMarks(ctx context.Context, marks []Mark) []Finding {
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	return new(MarkChecker).Check(ctx, l.client, &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{l.topic}}, marks)
}

// retry looks the topic up again after each failure that may pass.
func (l *TopicLog) retry(ctx context.Context, request func(context.Context) error) error {
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		attempt, cancel := context.WithTimeout(ctx, logAttempt)
		defer cancel()
		err = request(attempt)
		if code, answered := errors.AsType[*kerr.Error](err); err == nil || errors.Is(err, ErrOutOfRange) || answered && !code.Retriable {
			return none, backoff.Permanent(err)
		}
		if now, lookUpErr := OpenTopicLog(ctx, l.client, l.Name); lookUpErr == nil {
			if now.ID() != l.ID() || now.Partitions() < l.Partitions() {
				return none, backoff.Permanent(errReplaced)
			}
			l.topic.Partitions = now.topic.Partitions[:l.Partitions()]
		}
		return none, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(200*time.Millisecond)), backoff.WithMaxElapsedTime(logPatience))
	return err
}

// Range is the offsets from Start up to, and without, End.
type Range struct{ Start, End int64 }

// Ranges returns the offsets that each partition has now. With a time that is not zero, they start at its first record since then.
func (l *TopicLog) Ranges(ctx context.Context, since time.Time) (ranges []Range, err error) {
	if ranges = make([]Range, l.Partitions()); len(ranges) == 0 {
		return nil, nil
	}
	admin := kadm.NewClient(l.client)
	err = l.retry(ctx, func(ctx context.Context) error {
		for _, p := range l.topic.Partitions {
			if p.Leader < 0 {
				return fmt.Errorf("partition %d has no leader", p.Partition)
			}
		}
		starts, startErr := admin.ListStartOffsets(ctx, l.Name)
		if !since.IsZero() {
			starts, startErr = admin.ListOffsetsAfterMilli(ctx, since.UnixMilli(), l.Name)
		}
		ends, endErr := admin.ListEndOffsets(ctx, l.Name)
		for partition := range l.Partitions() {
			start, hasStart := starts.Lookup(l.Name, partition)
			end, hasEnd := ends.Lookup(l.Name, partition)
			if err := cmp.Or(startErr, endErr, start.Err, end.Err); err != nil || !hasStart || !hasEnd {
				return fmt.Errorf("partition %d: %w", partition, cmp.Or(err, errNoLeader))
			}
			ranges[partition] = Range{start.Offset, end.Offset}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", l.Name, err)
	}
	return ranges, nil
}

// Retention is how long the topic keeps a record, or 0 if that is for ever or cannot be found out.
func (l *TopicLog) Retention(ctx context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, logAttempt)
	defer cancel()
	described, _ := kadm.NewClient(l.client).DescribeTopicConfigs(ctx, l.Name)
	topic, _ := described.On(l.Name, nil)
	var millis int64
	var deletes bool
	for _, config := range topic.Configs {
		switch config.Key {
		case "retention.ms":
			millis, _ = strconv.ParseInt(config.MaybeValue(), 10, 64)
		case "cleanup.policy":
			deletes = strings.Contains(config.MaybeValue(), "delete")
		}
	}
	const century = 100 * 365 * 24 * time.Hour
	if !deletes || millis <= 0 || millis > century.Milliseconds() {
		return 0
	}
	return time.Duration(millis) * time.Millisecond
}

// Read visits some of a partition's offsets in order, from one that [TopicLog.Ranges] included, and returns
// where to go on. The record is nil for a transaction's marker and for aborted records, and is valid only
// during the call. Offsets that are left out were compacted. It fails with [ErrOutOfRange] if the log has moved on.
func (l *TopicLog) Read(ctx context.Context, partition int32, from int64, visit func(offsets Range, record *kgo.Record)) (next int64, err error) {
	var answer *kmsg.FetchResponseTopicPartition
	err = l.retry(ctx, func(ctx context.Context) (err error) {
		if answer, err = l.fetch(ctx, partition, from, true); err == nil && len(answer.RecordBatches) == 0 {
			// Some producer's transaction is open, and hides all that follows it.
			if stable := answer.LastStableOffset; stable <= from && stable < answer.HighWatermark {
				l.OpenTransactions[partition] = stable
			}
			answer, err = l.fetch(ctx, partition, from, false)
		}
		if err == nil && answer.HighWatermark <= from {
			return kerr.OffsetNotAvailable // a new leader has yet to learn how far the log is replicated
		}
		return err
	})
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return 0, fmt.Errorf("this needs Read on the topic %s: %w", l.Name, err)
	} else if err != nil {
		return 0, fmt.Errorf("read %s/%d@%d: %w", l.Name, partition, from, err)
	}
	next = answer.HighWatermark
	for _, b := range split(answer.RecordBatches, abortedIn(answer), from) {
		if next = b.end.Offset; b.data == nil {
			visit(Range{max(b.start, from), next}, nil)
		} else if err := eachRecord(ctx, b, from, visit); err != nil {
			return 0, fmt.Errorf("read %s/%d: %w", l.Name, partition, err)
		}
	}
	return next, nil
}

func (l *TopicLog) fetch(ctx context.Context, partition int32, from int64, committedOnly bool) (*kmsg.FetchResponseTopicPartition, error) {
	leader := l.topic.Partitions[partition]
	if leader.Leader < 0 {
		return nil, errNoLeader
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, leader.LeaderEpoch, from, logFetch
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.Name, TopicID: l.ID(), Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	if request.SessionEpoch, request.MaxBytes = -1, logFetch; committedOnly {
		request.IsolationLevel = 1
	}
	response, err := (&Fetcher{client: l.client}).fetch(ctx, leader.Leader, request)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.New("the broker's answer leaves the partition out")
	}
	answer := &response.Topics[0].Partitions[0]
	if answer.ErrorCode == kerr.OffsetOutOfRange.Code {
		return nil, ErrOutOfRange
	}
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

// eachRecord decompresses a batch a section at a time.
func eachRecord(ctx context.Context, b *batch, from int64, visit func(Range, *kgo.Record)) error {
	for within := smallRoom; ; {
		c, err := (&sectionReader{batch: b, from: from, room: within, limit: DefaultMaxRecordBytes}).read(ctx)
		if need, is := errors.AsType[needsRoomError](err); is {
			within = within.atLeast(largeRoom).atLeast(need.room)
			continue
		}
		for err == nil && !c.isEmpty() {
			var record kgo.Record
			c.pop(&record)
			from = record.Offset + 1
			visit(Range{record.Offset, from}, &record)
		}
		if err != nil || c.last {
			return err
		}
	}
}
