package outboxstore

import (
	"context"

	"github.com/oncepost/oncepost/internal/pg"
)

// Peek reads the topics' oldest events above a seq, other than those listed, as a
// relay would. It needs no lease and removes nothing: the test kit plays the relay with it.
func Peek(ctx context.Context, db pg.Querier, schema pg.Schema, topics []string, after int64, except []int64) (events []*Event, err error) {
	rows, _ := db.Query(ctx, schema.SQL(selectEvents(`topic = any($3) and seq > $4 and seq not in (select unnest($5::bigint[]))`)),
		BatchEvents, batchBytes, topics, after, except)
	err = scanEvents(&events)(rows)
	return events, err
}
