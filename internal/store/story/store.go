package storystore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// Store is one schema's stories.
type Store struct {
	pool      *pgxpool.Pool
	schema    pg.Schema
	positions *positionstore.Store
	effects   *effectstore.Store
}

// New does no I/O.
func New(pool *pgxpool.Pool, schema pg.Schema) *Store {
	return &Store{pool: pool, schema: schema, positions: positionstore.NewStore(schema), effects: effectstore.New(schema)}
}

// byIndex keeps the planner to the indexes, whatever a table's statistics say.
const byIndex = `select set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_custom_plan', true), set_config('max_parallel_workers_per_gather', '0', true)`

// Snapshot reads the database as of one instant, so that what moves between tables is seen exactly once.
type Snapshot struct {
	*Store
	Tx pgx.Tx
}

// Read calls read with a snapshot, within [pg.Timeout].
func (s *Store) Read(ctx context.Context, read func(context.Context, Snapshot) error) error {
	ctx, cancel := context.WithTimeout(ctx, pg.Timeout)
	defer cancel()
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, byIndex); err != nil {
			return err
		}
		return read(ctx, Snapshot{s, tx})
	})
}

func collect[T any](ctx context.Context, s Snapshot, statement string, arguments pgx.NamedArgs, scan pgx.RowToFunc[T]) ([]T, error) {
	rows, _ := s.Tx.Query(ctx, s.schema.SQL(statement), arguments)
	return pgx.CollectRows(rows, scan)
}

// The next two join a table's rows whose index entries include one of @entries, and that pass a filter,
// newest first. They take the IDs in runs of 65,536, so that a hot key's newest rows are found without reading the rest.
//
// A lateral join keeps the order of its left side, and reads no further than a limit needs. So the statements that
// use these have no ORDER BY, which would read everything. "offset 0" keeps the planner to the index of tags.

func newestBatches(filter string) string {
	return `
		generate_series(least(@major::bigint, (select max(id) from {schema}.inbox_batch)) >> 16, (select min(id) from {schema}.inbox_batch) >> 16, -1) run,
		lateral (
			select id from (
				select id from {schema}.inbox_batch
				where array[id >> 16] @> array[run] and key_tags is distinct from '{}'
					and case when key_tags is null then '{1}' when cardinality(key_tags) > 64 then '{0}' else key_tags end && @entries::integer[]
					and ` + filter + ` offset 0) matches
			where id <= @major order by id desc) found,
		lateral (select * from {schema}.inbox_batch where id = found.id offset 0) b`
}

func newestDeliveries(filter string) string {
	return `
		generate_series(
			least(@major::bigint, (select id from {schema}.outbox_delivery order by delivered_at desc, id desc limit 1)) >> 16,
			(select id from {schema}.outbox_delivery order by delivered_at, id limit 1) >> 16, -1) run,
		lateral (
			select delivered_at, id from (
				select delivered_at, id from {schema}.outbox_delivery
				where array[id >> 16] @> array[run]
					and case when tags is null then '{1}' when cardinality(tags) > 128 then '{0}' else tags end && @entries::integer[]
					and ` + filter + ` offset 0) matches
			where id <= @major order by id desc) found,
		lateral (select * from {schema}.outbox_delivery where (delivered_at, id) = (found.delivered_at, found.id) offset 0) d`
}

// The index entries that stand for more than one tag.
const (
	manyTags   int32 = 0
	ofVersion1 int32 = 1
)

// Unkeyed says until when programs of schema version 1, which record no keys, wrote rows that are still stored. Nil is none.
type Unkeyed struct{ Receipts, Deliveries *time.Time }

var selectUnkeyed = `select
	(select received_at from ` + newestBatches(`key_tags is null`) + ` limit 1),
	(select d.delivered_at from ` + newestDeliveries(`tags is null`) + ` limit 1)`

// Unkeyed reads no more than a run of such rows.
func (s Snapshot) Unkeyed(ctx context.Context) (u Unkeyed, err error) {
	arguments := pgx.NamedArgs{"major": newest.Major, "entries": []int32{ofVersion1}}
	err = s.Tx.QueryRow(ctx, s.schema.SQL(selectUnkeyed), arguments).Scan(&u.Receipts, &u.Deliveries)
	return u, err
}
