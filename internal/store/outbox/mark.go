package outboxstore

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const (
	markKey     = `topic, topic_id, partition, leader_epoch`
	markColumns = markKey + `, "offset", acked_at`
	markTypes   = `(topic text, topic_id uuid, partition integer, leader_epoch integer, "offset" bigint, acked_at timestamptz)`

	// Marks come to outbox_mark by way of the delivery records, so that no delivery has to update a row.
	unreadDeliveries = `
		select delivered_at, marks from {schema}.outbox_delivery
		where delivered_at >= (select marks_read_at from {schema}.relay_lease) order by delivered_at limit 10000`
	unreadMarks = `select ` + markColumns + `, delivered_at from unread, jsonb_to_recordset(marks) m` + markTypes
	// latestMarks follows a definition of "found", and keeps each key's highest offset. Every
	// writer takes the rows in the order of their keys, which rules out a deadlock.
	latestMarks = `
		select ` + markKey + `, max("offset"), max(acked_at), max(delivered_at) from found group by ` + markKey + ` order by ` + markKey
	upsertMarks = `
		insert into {schema}.outbox_mark as old (` + markColumns + `, delivered_at) ` + latestMarks + `
		on conflict (` + markKey + `) do update
		set "offset" = excluded."offset", acked_at = excluded.acked_at, delivered_at = greatest(old.delivered_at, excluded.delivered_at), repaired = false
		where excluded."offset" > old."offset"`

	collectMarks = `
		with unread as (` + unreadDeliveries + `), found as (` + unreadMarks + `), stored as (` + upsertMarks + `)
		update {schema}.relay_lease set marks_read_at = (select max(delivered_at) from unread) where marks_read_at < (select max(delivered_at) from unread)`
	selectOpenMarks = `select ` + markColumns + `, coalesce(loss, '') from {schema}.outbox_mark where not repaired order by ` + markKey
	updateLoss      = `update {schema}.outbox_mark set loss = nullif($6, '') where (` + markKey + `, "offset") = ($1, $2, $3, $4, $5)`
	pruneMarks      = `
		delete from {schema}.outbox_mark where delivered_at < coalesce((select min(delivered_at) from {schema}.outbox_delivery), 'infinity')`
	pruneRepublishes = `delete from {schema}.outbox_republish where expires_at < ` + retainedSince

	selectLosses = `
		select topic, array_agg(distinct partition), min(loss) from {schema}.outbox_mark
		where loss is not null and not repaired and delivered_at >= ` + retainedSince + ` group by topic order by topic limit $1`
)

// MarkKey names a stretch of a partition's log that only grows, unless Kafka loses it.
type MarkKey struct {
	Topic       string    `json:"topic"`
	TopicID     uuid.UUID `json:"topic_id"`
	Partition   int32     `json:"partition"`
	LeaderEpoch int32     `json:"leader_epoch"`
}

// Mark is the last offset that was delivered under its key. Its JSON is stored.
type Mark struct {
	MarkKey
	Offset  int64     `json:"offset"`
	AckedAt time.Time `json:"acked_at"`
	// Loss says why Kafka lacks the offset, as the relay last found.
	Loss string `json:"-"`
}

// Marks has the latest mark of each key.
type Marks map[MarkKey]Mark

// Add keeps the mark unless its key has a higher one.
func (m *Marks) Add(mark Mark) {
	if *m == nil {
		*m = Marks{}
	}
	if old, exists := (*m)[mark.MarkKey]; !exists || mark.Offset > old.Offset {
		(*m)[mark.MarkKey] = mark
	}
}

// json is text, which a query takes in every mode of the driver.
func (m Marks) json() string {
	list := make([]Mark, 0, len(m))
	for _, mark := range m {
		list = append(list, mark)
	}
	encoded, _ := json.Marshal(list) // none of its types can fail
	return string(encoded)
}

// Loss is a topic whose delivered events the relay no longer finds where it put them.
type Loss struct {
	Topic      string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
	Cause      string  `json:"cause"`
}

// OpenMarks sums up the latest deliveries, and returns every mark that no republish has dealt with.
func (l *Lease) OpenMarks(ctx context.Context) (marks []Mark, err error) {
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(collectMarks))
		batch.Queue(l.schema.SQL(selectOpenMarks)).Query(collectInto(&marks, pgx.RowToStructByPos[Mark]))
	})
	return marks, err
}

// RecordLosses stores each mark's Loss, or that it has none.
func (l *Lease) RecordLosses(ctx context.Context, marks []Mark) error {
	for step := range slices.Chunk(marks, checkStep) {
		err := l.fenced(ctx, func(batch *pgx.Batch) {
			for _, m := range step {
				batch.Queue(l.schema.SQL(updateLoss), m.Topic, m.TopicID.String(), m.Partition, m.LeaderEpoch, m.Offset, m.Loss)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const (
	acceptLosses = `
		update {schema}.outbox_mark set repaired = true where (` + markKey + `) in (
			select ` + markKey + ` from {schema}.outbox_mark where topic = $1 and loss is not null and not repaired order by ` + markKey + ` for update)`
	dropInterrupted = `delete from {schema}.outbox_republish where topic = $1 and to_topic = $1 and expires_at <= now()`
)

// AcceptLoss ends the reports of a topic's losses and of its interrupted republish, and writes the audit entry.
func (q *Queue) AcceptLoss(ctx context.Context, tx pgx.Tx, by installstore.By, topic string) error {
	var batch pgx.Batch
	batch.Queue(q.schema.SQL(acceptLosses), topic)
	batch.Queue(q.schema.SQL(dropInterrupted), topic)
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	return installstore.Record(ctx, tx, q.schema, by, installstore.OutboxAcceptLoss, installstore.Facts{AcceptedLoss: &installstore.AcceptedLoss{Topic: topic}})
}
