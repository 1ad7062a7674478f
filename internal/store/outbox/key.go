package outboxstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const selectWaitingWithKey = `
	select o.id, case when held then 'held' else 'pending' end, o.topic, null::integer, null::bigint, o.created_at, coalesce(h.reason, '')
	from {schema}.outbox o left join {schema}.outbox_hold h on h.id = o.hold
	where o.key = $1 order by o.seq limit $2`

// WaitingWithKey returns up to limit pending or held events that have the key, oldest first.
func (q *Queue) WaitingWithKey(ctx context.Context, db pg.Querier, key []byte, limit int) ([]EventState, error) {
	rows, _ := db.Query(ctx, q.schema.SQL(selectWaitingWithKey), key, limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[EventState])
}
