package outboxstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// A page ends at 1,000 delivery records, or at the one that passes about 10,000 events or 4 MB of archive.
	// A record that has none of the topics is returned empty, so that a reader can go on after it.
	selectDeliveries = `
		select delivered_at, id, case when wanted then event_ids end, case when wanted then topics end,
			case when wanted then partitions end, case when wanted then offsets end, case when wanted then marks end, erased,
			size is not null, case when wanted and $4 then records end, count(*) over () = 1000 or weight + before >= 4000000
		from (
			select *, coalesce(sum(weight) over (order by delivered_at, id rows between unbounded preceding and 1 preceding), 0) as before
			from (
				select d.*, a.size, a.records, 10 * pg_column_size(event_ids) + case when $4 then coalesce(a.size, 0) else 0 end as weight
				from {schema}.outbox_delivery d left join lateral (
					select size, records from {schema}.outbox_archive where (delivered_at, delivery) = (d.delivered_at, d.id) limit 1) a on true
				where (d.delivered_at, d.id) > ($1, $2) order by d.delivered_at, d.id limit 1000
			) measured
		) page, lateral (select topics && $3::text[] as wanted offset 0) filter
		where before < 4000000 order by delivered_at, id`
	selectLastDelivery = `select delivered_at, id, 0 from {schema}.outbox_delivery order by delivered_at desc, id desc limit 1`

	selectTopicMarks = `
		with unread as (` + unreadDeliveries + `),
		found as (select * from (` + unreadMarks + ` union all select ` + markColumns + `, delivered_at from {schema}.outbox_mark) every where topic = $1)
		select ` + markKey + `, max("offset"), max(acked_at), '' from found group by ` + markKey + ` order by ` + markKey
	selectHasLoss = `select exists (select from {schema}.outbox_mark where topic = $1 and loss is not null and not repaired)`
)

// Place is where an event stands among all that were delivered. A key's events have places
// in the order of their sending. Its JSON is stored.
type Place struct {
	DeliveredAt time.Time `json:"delivered_at"`
	Delivery    int64     `json:"delivery"`
	Index       int32     `json:"index"`
}

// Compare orders places.
func (p Place) Compare(other Place) int {
	return cmp.Or(p.DeliveredAt.Compare(other.DeliveredAt), cmp.Compare(p.Delivery, other.Delivery), cmp.Compare(p.Index, other.Index))
}

// Delivered is a delivery record. Its slices run in parallel, and are empty if it has no event of the topics asked for.
type Delivered struct {
	At          time.Time
	ID          int64
	IDs, Topics []string
	Partitions  []int32
	Offsets     []int64
	// Marks is empty if a relay of schema version 1 wrote the record.
	Marks []Mark
	// Erased has the places, from 1, of the events whose content an operator has erased. The archive has an empty record for each.
	Erased   []int32
	Archived bool
	// Records is the events' archive, if it was asked for.
	Records []byte
	// More, in the last record of a page, says that the page was full.
	More bool
}

// Place is that of its event at the index.
func (d *Delivered) Place(index int) Place { return Place{d.At, d.ID, int32(index)} }

// IsErased reports whether its event at the index was erased.
func (d *Delivered) IsErased(index int) bool { return slices.Contains(d.Erased, int32(index+1)) }

// End is the place after its events.
func (d *Delivered) End() Place { return Place{DeliveredAt: d.At, Delivery: d.ID + 1} }

// Deliveries returns a page of delivery records in order, from the one that has the place.
func (q *Queue) Deliveries(ctx context.Context, from Place, topics []string, withRecords bool) (page []Delivered, err error) {
	err = throughOutage(ctx, func() error {
		return q.queryByIndex(ctx, func(batch *pgx.Batch) {
			batch.Queue(q.schema.SQL(selectDeliveries), from.DeliveredAt, from.Delivery-1, topics, withRecords).
				Query(collectInto(&page, pgx.RowToStructByPos[Delivered]))
		})
	})
	return page, err
}

// throughOutage repeats a step for up to a minute, so that a failover does not end a long command.
func throughOutage(ctx context.Context, step func() error) error {
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		err = step()
		if refusal, answered := errors.AsType[*pgconn.PgError](err); answered && pg.FaultOf(refusal) == pg.Message {
			err = backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(250*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}

// LastDelivery returns the place at which the newest delivery record starts, or the zero value if there is none.
func (q *Queue) LastDelivery(ctx context.Context) (Place, error) {
	var last []Place
	err := q.queryByIndex(ctx, func(batch *pgx.Batch) {
		batch.Queue(q.schema.SQL(selectLastDelivery)).Query(collectInto(&last, pgx.RowToStructByPos[Place]))
	})
	return cmp.Or(last...), err
}

// TopicMarks returns a topic's marks, with those that the relay has yet to sum up, and whether status reports a loss for it.
func (q *Queue) TopicMarks(ctx context.Context, topic string) (marks []Mark, reported bool, err error) {
	err = q.queryByIndex(ctx, func(batch *pgx.Batch) {
		batch.Queue(q.schema.SQL(selectTopicMarks), topic).Query(collectInto(&marks, pgx.RowToStructByPos[Mark]))
		batch.Queue(q.schema.SQL(selectHasLoss), topic).QueryRow(scanInto(&reported))
	})
	return marks, reported, err
}
