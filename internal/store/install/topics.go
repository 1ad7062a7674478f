package installstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// TopicUse is what the tables show of how a Kafka topic is used.
type TopicUse struct {
	Topic    string
	Consumed bool
	// LargestEvent is the size in bytes of the largest event seen waiting for it.
	LargestEvent int64
}

// A sample is enough to find the topics in use, however long the backlog.
const selectTopicUses = `
	select topic, bool_or(consumed), max(size) from (
		select topic, true as consumed, 0::bigint as size from {schema}.consumer_position
		union all (select topic, false, ` + eventSize + ` from {schema}.outbox where held order by seq limit 10000)
		union all (select topic, false, ` + eventSize + ` from {schema}.outbox where not held order by seq limit 10000)
		union all select unnest(topics), false, 0 from (select topics from {schema}.outbox_delivery order by delivered_at desc limit 50) recent
	) uses group by topic`

const eventSize = `coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0)`

// TopicsInUse returns the topics that are consumed or published to.
func TopicsInUse(ctx context.Context, db pg.Querier, schema pg.Schema) ([]TopicUse, error) {
	rows, _ := db.Query(ctx, schema.SQL(selectTopicUses), unprepared)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[TopicUse])
}
