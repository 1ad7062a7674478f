package load

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/test/bench/lab"
)

// PendingEvents selects the events numbered $1 to $2, for any outbox to insert:
// a random ID, one of the accounts as the key, and 200 bytes of JSON.
const PendingEvents = `
	select n, id, 'AccountCredited' as type, key,
	       '{"n":"' || lpad(n::text, 9, '0') || '","message_id":"' || id || '","tenant":"default","account_id":"' || key ||
	       '","delta":30,"balance":' || n * 30 || ',"version":' || n || ',"note":"filler, to make the event as long as a command"}' as value
	from (select n, gen_random_uuid()::text as id, 'acc-' || lpad((n * 7919 % 10000)::text, 5, '0') as key
	      from generate_series($1::bigint, $2::bigint) n) e`

// Delivered checks that the topic has the events 1 to n once each and in each
// key's order. It returns how many arrived each second.
func Delivered(ctx context.Context, topic *lab.Topic, n int) (float64, error) {
	d := newDelivery(n)
	if err := topic.Each(ctx, d.add); err != nil {
		return 0, err
	}
	return d.rate()
}

// DeliveredBeside is [Delivered] for all partitions but one, whose events are there or else held.
func DeliveredBeside(ctx context.Context, topic *lab.Topic, n int, partition int32, held int) (float64, error) {
	d := newDelivery(n)
	d.leftOut = held
	err := topic.Each(ctx, func(record *kgo.Record) error {
		if record.Partition != partition {
			return d.add(record)
		}
		d.leftOut++
		return nil
	})
	if err != nil {
		return 0, err
	}
	return d.rate()
}

// DeliveredSince is [Delivered], with the rate taken from a start until the broker
// appended the last event. With unordered, a key's events may come in any order.
func DeliveredSince(ctx context.Context, topic *lab.Topic, n int, began time.Time, unordered bool) (float64, error) {
	d := newDelivery(n)
	d.unordered = unordered
	if err := topic.Each(ctx, d.add); err != nil {
		return 0, err
	}
	return d.rateSince(began)
}

// eventNumber says which of the [PendingEvents] from 1 to last a record is.
func eventNumber(record *kgo.Record, last int) (int, error) {
	const from, to = len(`{"n":"`), len(`{"n":"123456789`)
	value := record.Value
	n, err := strconv.Atoi(string(value[min(from, len(value)):min(to, len(value))]))
	if err != nil || n < 1 || n > last {
		return 0, fmt.Errorf("nobody enqueued the event %s", value)
	}
	return n, nil
}

type delivery struct {
	seen     []bool
	latest   map[string]int
	arrivals []int64 // in milliseconds
	leftOut  int
	// unordered allows a key's events in any order.
	unordered bool
}

func newDelivery(n int) *delivery {
	return &delivery{seen: make([]bool, n+1), latest: map[string]int{}}
}

func (d *delivery) add(record *kgo.Record) error {
	n, err := eventNumber(record, len(d.seen)-1)
	switch {
	case err != nil:
		return err
	case d.seen[n]:
		return fmt.Errorf("event %d came twice", n)
	case !d.unordered && n < d.latest[string(record.Key)]:
		return fmt.Errorf("event %d of %s is out of order", n, record.Key)
	}
	d.seen[n], d.latest[string(record.Key)] = true, n
	d.arrivals = append(d.arrivals, record.Timestamp.UnixMilli())
	return nil
}

func (d *delivery) checkComplete() error {
	if n := len(d.seen) - 1 - d.leftOut; len(d.arrivals) != n {
		return fmt.Errorf("%d of %d events arrived", len(d.arrivals), n)
	}
	return nil
}

func (d *delivery) rateSince(began time.Time) (float64, error) {
	if err := d.checkComplete(); err != nil {
		return 0, err
	}
	return float64(len(d.arrivals)) / time.UnixMilli(slices.Max(d.arrivals)).Sub(began).Seconds(), nil
}

// rate is taken over the middle 90% of the events. From first to last, it would
// count a first batch whose work was done before the clock started.
func (d *delivery) rate() (float64, error) {
	if err := d.checkComplete(); err != nil {
		return 0, err
	}
	n := len(d.arrivals)
	slices.Sort(d.arrivals)
	from, to := n/20, n-1-n/20
	span := d.arrivals[to] - d.arrivals[from]
	if span == 0 {
		return 0, fmt.Errorf("%d events arrived at once, which gives no rate; raise --scale", n)
	}
	return float64(to-from) * 1000 / float64(span), nil
}
