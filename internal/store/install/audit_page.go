package installstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const selectEntriesBefore = `select id, at, actor, action, subject, reason from ` + matchingEntries + ` and ($3::bigint = 0 or id < $3) order by id desc limit $4`

// EntriesBefore returns up to filter.Limit matches with an ID below before, newest first and without their
// facts. A before of 0 is after them all. next is the following page's before, or nil if there is none.
func EntriesBefore(ctx context.Context, db pg.Querier, schema pg.Schema, filter Filter, before int64) (entries []Entry, next *int64, err error) {
	var ids []int64
	// Unprepared, so that it is planned for the place that is set.
	rows, _ := db.Query(ctx, schema.SQL(selectEntriesBefore), unprepared, filter.Text, filter.Since, before, filter.Limit+1)
	entries, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (e Entry, err error) {
		ids = append(ids, 0)
		err = row.Scan(&ids[len(ids)-1], &e.At, &e.Actor, &e.Action, &e.Subject, &e.Reason)
		return e, err
	})
	if int64(len(entries)) > filter.Limit {
		return entries[:filter.Limit], &ids[filter.Limit-1], err
	}
	return entries, nil, err
}
