package effectstore

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Place is where an effect is in a list. The zero value is before them all.
type Place struct {
	CreatedAt time.Time
	Key       string
}

const selectPlacesAfter = `
	select created_at, key from (select distinct unnest($1::text[])) s(state), lateral (
		select created_at, key from {schema}.effect e
		where ` + inState + ` and $2 in ('', kind) and created_at >= $4 and (created_at, key) > ($4, $5) order by created_at, key limit $3) e
	order by created_at, key limit $3`

// After returns up to filter.Limit effects that follow the place, oldest first, and the next page's place if there are more.
func (s *Store) After(ctx context.Context, db Querier, filter Filter, after Place) (effects []Summary, next *Place, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectPlacesAfter), replan, filter.States, filter.Kind, filter.Limit+1, after.CreatedAt, after.Key)
	places, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Place])
	if err != nil {
		return nil, nil, err
	}
	if len(places) > filter.Limit {
		places, next = places[:filter.Limit], &places[filter.Limit-1]
	}
	keys := make([]string, len(places))
	for i, place := range places {
		keys[i] = place.Key
	}
	effects, err = s.summaries(ctx, db, `select * from {schema}.effect where key = any($1)`, keys)
	// Some may have moved on since their keys were read.
	return slices.DeleteFunc(effects, func(e Summary) bool { return !slices.Contains(filter.States, e.State) }), next, err
}
