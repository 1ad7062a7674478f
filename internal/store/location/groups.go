package locationstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// OfGroups returns the heartbeats of consumer groups, in order.
func (s *Store) OfGroups(ctx context.Context, db pg.Querier, groups []string) ([]Heartbeat, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(`
		select sender, kafka_group, beat, now() - beat_at, in_kafka, coalesce(server = (select {schema}.server_key()), false)
		from {schema}.heartbeat where kafka_group = any($1) order by sender`), groups)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Heartbeat])
}

// ForgetGroups is for groups that Kafka no longer has. Nothing waits for their heartbeats afterwards.
func (s *Store) ForgetGroups(ctx context.Context, tx pgx.Tx, groups []string) error {
	_, err := tx.Exec(ctx, s.schema.SQL(`delete from {schema}.heartbeat where kafka_group = any($1)`), groups)
	return err
}
