package migrations

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/outage"
)

// Both locks belong to a transaction, since a pooler does not keep a session's locks with their owner.
const (
	// The migration lock is taken by each transaction that changes the schema.
	takeMigrationLock = `select pg_advisory_xact_lock(hashtextextended('oncepost migrate ' || $1, 0))`

	// The build lock is held through all the steps of a version that has a concurrent one.
	// The server goes on with the build of a process that was killed, and its index looks
	// invalid until it ends. So the lock counts as taken while any build runs in the schema.
	tryBuildLock = `
		select case when pg_try_advisory_xact_lock(hashtextextended('oncepost build indexes ' || $1, 0)) then not exists (
			select from pg_stat_progress_create_index p join pg_class c on c.oid = p.relid
			where p.datname = current_database() and c.relnamespace = to_regnamespace($1)
		) else false end`

	// The transaction that holds the build lock is idle for as long as the build takes.
	liftTimeouts = `
		select set_config(name, '0', true) from pg_settings
		where name in ('idle_in_transaction_session_timeout', 'transaction_timeout')`

	buildLockRetry = 200 * time.Millisecond
)

// withBuildLock runs steps while no other process runs any for this schema. The
// lock's connection leaves the pool, so a pool of one is enough.
//
// A concurrent build waits for every older snapshot in the database. If the lock's
// holder or a process that waits for the lock had one, they would wait for each
// other for ever, unseen by PostgreSQL's deadlock detector. So waiting is done by
// polling, and the holder idles at Read Committed, where it keeps no snapshot.
func (m migrator) withBuildLock(ctx context.Context, pool *pgxpool.Pool, steps func() error) error {
	pooled, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer func() { _ = conn.Close(context.WithoutCancel(ctx)) }()
	for {
		var locked bool
		err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			if err := tx.QueryRow(ctx, tryBuildLock, unprepared, m.schema.String()).Scan(&locked); err != nil || !locked {
				return err
			}
			// This must come last. It has no arguments, so pgx sends it as a simple query,
			// which also ends the snapshot that the previous query's portal still holds.
			if _, err := tx.Exec(ctx, liftTimeouts); err != nil {
				return err
			}
			return steps()
		})
		if err != nil || locked {
			return err
		}
		if err := outage.Sleep(ctx, buildLockRetry); err != nil {
			return err
		}
	}
}
