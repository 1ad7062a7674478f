package migrations_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/migrations"
)

// shape lists the schema's columns and indexes.
func shape(t *testing.T, pool *pgxpool.Pool, schema string) []string {
	t.Helper()
	return testenv.Column[string](t, pool, `
		select concat_ws(' ', table_name, column_name, data_type, is_nullable) from information_schema.columns
		where table_schema = $1
		union all select indexname::text from pg_indexes where schemaname = $1 order by 1`, schema)
}

func installationID(t *testing.T, pool *pgxpool.Pool) []string {
	t.Helper()
	return testenv.Column[string](t, pool, `select id::text from oncepost.installation`)
}

func TestManyProcessesMigrateAtOnce(t *testing.T) {
	t.Parallel()
	url := testenv.DatabaseURL(t)
	var all errgroup.Group
	for range 8 {
		pool := testenv.Pool(t, url)
		all.Go(func() error { return migrations.Apply(t.Context(), pool, "") })
	}
	require.NoError(t, all.Wait())
	require.Len(t, installationID(t, testenv.Pool(t, url)), 1)
}

func TestAPoolOfOneIsEnoughAndARepeatChangesNothing(t *testing.T) {
	t.Parallel()
	pool := testenv.Pool(t, testenv.DatabaseURL(t)+"&pool_max_conns=1")
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	first := installationID(t, pool)
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	require.Equal(t, first, installationID(t, pool))
}

func TestPrintedSQLGivesTheSameTablesAndApplyAcceptsThem(t *testing.T) {
	t.Parallel()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	statements, err := migrations.SQL("", 0)
	require.NoError(t, err)
	_, err = pool.Exec(t.Context(), statements)
	require.NoError(t, err)
	printed := installationID(t, pool)

	require.NoError(t, migrations.Check(t.Context(), pool, ""))
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	require.Equal(t, printed, installationID(t, pool))
	require.NoError(t, migrations.Apply(t.Context(), pool, "applied"))
	require.Contains(t, shape(t, pool, "applied"), "consumer_inbox payload_hash bytea NO")
	require.Equal(t, shape(t, pool, "applied"), shape(t, pool, "oncepost"))

	rest, err := migrations.SQL("", pg.SchemaVersion)
	require.NoError(t, err)
	require.Empty(t, rest)
	_, err = migrations.SQL("", pg.SchemaVersion+1)
	require.ErrorContains(t, err, "no version")
}

func TestOddSchemaNamesWorkOrAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	longest := strings.Repeat("n", 63)
	for written, created := range map[string]string{"Billing\r\n": "billing", "public": "public", "_9": "_9", longest: longest} {
		require.NoError(t, migrations.Apply(t.Context(), pool, written), written)
		require.NotEmpty(t, shape(t, pool, created), written)
	}
	before := testenv.Column[string](t, pool, `select nspname::text from pg_namespace order by 1`)
	for written, cause := range map[string]string{
		"my-app": "letters, digits and underscores", `a"; drop schema billing; --`: "letters, digits and underscores",
		longest + "n": "1 to 63", "9lives": "not start with a digit", "user": "reserved word", "pg_mine": "pg_mine",
	} {
		require.ErrorContains(t, migrations.Apply(t.Context(), pool, written), cause)
	}
	require.Equal(t, before, testenv.Column[string](t, pool, `select nspname::text from pg_namespace order by 1`))
}

func TestCheckWritesNothingAndSaysWhatToRun(t *testing.T) {
	t.Parallel()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.ErrorContains(t, migrations.Check(t.Context(), pool, "billing"), "oncepost migrate --schema billing")
	require.Empty(t, testenv.Column[string](t, pool, `select nspname::text from pg_namespace where nspname = 'billing'`))
}

func TestANewerSchemaIsAcceptedOnlyIfMarkedCompatible(t *testing.T) {
	t.Parallel()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	_, err := pool.Exec(t.Context(), `update oncepost.installation set version = version + 1`)
	require.NoError(t, err)
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	require.Len(t, testenv.Column[string](t, pool, `select id::text from oncepost.installation where version = $1`, pg.SchemaVersion+1), 1)

	_, err = pool.Exec(t.Context(), `update oncepost.installation set compatible_with = version`)
	require.NoError(t, err)
	require.ErrorContains(t, migrations.Check(t.Context(), pool, ""), "upgrade the program")
	require.ErrorContains(t, migrations.Apply(t.Context(), pool, ""), "upgrade the program")
}

func TestAFailedMigrationLeavesNoTablesAndCanBeRunAgain(t *testing.T) {
	t.Parallel()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	_, err := pool.Exec(t.Context(), `create schema oncepost; create table oncepost.outbox (theirs integer)`)
	require.NoError(t, err)
	require.ErrorContains(t, migrations.Apply(t.Context(), pool, ""), `"outbox" already exists`)
	require.Equal(t, []string{"outbox theirs integer YES"}, shape(t, pool, "oncepost"))

	_, err = pool.Exec(t.Context(), `drop table oncepost.outbox`)
	require.NoError(t, err)
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
}
