package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// These bound a verification's memory, at about 80 bytes an event.
const (
	// compareStep is how many events are compared with Kafka at a time.
	compareStep = 100_000
	// searchStep is how many of those that are not at their offsets one search of the topic looks for.
	searchStep = 500_000
)

// PartitionVerdict is what has become of the events that were delivered to a partition.
type PartitionVerdict struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Delivered counts those that have a delivery record. It is the sum of the next six.
	Delivered int64 `json:"delivered"`
	// Present are at their recorded offsets, and Moved are elsewhere in the topic.
	Present int64 `json:"present"`
	Moved   int64 `json:"moved"`
	// Expired were removed by the topic's retention or by DeleteRecords.
	Expired   int64 `json:"expired"`
	Compacted int64 `json:"compacted"`
	// Erased are not in the topic, and were erased from the archive, so nobody wants them back.
	Erased int64 `json:"erased"`
	Lost   int64 `json:"lost"`
	// NotArchived counts the delivered events that cannot be sent again, and LostNotArchived the lost ones among them.
	NotArchived     int64 `json:"not_archived"`
	LostNotArchived int64 `json:"lost_not_archived"`
	// FirstLostAt is when the first lost event was delivered, and Cause is why that is lost.
	FirstLostAt *time.Time `json:"first_lost_at,omitzero"`
	Cause       string     `json:"cause,omitzero"`
	// OpenTransaction is the offset of one that has kept delivered events from read_committed readers for over a minute.
	OpenTransaction *int64 `json:"open_transaction_at,omitzero"`

	// resendFrom is the place of the first lost event that is archived.
	resendFrom *outboxstore.Place
}

// Verification is a topic's delivery records, compared with Kafka.
type Verification struct {
	Partitions []PartitionVerdict
	// Reported says that status reports a loss for the topic.
	Reported bool
}

// Lost sums the lost events, and those of them that are not archived.
func (v Verification) Lost() (lost, notArchived int64) {
	for _, p := range v.Partitions {
		lost, notArchived = lost+p.Lost, notArchived+p.LostNotArchived
	}
	return lost, notArchived
}

// Verify reads the topic at the recorded offsets and compares the events' IDs. It changes nothing.
func (a *Admin) Verify(ctx context.Context, topic string, progress Progress) (Verification, error) {
	v, err := a.newVerifier(ctx, topic)
	if err != nil {
		return Verification{}, err
	}
	return v.run(ctx, progress)
}

// expected is a delivered event.
type expected struct {
	place            outboxstore.Place
	offset           int64
	id               uint64 // a hash
	content          uint64 // a hash of the key and the value, or 0; only a search sets it
	partition        int32
	archived, erased bool
	// overwritten says that its offset is known to mean another record now, or none.
	overwritten, otherTopic bool
	found                   bool
}

type verifier struct {
	outbox *outboxstore.Queue
	log    *kafka.TopicLog
	seed   maphash.Seed
	last   outboxstore.Place
	// lostMarks are those that Kafka's log no longer reaches, and lostFrom has the first offset that each has lost.
	lostMarks outboxstore.Marks
	lostFrom  map[outboxstore.MarkKey]int64
	reported  bool

	verdicts map[int32]*PartitionVerdict
	// missing are not at their offsets, and have yet to be searched for.
	missing []expected
}

func (a *Admin) newVerifier(ctx context.Context, topic string) (v *verifier, err error) {
	if a.brokers == nil {
		return nil, ErrNoKafka
	}
	if err := checkTopicName(topic); err != nil {
		return nil, err
	}
	v = &verifier{outbox: a.outbox, seed: maphash.MakeSeed(), lostFrom: map[outboxstore.MarkKey]int64{}, verdicts: map[int32]*PartitionVerdict{}}
	marks, reported, err := a.outbox.TopicMarks(ctx, topic)
	if err != nil {
		return nil, err
	}
	// This follows the marks, so that every event under them is verified.
	if v.last, err = a.outbox.LastDelivery(ctx); err != nil {
		return nil, err
	}
	if v.log, err = kafka.OpenTopicLog(ctx, a.brokers, topic); err != nil {
		return nil, err
	}
	asked := make([]kafka.Mark, len(marks))
	for i, m := range marks {
		asked[i] = kafka.Mark{Topic: m.Topic, TopicID: m.TopicID, Partition: m.Partition, LeaderEpoch: m.LeaderEpoch, Offset: m.Offset, AckedAt: m.AckedAt}
	}
	for i, finding := range v.log.CheckMarks(ctx, asked) {
		if finding.Loss != "" {
			v.lostMarks.Add(marks[i])
			v.lostFrom[marks[i].MarkKey] = finding.From
		}
	}
	v.reported = reported
	return v, nil
}

func (v *verifier) run(ctx context.Context, progress Progress) (result Verification, err error) {
	for partition := range v.log.Partitions() {
		v.verdict(partition)
	}
	var events []expected
	var compared int64
	compare := func() error {
		err := v.compare(ctx, events)
		compared, events = compared+int64(len(events)), events[:0]
		progress.report(compared)
		if err == nil && len(v.missing) >= searchStep {
			err = v.search(ctx)
		}
		return err
	}
	err = v.eachDelivery(ctx, outboxstore.Place{}, v.last, false, func(d *outboxstore.Delivered) error {
		if events = v.appendExpected(events, d); len(events) >= compareStep {
			return compare()
		}
		return nil
	})
	if err == nil {
		err = compare()
	}
	if err == nil {
		err = v.search(ctx)
	}
	if err != nil {
		return result, err
	}
	if len(v.verdicts) == 0 {
		return result, notFoundf("the topic %s does not exist, and no delivery to it is on record; check its name", v.log.Name)
	}
	for _, partition := range slices.Sorted(maps.Keys(v.verdicts)) {
		result.Partitions = append(result.Partitions, *v.verdicts[partition])
	}
	result.Reported = v.reported
	return result, nil
}

