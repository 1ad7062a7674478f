package timerstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// Place is where a timer is in the order of firing. The zero value is before them all.
type Place struct {
	DueAt, ScheduledAt time.Time
	Tenant, Name       string
}

// Place returns the timer's.
func (s Summary) Place() Place { return Place{s.DueAt, s.ScheduledAt, s.Tenant, s.Name} }

// The first comparison is the part of the second that the index can serve.
const selectAfter = selectSummaries + matchesFilter + `
	and (due_at, scheduled_at) >= ($7, $8) and (due_at, scheduled_at, tenant, name) > ($7, $8, $9, $10)
	order by due_at, scheduled_at, tenant, name limit $6`

// After is [Store.List] for the timers that follow the place.
func (s *Store) After(ctx context.Context, db pg.Querier, f Filter, after Place, limit int) ([]Summary, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectAfter), pgx.QueryExecModeExec, f.Tenant, f.Prefix, f.Topic, append([]byte{}, f.Key...), f.Overdue, limit,
		after.DueAt, after.ScheduledAt, after.Tenant, after.Name)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Summary])
}
