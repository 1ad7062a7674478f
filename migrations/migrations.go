// Package migrations creates and upgrades oncepost's tables.
//
// Call [Apply] from a deploy step, or hand what [SQL] returns to your own
// migration tool. Workers and relays never migrate: they [Check] at start.
package migrations

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// files has a directory for each version; see [readVersions].
//
//go:embed sql
var files embed.FS

// Apply brings the schema to this release's version; an empty name means
// "oncepost". Any number of processes may call it at once, also through a
// transaction pooler. It leaves a newer, compatible schema as it is. If it is
// interrupted, call it again.
func Apply(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	m, err := newMigrator(files, schema)
	if err == nil {
		err = m.apply(ctx, pool)
	}
	if err != nil {
		return fmt.Errorf("migrations: %w", err)
	}
	return installstore.Check(ctx, pool, m.schema)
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
//
// Unlike [Apply], that stops writes to a table while an index is built on it. For large tables, see [ConcurrentSQL].
func SQL(schema string, installed int) (string, error) {
	return printed(schema, installed, migrator.scriptInOneTransaction)
}

// ConcurrentSQL is [SQL] with indexes built while writes go on, which PostgreSQL does not allow
// in a transaction. If the upgrade builds any, the script says so in its first line and has its
// own BEGIN and COMMIT. Send it one statement at a time and stop at an error, as
// "psql --set ON_ERROR_STOP=1 --file" does. Inside a transaction it fails before it has changed anything.
func ConcurrentSQL(schema string, installed int) (string, error) {
	return printed(schema, installed, migrator.script)
}

func printed(schema string, installed int, script func(migrator, int) string) (string, error) {
	m, err := newMigrator(files, schema)
	if err != nil {
		return "", fmt.Errorf("migrations: %w", err)
	}
	if installed < 0 || installed > len(m.versions) {
		return "", fmt.Errorf("migrations: no version %d: this release knows 0 to %d", installed, len(m.versions))
	}
	return script(m, installed), nil
}

// migrator takes one schema through a list of versions.
type migrator struct {
	schema pg.Schema
	// versions[n] upgrades a schema that is at version n.
	versions []version
}

func newMigrator(files fs.FS, schema string) (migrator, error) {
	name, err := pg.ParseSchema(schema)
	if err != nil {
		return migrator{}, err
	}
	versions, err := readVersions(files)
	return migrator{schema: name, versions: versions}, err
}
