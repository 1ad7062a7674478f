package outboxstore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

const (
	deliveryColumns = `event_ids, topics, partitions, offsets, inbox_batches, inbox_slots, marks, tags, key_checks, erased`
	// retainedSince is the time before which delivery records have expired.
	retainedSince = `(now() - (select delivery_retention from {schema}.relay_lease))`

	// This follows a definition of "batch". Republishing goes by the order of delivered_at,
	// so that does not go back when the clock does.
	recordDelivery = `
		delivery as (
			insert into {schema}.outbox_delivery (delivered_at, ` + deliveryColumns + `)
			select greatest(now(), (select max(delivered_at) from {schema}.outbox_delivery)), ` + deliveryColumns + ` from batch
			returning delivered_at, id
		)` + insertArchive

	// A retry after a lost reply finds the rows gone, and so records nothing twice.
	remove = `
		with removed as (delete from {schema}.outbox where held = $1 and seq = any($2) returning 1),
		batch(` + deliveryColumns + `, records) as not materialized (
			select $3::text[], $4::text[], $5::integer[], $6::bigint[], $7::bigint[], $8::integer[], $9::text::jsonb,
				$10::integer[], $11::bytea, null::integer[], $12::bytea
			where exists (select from removed)
		),` + recordDelivery

	// An operator's discard does not wait for a relay whose lease has run out, but that
	// relay may still be running. So before it commits held events in Kafka, requireHeld
	// divides by zero, as the fence does, if any has been discarded. The lock keeps a
	// new discard out until it can see the unsettled batch.
	lockHoldOfEvent = `select from {schema}.outbox_hold where id = (select hold from {schema}.outbox where held and seq = $1) for key share`
	requireHeld     = `select 1 / (count(*) = cardinality($1::bigint[]))::integer from {schema}.outbox where held and seq = any($1)`

	// A batch is unsettled from just before its Kafka commit until the outcome is recorded.
	insertUnsettled = `
		insert into {schema}.relay_unsettled (held, seqs, ` + deliveryColumns + `, records, marker)
		values ($1, $2, $3, $4, $5, $6, $7, $8, $9::text::jsonb, $10, $11, null, $12, $13)`
	selectUnsettled = `
		select marker::text, topic, array_agg(distinct partition) filter (where partition is not null)
		from {schema}.relay_unsettled left join unnest(topics, partitions) e(topic, partition) on true group by 1, 2`
	selectNames     = `select coalesce(transactional_id, $1), coalesce(marker_group, $1) from {schema}.relay_lease`
	updateNames     = `update {schema}.relay_lease set transactional_id = nullif($2, $1), marker_group = nullif($3, $1)`
	dropUnsettled   = `delete from {schema}.relay_unsettled`
	removeUnsettled = `
		with batch as (delete from {schema}.relay_unsettled where marker = $1 returning *),
		removed as (delete from {schema}.outbox where held = (select held from batch) and seq = any((select seqs from batch)::bigint[])),` + recordDelivery

	// A delivery record holds anything from one event to thousands, so a step is
	// bounded twice: to 1,000 records, and to about 50,000 events (8 bytes of offsets each).
	pruneDeliveries = `
		with expired as (
			select delivered_at, id, sum(pg_column_size(offsets)) over (order by delivered_at, id) - pg_column_size(offsets) as before
			from (
				select delivered_at, id, offsets from {schema}.outbox_delivery
				where delivered_at < ` + retainedSince + `
				order by delivered_at, id limit 1000 for update skip locked
			) locked
		), pruned as (
			delete from {schema}.outbox_delivery
			where delivered_at = any(array(select delivered_at from expired where before < 400000))
				and id = any(array(select id from expired where before < 400000))
			returning cardinality(partitions) as events
		)
		select coalesce(sum(events), 0) from pruned`
)

// Delivery says where Kafka put some events, all pending or all held.
type Delivery struct {
	Held  bool
	Marks Marks
	// Records is what the archive keeps of the events, in their order, or nil.
	Records []byte

	seqs, offsets, inboxBatches []int64
	ids, topics                 []string
	partitions, inboxSlots      []int32
	// tags has two for each event: its key's and its ID's.
	tags      []int32
	keyChecks []byte
}

// Grow makes room for n more events.
func (d *Delivery) Grow(n int) {
	d.seqs, d.ids, d.topics = slices.Grow(d.seqs, n), slices.Grow(d.ids, n), slices.Grow(d.topics, n)
	d.partitions, d.offsets = slices.Grow(d.partitions, n), slices.Grow(d.offsets, n)
	d.inboxBatches, d.inboxSlots = slices.Grow(d.inboxBatches, n), slices.Grow(d.inboxSlots, n)
	d.tags, d.keyChecks = slices.Grow(d.tags, 2*n), slices.Grow(d.keyChecks, 8*n)
}

// Add notes one event, and keeps none of its bytes.
func (d *Delivery) Add(event *Event, partition int32, offset int64) {
	d.seqs, d.ids, d.topics = append(d.seqs, event.Seq), append(d.ids, event.ID), append(d.topics, event.Topic)
	d.partitions, d.offsets = append(d.partitions, partition), append(d.offsets, offset)
	d.inboxBatches, d.inboxSlots = append(d.inboxBatches, event.InboxBatch), append(d.inboxSlots, event.InboxSlot)
	if failpoint.Sabotaged(failpoint.NoKeys) {
		return
	}
	key := identity.HashKey(event.Key)
	d.tags, d.keyChecks = append(d.tags, key.Tag(), identity.EventTag(event.ID)), append(d.keyChecks, key.Check()...)
}

