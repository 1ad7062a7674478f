package admin

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// searchMargin is how long before an event's delivery a copy of it is looked for. A relay that repeats an event records only the last copy.
const searchMargin = time.Hour

// search looks through the whole topic for the events that are not at their offsets, and counts the rest as lost.
func (v *verifier) search(ctx context.Context) error {
	missing := v.missing
	if v.missing = v.missing[:0]; len(missing) == 0 {
		return nil
	}
	byPlace := func(a, b expected) int { return a.place.Compare(b.place) }
	slices.SortFunc(missing, byPlace)
	since := missing[0].place.DeliveredAt.Add(-searchMargin)
	ranges, err := v.log.Ranges(ctx, since)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(ranges, func(r kafka.Range) bool { return r.Start < r.End }) {
		if err := v.addContents(ctx, missing); err != nil {
			return err
		}
		slices.SortFunc(missing, compareIdentity)
		if err := v.scan(ctx, ranges, since, missing); err != nil {
			return err
		}
		slices.SortFunc(missing, byPlace)
	}
	var expiredBefore time.Time
	if retention := v.log.Retention(ctx); retention > 0 {
		expiredBefore = time.Now().Add(-retention)
	}
	for _, e := range missing {
		switch verdict := v.verdict(e.partition); {
		case e.found:
			// An earlier copy may be followed by an older event of its key, which only sending it again mends.
			if verdict.Moved++; e.overwritten && !e.otherTopic {
				verdict.noteResend(e)
			}
		case e.erased:
			verdict.Erased++
		case e.place.DeliveredAt.Before(expiredBefore): // the topic would not have it by now in any case
			verdict.Expired++
		default:
			v.countLost(verdict, e)
		}
	}
	return nil
}

func (v *verifier) countLost(verdict *PartitionVerdict, e expected) {
	if verdict.Lost++; verdict.FirstLostAt == nil {
		verdict.FirstLostAt, verdict.Cause = new(e.place.DeliveredAt), v.causeOf(e)
	}
	if !e.archived {
		verdict.LostNotArchived++
	}
	verdict.noteResend(e)
}

func (p *PartitionVerdict) noteResend(e expected) {
	if e.archived && p.resendFrom == nil {
		p.resendFrom = new(e.place)
	}
}

func compareIdentity(a, b expected) int {
	return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.content, b.content))
}

// addContents hashes the archived events, which are in the order of their places. Users choose IDs, so two events can share one.
func (v *verifier) addContents(ctx context.Context, events []expected) error {
	var archive kafka.ArchiveReader
	return v.eachDelivery(ctx, events[0].place, events[len(events)-1].place, true, func(d *outboxstore.Delivered) error {
		archive.Reset(d.Records)
		for index := 0; len(events) > 0 && events[0].place.Compare(d.End()) < 0; {
			if d.Records == nil || events[0].place.Compare(d.Place(index)) < 0 { // pruned meanwhile
				events[0].archived, events = false, events[1:]
				continue
			}
			record, err := archive.Next()
			if err != nil {
				return err
			}
			if events[0].place.Compare(d.Place(index)) == 0 {
				if !d.IsErased(index) {
					events[0].content = v.contentOf(record)
				}
				events = events[1:]
			}
			index++
		}
		return nil
	})
}

func (v *verifier) contentOf(record *kgo.Record) uint64 {
	return maphash.Comparable(v.seed, [2]uint64{maphash.Bytes(v.seed, record.Key), maphash.Bytes(v.seed, record.Value)}) | 1
}

// scan reads the ranges until it has found all the events, which are in the order of their identities.
func (v *verifier) scan(ctx context.Context, ranges []kafka.Range, since time.Time, events []expected) error {
	left := len(events)
	visit := func(_ kafka.Range, record *kgo.Record) {
		id, has := v.idOf(record)
		if !has {
			return
		}
		at, _ := slices.BinarySearchFunc(events, expected{id: id}, compareIdentity)
		if at == len(events) || events[at].id != id {
			return
		}
		for _, wanted := range []expected{{id: id}, {id: id, content: v.contentOf(record)}} {
			i, _ := slices.BinarySearchFunc(events, wanted, compareIdentity)
			for ; i < len(events) && compareIdentity(events[i], wanted) == 0 && !events[i].found; i++ {
				events[i].found, left = true, left-1
			}
		}
	}
	for partition := range v.log.Partitions() {
		for from, retries := ranges[partition].Start, 0; from < ranges[partition].End && left > 0; {
			next, err := v.log.Read(ctx, partition, from, visit)
			if errors.Is(err, kafka.ErrOutOfRange) && retries < maxRangeRetries {
				if ranges, err = v.log.Ranges(ctx, since); err == nil {
					next, retries = max(from, ranges[partition].Start), retries+1
				}
			}
			if err != nil {
				return err
			}
			from = next
		}
	}
	return nil
}
