package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/kafka"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// NewTopicStart is what a start in a re-created topic would repeat or skip. That topic may be a
// mirror of the old one, whose records keep their timestamps and not their offsets. Its counts are of offsets.
type NewTopicStart struct {
	// Skipped records come before the start, and would never be read.
	Skipped int64
	// WithoutReceipt is how many records, counting from the start, are older than any
	// receipt within retention. If the old topic had them too, they would be applied again.
	WithoutReceipt int64
	// ReceiptsSince is the time from which applied records have a receipt. It is set if WithoutReceipt is.
	ReceiptsSince time.Time
}

// newPartition is a partition whose topic was re-created, as Kafka has it now.
type newPartition struct {
	admin    *Admin
	position positionstore.Position
	topic    kmsg.MetadataResponseTopic
}

func (a *Admin) describeNewPartition(ctx context.Context, p positionstore.Position) (newPartition, error) {
	if a.brokers == nil {
		return newPartition{}, ErrNoKafka
	}
	described, err := a.describeTopics(ctx, p.Topic)
	if err != nil {
		return newPartition{}, err
	}
	for _, topic := range described {
		if topic.TopicID == p.TopicID {
			return newPartition{}, invalidf("these brokers have the old topic %s; give --brokers of the cluster that the worker reads now", p.Topic)
		}
		for _, partition := range topic.Partitions {
			if partition.Partition == p.Partition {
				topic.Partitions = []kmsg.MetadataResponseTopicPartition{partition}
				return newPartition{a, p, topic}, nil
			}
		}
	}
	return newPartition{}, notFoundf("topic %s no longer has partition %d; choose others with --partition", p.Topic, p.Partition)
}

// offsetAt returns the offset of the first record at or after a time, or the log's end.
func (n newPartition) offsetAt(ctx context.Context, at time.Time) (int64, error) {
	// Kafka reads a negative time as "earliest", "latest" and the like.
	offset, err := n.listOffset(ctx, max(at.UnixMilli(), 0))
	if err == nil && offset < 0 {
		return n.listOffset(ctx, kafka.StableEnd)
	}
	return offset, err
}

func (n newPartition) listOffset(ctx context.Context, timestamp int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	listed := kafka.ListOffsets(ctx, n.admin.brokers, []kmsg.MetadataResponseTopic{n.topic}, timestamp)
	if unavailable := unavailableIn(listed); len(unavailable) > 0 {
		return 0, fmt.Errorf("%s; choose other partitions with --partition, or see: %s", unavailable[0], n.admin.command("doctor"))
	}
	return listed[n.position.Topic][n.position.Partition].Offset, nil
}

// planStart counts what a start at an offset would do.
func (n newPartition) planStart(ctx context.Context, offset int64) (NewTopicStart, error) {
	receiptsFrom, since, err := n.firstWithReceipt(ctx)
	start := NewTopicStart{Skipped: max(offset-n.position.ResumeOffset, 0)}
	if receiptsFrom > offset {
		start.WithoutReceipt, start.ReceiptsSince = receiptsFrom-offset, since
	}
	return start, err
}

// firstWithReceipt finds the offset, and a time that leads to it or past it, from which every applied record has a receipt.
func (n newPartition) firstWithReceipt(ctx context.Context) (offset int64, since time.Time, err error) {
	p := n.position
	receipts := inboxstore.NewStore(n.admin.schema, p.Consumer)
	oldest, found, err := receipts.OldestOfPartition(ctx, n.admin.pool, p.Topic, p.Partition)
	if !found {
		oldest = inboxstore.OldestReceipt{Offset: p.NextOffset, ReceivedAt: p.UpdatedAt}
		if p.PausedAt != nil {
			oldest.ReceivedAt = *p.PausedAt
		}
	}
	if err != nil || oldest.Offset == 0 { // nothing came before it
		return 0, since, err
	}
	retention, err := receipts.StoredRetention(ctx, n.admin.pool)
	if err != nil {
		return 0, since, err
	}
	expiry := time.Now().Add(-retention)
	unexpired, err := n.offsetAt(ctx, expiry)
	if err != nil {
		return 0, since, err
	}
	// Receipts can be missing within the retention too, as when it was raised or the consumer began
	// in mid-log. Those records came before the oldest receipt's batch, both by its time and by its offset.
	afterOldest, err := n.offsetAt(ctx, oldest.ReceivedAt)
	if offset = min(afterOldest-oldest.BatchSize, oldest.Offset); offset > unexpired {
		return offset, oldest.ReceivedAt, err
	}
	return unexpired, expiry, err
}
