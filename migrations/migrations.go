// Package migrations creates and upgrades oncepost's tables.
//
// Call [Apply] from a deploy step, or hand what [SQL] returns to your own
// migration tool. Workers and relays never migrate: they [Check] at start.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// A version is a directory, whose files run in name order in one transaction.
//
//go:embed sql
var files embed.FS

// Apply brings the schema to this release's version; an empty name means
// "oncepost". Any number of processes may call it at once, also through a
// transaction pooler. It leaves a newer, compatible schema as it is.
func Apply(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	name, err := pg.ParseSchema(schema)
	if err == nil {
		err = pg.WithMigrationLock(ctx, pool, name, func() error { return up(ctx, pool, name) })
	}
	if err != nil {
		return fmt.Errorf("migrations: %w", err)
	}
	return Check(ctx, pool, schema)
}

func up(ctx context.Context, pool *pgxpool.Pool, schema pg.Schema) error {
	// The installation row decides, since the user's own tool may have run the printed SQL.
	installed, _, err := installstore.Installed(ctx, pool, schema)
	if err != nil || installed >= pg.SchemaVersion {
		return err
	}
	var pending []*goose.Migration
	for version := installed + 1; version <= pg.SchemaVersion; version++ {
		statements, err := script(schema, version)
		if err != nil {
			return err
		}
		pending = append(pending, goose.NewGoMigration(int64(version), &goose.GoFunc{
			RunTx: func(ctx context.Context, tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, statements, pgx.QueryExecModeSimpleProtocol)
				return err
			},
		}, nil))
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(pool), nil,
		goose.WithGoMigrations(pending...), goose.WithDisableGlobalRegistry(true),
		goose.WithTableName(schema.String()+".oncepost_migration"))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return errors.Join(err, provider.Close())
}

// Check reports, without writing, whether this release can work with the
// schema. If it cannot, the error says what to run.
func Check(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	name, err := pg.ParseSchema(schema)
	if err != nil {
		return fmt.Errorf("migrations: %w", err)
	}
	return installstore.Check(ctx, pool, name)
}

// SQL returns the statements that take the schema from the installed version
// (0 for none) to this release's. Run them in one transaction.
func SQL(schema string, installed int) (string, error) {
	name, err := pg.ParseSchema(schema)
	if err != nil {
		return "", fmt.Errorf("migrations: %w", err)
	}
	if installed < 0 || installed > pg.SchemaVersion {
		return "", fmt.Errorf("migrations: no version %d: this release knows 0 to %d", installed, pg.SchemaVersion)
	}
	var out strings.Builder
	if installed == 0 {
		out.WriteString(name.SQL("create schema if not exists {schema};\n\n"))
	}
	for version := installed + 1; version <= pg.SchemaVersion; version++ {
		statements, err := script(name, version)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&out, "-- oncepost schema version %d\n\n%s", version, statements)
	}
	return out.String(), nil
}

func script(schema pg.Schema, version int) (string, error) {
	names, err := fs.Glob(files, fmt.Sprintf("sql/%04d/*.sql", version))
	if err != nil {
		return "", err
	}
	var parts []string
	for _, name := range names {
		text, err := files.ReadFile(name)
		if err != nil {
			return "", err
		}
		parts = append(parts, string(text))
	}
	return schema.SQL(strings.Join(parts, "\n")), nil
}
