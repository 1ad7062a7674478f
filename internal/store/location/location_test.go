package locationstore_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
	"github.com/oncepost/oncepost/migrations"
)

func migrated(t *testing.T) *pgxpool.Pool {
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	return pool
}

func check(t *testing.T, pool *pgxpool.Pool) locationstore.Standing {
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	standing, err := locationstore.New(pool, schema).Check(t.Context())
	require.NoError(t, err)
	return standing
}

// Test suites migrate one template, and make a database from it for each test.
func TestOnlyAnUnusedTemplatesCopyIsANewInstallationByItself(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ marked, used bool }{"unused": {true, false}, "used": {true, true}, "not marked": {false, false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			template := migrated(t)
			original, name := check(t, template), template.Config().ConnConfig.Database
			if c.used {
				testenv.Exec(t, template, `select oncepost.enqueue('orders', 'Placed', 'o-1', '{}')`)
			}
			template.Reset()
			copied := testenv.Pool(t, testenv.CopyDatabase(t, template.Config().ConnString()))
			if c.marked {
				testenv.Exec(t, copied, `alter database `+name+` is_template true`)
				defer testenv.Exec(t, copied, `alter database `+name+` is_template false`)
			}

			standing := check(t, copied)
			if c.marked && !c.used {
				require.Empty(t, standing.CopyCause)
				require.NotEqual(t, original.ID, standing.ID)
			} else {
				require.Contains(t, standing.CopyCause, name)
			}
			require.Equal(t, original, check(t, template))
		})
	}
}

func TestEventsEnqueuedBeforeAMoveIsNoticedFollowThoseThatItBrought(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	enqueue := func(values ...string) {
		for _, value := range values {
			testenv.Exec(t, pool, `select oncepost.enqueue('orders', 'Changed', 'o-1', $1::text)`, value)
		}
	}
	testenv.Exec(t, pool, `alter table oncepost.outbox alter seq restart 500`)
	enqueue("1", "2")
	testenv.Exec(t, pool, `alter table oncepost.outbox alter seq restart`)
	enqueue("3", "4")

	testenv.Exec(t, pool, `select oncepost.advance_sequences()`)
	enqueue("5")
	testenv.Exec(t, pool, `select oncepost.advance_sequences()`)
	require.Equal(t, []string{"1", "2", "3", "4", "5"}, testenv.Column[string](t, pool, `select convert_from(value, 'UTF8') from oncepost.outbox order by seq`))
}

// Logical replication refuses to update or delete in a table that has none.
func TestEveryTableHasAPrimaryKey(t *testing.T) {
	t.Parallel()
	require.Empty(t, testenv.Column[string](t, migrated(t), `
		select relname::text from pg_class c
		where relnamespace = 'oncepost'::regnamespace and relkind = 'r' and not exists (select from pg_index where indrelid = c.oid and indisprimary)`))
}
