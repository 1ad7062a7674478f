package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// RoundBytes fits Kafka's default limit on a record batch.
	RoundBytes  = 1_000_000
	sendTimeout = 30 * time.Second
	// maxSentBatch is so large that the client neither splits a round nor refuses a record.
	maxSentBatch = 96 << 20
)

// javaPartitioner keeps no state for a record that has a key.
var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

// PartitionOf returns the partition, out of count, that Kafka's Java client picks for a key that is not nil.
func PartitionOf(key []byte, count int32) int32 {
	return int32(javaPartitioner.Partition(&kgo.Record{Key: key}, int(count)))
}

// EncodedSize is an upper bound on the bytes that a record takes in a batch.
func EncodedSize(record *kgo.Record) int {
	const recordOverhead, headerOverhead = 24, 6
	size := recordOverhead + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerOverhead + len(header.Key) + len(header.Value)
	}
	return size
}

// Sender writes records to one topic's partitions in order, for one goroutine.
type Sender struct {
	client *kgo.Client
	topic  string
	// limit is the most bytes in a round, which is one record batch for each partition.
	limit int
}

// NewSender returns a sender that reaches Kafka as the client does. The caller closes it.
func NewSender(like *kgo.Client, topic string) (*Sender, error) {
	client, err := kgo.NewClient(slices.Concat(like.Opts(), []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(),
		kgo.ProducerBatchMaxBytes(maxSentBatch), kgo.MetadataMinAge(100 * time.Millisecond), kgo.DisableClientMetrics(),
	})...)
	return &Sender{client: client, topic: topic, limit: RoundBytes}, err
}

// Close ends its connections.
func (s *Sender) Close() { s.client.Close() }

// LeaderEpoch is the partition's, as of the last write to it.
func (s *Sender) LeaderEpoch(partition int32) int32 {
	_, epoch, _ := s.client.PartitionLeader(s.topic, partition)
	return epoch
}

// Send writes each record to its Partition, and sets its Offset. After an error
// any of them may have been stored, and the sender must not be used again.
func (s *Sender) Send(ctx context.Context, records []*kgo.Record) error {
	for len(records) > 0 {
		count, bytes := 1, EncodedSize(records[0])
		for ; count < len(records) && bytes+EncodedSize(records[count]) <= s.limit; count++ {
			bytes += EncodedSize(records[count])
		}
		failed, err := s.sendRound(ctx, records[:count])
		switch tooLarge := errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge); {
		case err == nil:
			s.limit = min(s.limit*5/4+1, RoundBytes)
		case tooLarge && count > 1:
			s.limit = bytes / 2
		case tooLarge:
			return fmt.Errorf("an event of about %d bytes is too large for %s; raise the topic's max.message.bytes: %w", bytes, s.topic, err)
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			return fmt.Errorf("this needs Write on the topic %s: %w", s.topic, err)
		default:
			return fmt.Errorf("write to %s: %w", s.topic, err)
		}
		if records = records[count:]; len(failed) > 0 {
			records = append(failed, records...)
		}
	}
	return nil
}

func (s *Sender) sendRound(ctx context.Context, records []*kgo.Record) (failed []*kgo.Record, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, sendTimeout, fmt.Errorf("no answer from Kafka within %s", sendTimeout))
	defer cancel()
	// The client ignores a context once it has sent a record. Only closing it ends the wait.
	defer context.AfterFunc(ctx, s.client.Close)()

	var pending sync.WaitGroup
	results := make([]error, len(records))
	for i, r := range records {
		pending.Add(1)
		attempt := &kgo.Record{Topic: s.topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers}
		s.client.Produce(context.WithoutCancel(ctx), attempt, func(sent *kgo.Record, err error) {
			r.Offset, results[i] = sent.Offset, err
			pending.Done()
		})
	}
	_ = s.client.Flush(ctx) // it fails only when ctx ends
	pending.Wait()
	for i, result := range results {
		if result != nil {
			failed, err = append(failed, records[i]), cmp.Or(err, result)
		}
	}
	return failed, cmp.Or(context.Cause(ctx), err)
}
