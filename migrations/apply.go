package migrations

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// unprepared sends a query in a way that works through any pooler.
const unprepared = pgx.QueryExecModeExec

// apply reads the installed version before each upgrade, since other processes may be migrating too.
func (m migrator) apply(ctx context.Context, pool *pgxpool.Pool) error {
	if err := m.refuseReservedName(ctx, pool); err != nil {
		return err
	}
	for range m.versions { // each pass gains at least one version
		installed, _, err := installstore.Installed(ctx, pool, m.schema)
		if err != nil || installed >= len(m.versions) {
			return err
		}
		switch next := m.versions[installed]; {
		case installed == 0:
			err = m.runTransaction(ctx, pool, installed, oneTransaction(m.versions...))
		case hasConcurrentStep(next):
			err = m.withBuildLock(ctx, pool, func() error { return m.runSteps(ctx, pool, next) })
		default:
			err = m.runTransaction(ctx, pool, installed, oneTransaction(next))
		}
		if err != nil {
			return fmt.Errorf("upgrade schema %s from version %d: %w", m.schema, installed, err)
		}
	}
	return nil
}

// refuseReservedName spares users a schema that they would have to quote in their own SQL.
func (m migrator) refuseReservedName(ctx context.Context, pool *pgxpool.Pool) error {
	var reserved bool
	err := pool.QueryRow(ctx, `select quote_ident($1) <> $1`, unprepared, m.schema.String()).Scan(&reserved)
	if err == nil && reserved {
		return fmt.Errorf("schema %q is a reserved word in SQL; choose another", m.schema)
	}
	return err
}

// runSteps runs a version that has a concurrent step. The caller holds the build lock.
func (m migrator) runSteps(ctx context.Context, pool *pgxpool.Pool, v version) error {
	// The lock's previous holder may have finished this version.
	installed, _, err := installstore.Installed(ctx, pool, m.schema)
	if err != nil || installed >= v.number {
		return err
	}
	// An earlier run may have stopped between renaming an invalid index and dropping it.
	if err := m.runEach(ctx, pool, dropRenamedIndex); err != nil {
		return err
	}
	for i, s := range v.steps {
		if s.concurrent {
			err = m.runEach(ctx, pool, s.concurrentStatements()...)
		} else {
			err = m.runTransaction(ctx, pool, installed, v.transaction(i))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runEach sends the statements one at a time, outside any transaction.
func (m migrator) runEach(ctx context.Context, pool *pgxpool.Pool, statements ...string) error {
	for _, statement := range statements {
		if _, err := pool.Exec(ctx, m.schema.SQL(statement)); err != nil {
			return err
		}
	}
	return nil
}

// runTransaction takes the migration lock and runs the statements, unless another
// process has meanwhile moved the schema on from the expected version.
func (m migrator) runTransaction(ctx context.Context, pool *pgxpool.Pool, expected int, statements string) error {
	// At a higher level, the reads would not see what the lock's previous holder committed.
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, takeMigrationLock, unprepared, m.schema.String()); err != nil {
			return err
		}
		hasSchema, installed, err := m.inspect(ctx, tx)
		if err != nil || installed != expected {
			return err
		}
		// "if not exists" would demand the right to create a schema even when it exists.
		if !hasSchema {
			statements = "create schema {schema};\n" + statements
		}
		_, err = tx.Exec(ctx, m.schema.SQL(statements))
		return err
	})
}

// inspect looks in the catalog first, because reading a missing table would abort tx.
func (m migrator) inspect(ctx context.Context, tx pgx.Tx) (hasSchema bool, installed int, err error) {
	var hasTable bool
	err = tx.QueryRow(ctx, `
		select exists (select from pg_namespace where nspname = $1),
		       exists (select from pg_tables where schemaname = $1 and tablename = 'installation')`,
		unprepared, m.schema.String()).Scan(&hasSchema, &hasTable)
	if err == nil && hasTable {
		err = tx.QueryRow(ctx, m.schema.SQL(`select version from {schema}.installation`), unprepared).Scan(&installed)
	}
	return hasSchema, installed, err
}
