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
	ahead   chan *kafka.ArchiveWriter
}

func (p *producer) newDelivery(held bool) *delivery {
	d := &delivery{Delivery: outboxstore.Delivery{Held: held}}
	if p.archiving {
		d.archive = &kafka.ArchiveWriter{}
	}
	return d
}

// archiveAhead compresses a round's records while the broker works on them, for the usual case that none fails.
func (d *delivery) archiveAhead(queues []*topicQueue) {
	if d.archive != nil {
		d.ahead = make(chan *kafka.ArchiveWriter, 1)
		go func() { d.ahead <- archiveOf(queues, func(*outgoing) bool { return true }) }()
	}
}

// awaitArchive returns what archiveAhead made, or nil. It must be called before the round is changed.
func (d *delivery) awaitArchive() (archive *kafka.ArchiveWriter) {
	if d.ahead != nil {
		archive, d.ahead = <-d.ahead, nil
	}
	return archive
}

func archiveOf(queues []*topicQueue, include func(*outgoing) bool) *kafka.ArchiveWriter {
	var archive kafka.ArchiveWriter
	for _, q := range queues {
		archive.Grow(q.roundBytes)
		for i := range q.round {
			if out := &q.round[i]; include(out) {
				archive.Add(out.record)
			}
		}
	}
	return &archive
}

// addAcknowledged adds the records of a round, which the client has just sent, that did not fail.
func (d *delivery) addAcknowledged(client *kgo.Client, queues []*topicQueue) {
	now := time.Now()
	for _, q := range queues {
		d.Grow(len(q.round))
		lastOffsets := map[int32]int64{}
		for i, out := range q.round {
			if out.err != nil {
				continue
			}
			d.Add(q.events[i], out.partition, out.record.Offset)
			lastOffsets[out.partition] = out.record.Offset
		}
		for partition, offset := range lastOffsets {
			_, epoch, _ := client.PartitionLeader(q.topic, partition)
			d.Marks.Add(outboxstore.Mark{
				MarkKey: outboxstore.MarkKey{Topic: q.topic, TopicID: q.state.id, Partition: partition, LeaderEpoch: epoch}, Offset: offset, AckedAt: now,
			})
		}
	}
	if archive := d.awaitArchive(); archive != nil {
		if anyFailed(queues) {
			archive = archiveOf(queues, func(out *outgoing) bool { return out.err == nil })
		}
		d.archive.Append(archive)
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
