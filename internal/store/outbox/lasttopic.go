package outboxstore

import (
	"context"

	"github.com/jackc/pgx/v5"
)

const selectLastTopic = `select coalesce((select topics[1] from {schema}.outbox_delivery order by delivered_at desc, id desc limit 1), '')`

// LastDeliveredTopic returns a topic of the latest delivery record, or "" if there is none.
func (q *Queue) LastDeliveredTopic(ctx context.Context) (topic string, err error) {
	err = q.queryByIndex(ctx, func(batch *pgx.Batch) { batch.Queue(q.schema.SQL(selectLastTopic)).QueryRow(scanInto(&topic)) })
	return topic, err
}
