package admin

import (
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// selector picks from the archive, in order, the events that a republish sends. Once it has
// picked one for a partition, it picks every later one for that partition too, the target
// topic's own included. So each key's last record is its latest, whatever the partition count was.
type selector struct {
	outbox   *outboxstore.Queue
	topics   []string // the source and the target
	progress outboxstore.RepublishProgress
	// next is the place to read from, or nil if there is nothing to send.
	next    *outboxstore.Place
	archive kafka.ArchiveReader

	// skipped counts the events that it would have picked if they were archived,
	// and gaps those of them that follow one that it did pick.
	skipped, gaps int64
	// erased counts those that it would have picked if an operator had not erased them.
	erased int64
	picked bool
}

// selected is an event to send, to its record's Partition.
type selected struct {
	record   *kgo.Record
	delivery *outboxstore.Delivered
	index    int
}

func newSelector(outbox *outboxstore.Queue, plan RepublishPlan) *selector {
	s := &selector{outbox: outbox, topics: []string{plan.Topic, plan.ToTopic}, progress: plan.progress, next: start(plan.progress)}
	s.progress.From = maps.Clone(s.progress.From)
	return s
}

// readPage picks from the next page of delivery records, and reports whether that was full.
func (s *selector) readPage(ctx context.Context, pick func(selected) error) (more bool, err error) {
	page, err := s.outbox.Deliveries(ctx, *s.next, s.topics, true)
	if err != nil || len(page) == 0 {
		return false, err
	}
	for i := range page {
		if err := s.pickFrom(&page[i], pick); err != nil {
			return false, err
		}
	}
	last := page[len(page)-1]
	s.advance(last.End())
	return last.More, nil
}

func (s *selector) pickFrom(d *outboxstore.Delivered, pick func(selected) error) error {
	s.archive.Reset(d.Records)
	for i, topic := range d.Topics {
		ours, place := topic == s.topics[0] || topic == s.topics[1], d.Place(i)
		wanted := ours && covers(s.progress, d.Partitions[i], place)
		if !d.Archived {
			if wanted {
				s.skip(d.IsErased(i))
			}
			continue
		}
		record, err := s.archive.Next()
		if err != nil {
			return err
		}
		if d.IsErased(i) && wanted {
			s.skip(true)
		}
		if !ours || d.IsErased(i) {
			continue
		}
		if record.Partition = d.Partitions[i] % s.progress.Partitions; record.Key != nil {
			record.Partition = kafka.PartitionOf(record.Key, s.progress.Partitions)
		}
		if !covers(s.progress, record.Partition, place) {
			if !wanted {
				continue
			}
			s.progress.From[record.Partition] = place
		}
		s.picked = true
		if err := pick(selected{record, d, i}); err != nil {
			return err
		}
	}
	return nil
}

func (s *selector) skip(erased bool) {
	if erased {
		s.erased++
	} else if s.skipped++; s.picked {
		s.gaps++
	}
}

// advance notes that all before the place is done.
func (s *selector) advance(next outboxstore.Place) {
	s.next = &next
	if all := s.progress.All; all != nil && all.Compare(next) < 0 {
		s.progress.All = &next
	}
	for partition, from := range s.progress.From {
		if from.Compare(next) < 0 {
			s.progress.From[partition] = next
		}
	}
}

// covers reports whether the partition's event at the place is left to send.
func covers(progress outboxstore.RepublishProgress, partition int32, place outboxstore.Place) bool {
	from, listed := progress.From[partition]
	return listed && from.Compare(place) <= 0 || progress.All != nil && progress.All.Compare(place) <= 0
}

// start returns the first place that is left to send, or nil.
func start(progress outboxstore.RepublishProgress) *outboxstore.Place {
	first := progress.All
	for _, from := range progress.From {
		first = earlier(first, &from)
	}
	return first
}

// earlier takes nil for a place that never comes.
func earlier(a, b *outboxstore.Place) *outboxstore.Place {
	if a == nil || b != nil && b.Compare(*a) < 0 {
		return b
	}
	return a
}
