package installstore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const selectIDsBefore = `select id from ` + matchingEntries + ` and ($3::bigint = 0 or id < $3) order by id desc limit $4`

// EntriesBefore returns up to filter.Limit matches with an ID below before, newest first. A before
// of 0 is after them all. next is the following page's before, or nil if there is none.
func EntriesBefore(ctx context.Context, db pg.Querier, schema pg.Schema, filter Filter, before int64) (entries []Entry, next *int64, err error) {
	// Unprepared, so that it is planned for the place that is set.
	rows, _ := db.Query(ctx, schema.SQL(selectIDsBefore), unprepared, filter.Text, filter.Since, before, filter.Limit+1)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return nil, nil, err
	}
	if int64(len(ids)) > filter.Limit {
		ids, next = ids[:filter.Limit], &ids[filter.Limit-1]
	}
	rows, _ = db.Query(ctx, schema.SQL(selectEntries), ids)
	entries, err = pgx.CollectRows(rows, scanEntry)
	slices.Reverse(entries)
	return entries, next, err
}
