package installstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	entriesPerPage = 500

	matchingEntries = `{schema}.audit
		where strpos(lower(concat_ws(' ', actor, action, subject, reason)), lower($1)) > 0 and ($2::timestamptz is null or at >= $2)`
	selectLatestRange = `select coalesce(min(id), 1), coalesce(max(id), 0) from (select id from ` + matchingEntries + ` order by id desc limit $3) latest`
	selectPageIDs     = `select id from ` + matchingEntries + ` and id between $3 and $4 order by id limit $5`
	selectEntries     = `select` + entryColumns + `from {schema}.audit where id = any($1) order by id`
)

// EachEntry passes the latest entries that match to visit, oldest first. It reads
// them a page at a time, and has no statement open while visit runs.
func EachEntry(ctx context.Context, db pg.Querier, schema pg.Schema, filter Filter, visit func(Entry) error) error {
	var from, to int64
	rows, _ := db.Query(ctx, schema.SQL(selectLatestRange), filter.Text, filter.Since, filter.Limit)
	if _, err := pgx.ForEachRow(rows, []any{&from, &to}, func() error { return nil }); err != nil {
		return err
	}
	for from <= to {
		rows, _ = db.Query(ctx, schema.SQL(selectPageIDs), filter.Text, filter.Since, from, to, entriesPerPage)
		ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
		if err != nil || len(ids) == 0 {
			return err
		}
		rows, _ = db.Query(ctx, schema.SQL(selectEntries), ids)
		entries, err := pgx.CollectRows(rows, scanEntry)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := visit(entry); err != nil {
				return err
			}
		}
		from = ids[len(ids)-1] + 1
	}
	return nil
}
