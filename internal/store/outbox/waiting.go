package outboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// WaitingEvent is a pending or held event, without its value and headers.
type WaitingEvent struct {
	// Seq is its place in the outbox.
	Seq   int64  `json:"seq"`
	ID    string `json:"id"`
	Type  string `json:"type"`
	Topic string `json:"topic"`
	// Key has at most the key's first 1,024 bytes.
	Key          []byte    `json:"key_base64,omitzero"`
	KeyTruncated bool      `json:"key_truncated,omitzero"`
	ValueBytes   int64     `json:"value_bytes"`
	EnqueuedAt   time.Time `json:"enqueued_at"`
	// Hold is 0 while the event is pending.
	Hold int64 `json:"hold,omitzero"`
}

// WaitingFilter chooses events. A zero field matches all.
type WaitingFilter struct {
	Hold  int64
	Topic string
	Held  *bool
}

// Held and pending events are apart in the index, so each kind is read by itself.
const selectWaitingAfter = `
	select e.* from unnest(array[false, true]) kind(held), lateral (
		select seq, id, type, topic, substring(key for 1024), coalesce(octet_length(key) > 1024, false),
			coalesce(octet_length(value), 0), created_at, coalesce(hold, 0)
		from {schema}.outbox o
		where o.held = kind.held and seq > $1 and ($2::bigint = 0 or hold = $2) and ($3 = '' or topic = $3) order by seq limit $5) e
	where kind.held = coalesce($4::boolean, kind.held) order by seq limit $5`

// WaitingAfter returns up to limit matches that have a Seq above after, oldest first.
func (q *Queue) WaitingAfter(ctx context.Context, filter WaitingFilter, after int64, limit int) ([]WaitingEvent, error) {
	// Unprepared, so that it is planned for the filters that are set.
	rows, _ := q.pool.Query(ctx, q.schema.SQL(selectWaitingAfter), pgx.QueryExecModeExec, after, filter.Hold, filter.Topic, filter.Held, limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[WaitingEvent])
}