// Merge adds the events and the marks of other.
func (d *Delivery) Merge(other *Delivery) {
	for _, mark := range other.Marks {
		d.Marks.Add(mark)
	}
	d.seqs, d.ids, d.topics = append(d.seqs, other.seqs...), append(d.ids, other.ids...), append(d.topics, other.topics...)
	d.partitions, d.offsets = append(d.partitions, other.partitions...), append(d.offsets, other.offsets...)
	d.inboxBatches, d.inboxSlots = append(d.inboxBatches, other.inboxBatches...), append(d.inboxSlots, other.inboxSlots...)
	d.tags, d.keyChecks = append(d.tags, other.tags...), append(d.keyChecks, other.keyChecks...)
}

// Len counts the events.
func (d *Delivery) Len() int { return len(d.seqs) }

func (d *Delivery) arguments() []any {
	return []any{d.Held, d.seqs, d.ids, d.topics, d.partitions, d.offsets, d.inboxBatches, d.inboxSlots, d.Marks.json(), d.tags, d.keyChecks, d.Records}
}

// Remove takes the events out of the outbox and writes their delivery record and archive.
// It is safe to repeat.
func (l *Lease) Remove(ctx context.Context, d *Delivery) error {
	return l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(remove), d.arguments()...)
		batch.Queue(l.schema.SQL(trimArchive))
	})
}

// SaveUnsettled notes that a Kafka transaction with these events and this marker is about to commit.
func (l *Lease) SaveUnsettled(ctx context.Context, d *Delivery, marker string) error {
	return l.fenced(ctx, func(batch *pgx.Batch) {
		if d.Held {
			batch.Queue(l.schema.SQL(lockHoldOfEvent), d.seqs[0])
			batch.Queue(l.schema.SQL(requireHeld), d.seqs)
		}
		batch.Queue(l.schema.SQL(insertUnsettled), append(d.arguments(), marker)...)
	})
}

// Unsettled is the batch whose Kafka commit is in doubt. Its Marker is empty if there is none.
type Unsettled struct {
	Marker string
	// Partitions are those that it was written to, by topic.
	Partitions map[string][]int32
}

// Unsettled reads the batch that is in doubt.
func (l *Lease) Unsettled(ctx context.Context) (Unsettled, error) {
	unsettled := Unsettled{Partitions: map[string][]int32{}}
	err := l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(selectUnsettled)).Query(func(rows pgx.Rows) error {
			var topic *string
			var partitions []int32
			_, err := pgx.ForEachRow(rows, []any{&unsettled.Marker, &topic, &partitions}, func() error {
				if topic != nil {
					unsettled.Partitions[*topic], partitions = partitions, nil
				}
				return nil
			})
			return err
		})
	})
	return unsettled, err
}

// TransactionNames are what a transactional relay is known by in Kafka.
type TransactionNames struct{ ID, Group string }

// TransactionNames returns the names that were last stored. At first both are usual.
func (l *Lease) TransactionNames(ctx context.Context, usual string) (names TransactionNames, err error) {
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(selectNames), usual).QueryRow(scanInto(&names.ID, &names.Group))
	})
	return names, err
}

// SetTransactionNames tells the next relay whom to fence, and where to look for a
// marker. No batch may be unsettled, since its marker is under the old names.
func (l *Lease) SetTransactionNames(ctx context.Context, usual string, names TransactionNames) error {
	return l.fenced(ctx, func(batch *pgx.Batch) { batch.Queue(l.schema.SQL(updateNames), usual, names.ID, names.Group) })
}

// SettleCommitted removes the marker's events and writes their delivery record.
func (l *Lease) SettleCommitted(ctx context.Context, marker string) error {
	return l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(removeUnsettled), marker)
		batch.Queue(l.schema.SQL(trimArchive))
	})
}

// SettleAborted leaves the events of the unsettled batch to be sent again.
func (l *Lease) SettleAborted(ctx context.Context) error {
	return l.fenced(ctx, func(batch *pgx.Batch) { batch.Queue(l.schema.SQL(dropUnsettled)) })
}

// PruneDeliveries removes, in short transactions, the delivery records that are
// older than the retention that a relay last stored, with their archive and marks.
// It counts their events, and calls progress, if given, with the count so far.
func (q *Queue) PruneDeliveries(ctx context.Context, progress func(events int64)) (events int64, err error) {
	// The archive goes first, in steps of its own, since a step below is not bounded in bytes.
	if err := q.pruneArchive(ctx); err != nil {
		return 0, err
	}
	events, err = pg.InSteps(progress, func() (count int64, more bool, err error) {
		err = q.transact(ctx, func(batch *pgx.Batch) {
			batch.Queue(`select ` + pg.ByIndex)
			batch.Queue(q.schema.SQL(pruneDeliveries)).QueryRow(scanInto(&count))
		})
		return count, count > 0, err
	})
	if err != nil {
		return events, err
	}
	return events, q.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(q.schema.SQL(pruneMarks))
		batch.Queue(q.schema.SQL(pruneRepublishes))
	})
}
