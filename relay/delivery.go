package relay

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// These sizes, as the archive keeps a delivery, bound the relay's memory.
const (
	// A large delivery takes in no other, and waits in no queue.
	largeDelivery = 1 << 20
	// Nothing is sent while a huge one is stored, since the driver makes several copies of it.
	hugeDelivery = 3 << 20
)

// delivery collects the events that Kafka has acknowledged, until they are removed from the outbox.
type delivery struct {
	outboxstore.Delivery
	archive *kafka.ArchiveWriter // nil if the archive is off
}

func (p *producer) newDelivery(held bool) *delivery {
	d := &delivery{Delivery: outboxstore.Delivery{Held: held}}
	if p.archiving {
		d.archive = &kafka.ArchiveWriter{}
	}
	return d
}

// addAcknowledged adds the records of a round, which the client has just sent, that did not fail.
func (d *delivery) addAcknowledged(client *kgo.Client, queues []*topicQueue) {
	now := time.Now()
	for _, q := range queues {
		d.Grow(len(q.round))
		if d.archive != nil {
			d.archive.Grow(q.roundBytes)
		}
		lastOffsets := map[int32]int64{}
		for i, out := range q.round {
			if out.err != nil {
				continue
			}
			d.Add(q.events[i], out.partition, out.record.Offset)
			if lastOffsets[out.partition] = out.record.Offset; d.archive != nil {
				d.archive.Add(out.record)
			}
		}
		for partition, offset := range lastOffsets {
			_, epoch, _ := client.PartitionLeader(q.topic, partition)
			d.Marks.Add(outboxstore.Mark{
				MarkKey: outboxstore.MarkKey{Topic: q.topic, TopicID: q.state.id, Partition: partition, LeaderEpoch: epoch}, Offset: offset, AckedAt: now,
			})
		}
	}
}

func (d *delivery) merge(other *delivery) {
	if d.Merge(&other.Delivery); d.archive != nil {
		d.archive.Append(other.archive)
	}
}

func (d *delivery) size() int {
	if d.archive == nil {
		return 0
	}
	return d.archive.Size()
}

// stored returns the delivery as the store takes it.
func (d *delivery) stored() *outboxstore.Delivery {
	if d.archive != nil {
		d.Records = d.archive.Bytes()
	}
	return &d.Delivery
}
