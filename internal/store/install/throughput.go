package installstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// Flow is a way into or out of the database.
type Flow string

// The flows. Each counts what has an outcome on record, so duplicates are not among them.
const (
	// FlowMessages and FlowRequests count receipts.
	FlowMessages Flow = "messages"
	FlowRequests Flow = "requests"
	// FlowEvents counts delivered events.
	FlowEvents Flow = "events"
	// FlowEffects counts effects that succeeded or were declined.
	FlowEffects Flow = "effects"
)

// FlowCount is what passed in one step of time.
type FlowCount struct {
	Flow Flow
	// StepsAgo is 0 for the latest step.
	StepsAgo int
	Count    int64
	// Partial says that reading stopped within this step, so that earlier ones are not known.
	Partial bool
}

// Each source is read backwards along an index, for at most $4 rows. A source is a consumer's batches,
// the deliveries, or the effects of one retention: no index has their time of finishing, but keep_until
// is that plus the retention. An array of offsets takes 8 bytes an event, and need not be read to be measured.
const selectFlowCounts = `
	with recursive consumers as (
		select min(consumer) as name from {schema}.inbox_batch
		union all select (select min(consumer) from {schema}.inbox_batch where consumer > name) from consumers where name is not null
	), passed (flow, at, count, is_last) as (
		select case when topic is null then 'requests' else 'messages' end, received_at, count, n = $4
		from consumers, lateral (
			select topic, received_at, cardinality(refused) as count, row_number() over (order by received_at desc) as n
			from {schema}.inbox_batch where consumer = name and received_at >= $1 and received_at < $2 order by received_at desc limit $4) b
		union all (
			select 'events', delivered_at, (pg_column_size(offsets) - 20) / 8, row_number() over (order by delivered_at desc) = $4
			from {schema}.outbox_delivery where delivered_at >= $1 and delivered_at < $2 order by delivered_at desc limit $4)
		union all
		select 'effects', at, count, n = $4
		from (select retention from {schema}.effect_retention union select interval '30 days') r, lateral (
			select keep_until - retention as at, (state <> 'cancelled' and keep_until = finished_at + retention)::integer as count,
				row_number() over (order by keep_until desc) as n
			from {schema}.effect where keep_until >= $1 + retention and keep_until < $2 + retention order by keep_until desc limit $4) e
	)
	select flow, ceil(date_part('epoch', $2 - at) / $3)::integer - 1, sum(count), bool_or(is_last) from passed group by 1, 2`

// FlowCounts counts what passed in each step from one time until another. It leaves out
// the steps in which nothing did, and reads at most rowLimit rows of each source.
func FlowCounts(ctx context.Context, db pg.Querier, schema pg.Schema, from, until time.Time, step time.Duration, rowLimit int) ([]FlowCount, error) {
	// Planned each time, since a plan that was cached while the tables were empty would scan them.
	rows, _ := db.Query(ctx, schema.SQL(selectFlowCounts), pgx.QueryExecModeCacheDescribe, from, until, step.Seconds(), rowLimit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[FlowCount])
}