// eachDelivery visits the delivery records that have the places first to last.
func (v *verifier) eachDelivery(ctx context.Context, first, last outboxstore.Place, withRecords bool, visit func(*outboxstore.Delivered) error) error {
	for {
		page, err := v.outbox.Deliveries(ctx, first, []string{v.log.Name}, withRecords)
		if err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			if page[i].Place(0).Compare(last) > 0 {
				return nil
			}
			if err := visit(&page[i]); err != nil {
				return err
			}
			first = page[i].End()
		}
	}
}

func (v *verifier) verdict(partition int32) *PartitionVerdict {
	if v.verdicts[partition] == nil {
		v.verdicts[partition] = &PartitionVerdict{Topic: v.log.Name, Partition: partition}
	}
	return v.verdicts[partition]
}

func (v *verifier) appendExpected(events []expected, d *outboxstore.Delivered) []expected {
	lostFrom, otherTopic := map[int32]int64{}, map[int32]bool{}
	for _, mark := range d.Marks {
		if mark.Topic != v.log.Name {
			continue
		}
		if from, lost := v.lostFrom[mark.MarkKey]; lost {
			lostFrom[mark.Partition] = from
		}
		if mark.TopicID != v.log.ID() {
			otherTopic[mark.Partition] = true
		}
	}
	for i, topic := range d.Topics {
		if topic != v.log.Name {
			continue
		}
		e := expected{place: d.Place(i), offset: d.Offsets[i], id: maphash.String(v.seed, d.IDs[i]), partition: d.Partitions[i], erased: d.IsErased(i)}
		e.archived = d.Archived && !e.erased
		from, lost := lostFrom[e.partition]
		e.otherTopic = otherTopic[e.partition]
		e.overwritten = e.otherTopic || lost && e.offset >= from
		events = append(events, e)

		verdict := v.verdict(e.partition)
		if verdict.Delivered++; !e.archived {
			verdict.NotArchived++
		}
	}
	return events
}

// compare reads each event's offset.
func (v *verifier) compare(ctx context.Context, events []expected) error {
	if len(events) == 0 {
		return nil
	}
	ranges, err := v.log.Ranges(ctx, time.Time{})
	slices.SortFunc(events, func(a, b expected) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	for retries := 0; err == nil && len(events) > 0; {
		switch e := events[0]; {
		case e.partition < 0 || e.partition >= v.log.Partitions() || e.offset >= ranges[e.partition].End:
			v.missing, events = append(v.missing, e), events[1:]
		case e.offset < ranges[e.partition].Start:
			v.excuse(e, &v.verdict(e.partition).Expired)
			events = events[1:]
		default:
			if events, err = v.compareFirst(ctx, events); errors.Is(err, kafka.ErrOutOfRange) && retries < maxRangeRetries {
				retries++
				ranges, err = v.log.Ranges(ctx, time.Time{})
			}
		}
	}
	return err
}

// maxRangeRetries bounds how often retention, or a new loss, may overtake one reading.
const maxRangeRetries = 100

// excuse counts an event that retention or compaction has removed, unless it was some other record that they removed.
func (v *verifier) excuse(e expected, count *int64) {
	if e.overwritten {
		v.missing = append(v.missing, e)
	} else {
		*count++
	}
}

// compareFirst reads from the first event's offset, and returns the events that the reading did not reach.
func (v *verifier) compareFirst(ctx context.Context, events []expected) ([]expected, error) {
	first, partition := events[0], events[0].partition
	verdict := v.verdict(partition)
	takeBefore := func(offset int64, judge func(expected)) {
		for ; len(events) > 0 && events[0].partition == partition && events[0].offset < offset; events = events[1:] {
			judge(events[0])
		}
	}
	compacted := func(e expected) { v.excuse(e, &verdict.Compacted) }
	next, err := v.log.Read(ctx, partition, events[0].offset, func(offsets kafka.Range, record *kgo.Record) {
		takeBefore(offsets.Start, compacted)
		takeBefore(offsets.End, func(e expected) {
			if id, has := v.idOf(record); has && id == e.id {
				verdict.Present++
			} else {
				v.missing = append(v.missing, e)
			}
		})
	})
	if err == nil {
		takeBefore(next, compacted)
	}
	if open, exists := v.log.OpenTransactions[partition]; exists && open <= first.offset && time.Since(first.place.DeliveredAt) > time.Minute {
		verdict.OpenTransaction = &open
	}
	return events, err
}

// idOf hashes the event ID of a record in either format. In CloudEvents' a header "id" is the user's own.
func (v *verifier) idOf(record *kgo.Record) (hash uint64, has bool) {
	if record == nil {
		return 0, false
	}
	for _, name := range []string{"ce_id", "id"} {
		for _, header := range record.Headers {
			if header.Key == name {
				return maphash.Bytes(v.seed, header.Value), true
			}
		}
	}
	return 0, false
}

func (v *verifier) causeOf(e expected) string {
	switch count := v.log.Partitions(); {
	case count == 0:
		return kafka.TopicMissing
	case e.partition >= count:
		return fmt.Sprintf("the topic has no partition %d now", e.partition)
	case e.otherTopic:
		return kafka.TopicReplaced
	case e.overwritten:
		return kafka.LogTruncated
	}
	return "the log ends before their offsets, or has other records there"
}
