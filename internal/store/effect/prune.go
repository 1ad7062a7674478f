package effectstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/txn"
)

const pruneStep = 1000

// Pruners skip each other's rows, so any number can run.
const prune = `
	with gone as (
		delete from {schema}.effect where key = any(array(
			select key from {schema}.effect where keep_until < now() order by keep_until limit $1 for update skip locked))
		returning key),
	history as (delete from {schema}.effect_attempt where key = any(array(select key from gone)))
	select count(*) from gone`

// Prune removes, in short transactions, the finished effects that have passed
// their runner's retention. It calls progress, if given, with the count so far.
func (s *Store) Prune(ctx context.Context, pool *pgxpool.Pool, progress func(removed int64)) (removed int64, err error) {
	return pg.InSteps(progress, func() (count int64, more bool, err error) {
		err = txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error {
			return tx.QueryRow(ctx, s.schema.SQL(prune), replan, pruneStep).Scan(&count)
		})
		return count, count == pruneStep, err
	})
}
