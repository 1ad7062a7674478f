package effectstore

import (
	"context"
	"time"
)

// retentionOfKind is the stored retention of the kind e.kind, or else the default.
const retentionOfKind = `coalesce((select retention from {schema}.effect_retention r where r.kind = e.kind), interval '30 days')`

const (
	setRetention = `
		insert into {schema}.effect_retention select kind, $2::interval from unnest($1::text[]) kind order by kind
		on conflict (kind) do update set retention = excluded.retention`
	shortestRetention = `select min(` + retentionOfKind + `) from unnest($1::text[]) e(kind)`
)

// SetRetention stores how long finished effects of the kinds are kept. It applies
// to runners that have no Retention of their own.
func (s *Store) SetRetention(ctx context.Context, db Querier, kinds []string, retention time.Duration) error {
	return exec(ctx, db, s.schema.SQL(setRetention), kinds, retention)
}

// ShortestRetention returns the least time for which an effect of the kinds is kept.
func (s *Store) ShortestRetention(ctx context.Context, db Querier, kinds []string) (retention time.Duration, err error) {
	err = db.QueryRow(ctx, s.schema.SQL(shortestRetention), kinds).Scan(&retention)
	return retention, err
}
