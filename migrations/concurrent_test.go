package migrations

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/harness/pgbouncer"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
)

// testFiles has four versions, of which the second and third have concurrent steps.
func testFiles() fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"0001/tables.sql": `
			create table {schema}.installation as select 1 as version, 1 as compatible_with;
			create table {schema}.job (id integer, name text);
			create index job_old on {schema}.job (name, id);
			insert into {schema}.job values (1, 'a');`,
		"0002/1_id.concurrently.sql":   "-- A comment; and more.\ncreate index concurrently if not exists job_id on {schema}.job (id);\n",
		"0002/2_name.concurrently.sql": "create unique index concurrently if not exists job_name\n    on {schema}.job (name);",
		"0002/3_version.sql":           "update {schema}.installation set version = 2;",
		"0003/1_column.sql":            "alter table {schema}.job add column if not exists due date;",
		"0003/2_due.concurrently.sql":  "create index concurrently if not exists job_due on {schema}.job (due) where due is not null;",
		"0003/3_old.concurrently.sql":  "drop index concurrently if exists {schema}.job_old;",
		"0003/4_version.sql":           "update {schema}.installation set version = 3;",
		"0004/note.sql":                "update {schema}.installation set version = 4; alter table {schema}.job add column note text;",
	} {
		files["sql/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

// upgrade is a database that is to be taken through testFiles.
type upgrade struct {
	migrator
	t    *testing.T
	url  string
	pool *pgxpool.Pool
}

func newUpgrade(t *testing.T, installed int) *upgrade {
	t.Parallel()
	m, err := newMigrator(testFiles(), "")
	require.NoError(t, err)
	u := &upgrade{migrator: m, t: t, url: testenv.DatabaseURL(t)}
	u.pool = testenv.Pool(t, u.url)
	require.NoError(t, migrator{m.schema, m.versions[:installed]}.apply(t.Context(), u.pool))
	return u
}

func (u *upgrade) exec(sql string) {
	u.t.Helper()
	testenv.Exec(u.t, u.pool, sql)
}

func (u *upgrade) text(query string) string {
	u.t.Helper()
	return testenv.Value[string](u.t, u.pool, query)
}

const finished = "version 4: job_due, job_id, job_name"

// state describes the version and the indexes, in the form of finished.
func (u *upgrade) state() string {
	return u.text(`
		select format('version %s: %s', (select version from oncepost.installation),
			string_agg(relname || case when indisvalid then '' else ' (invalid)' end, ', ' order by relname))
		from pg_index join pg_class on oid = indexrelid where indrelid = 'oncepost.job'::regclass`)
}

// psql runs the printed upgrade from version 1, and returns what psql wrote.
func (u *upgrade) psql(flags ...string) (string, error) {
	dir, err := servers.PostgresBinDir(u.t.Context(), 0, nil)
	require.NoError(u.t, err)
	psql := exec.CommandContext(u.t.Context(), filepath.Join(dir, "psql"), append(flags, "--no-psqlrc", "--file", "-", u.url)...)
	psql.Stdin = strings.NewReader(u.script(1))
	output, err := psql.CombinedOutput()
	return string(output), err
}

// stallBuilds opens a transaction that has written to the table. A build waits until it ends.
func (u *upgrade) stallBuilds() pgx.Tx {
	tx, err := u.pool.Begin(u.t.Context())
	require.NoError(u.t, err)
	u.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(u.t.Context(), `insert into oncepost.job values (2, 'b')`)
	require.NoError(u.t, err)
	return tx
}

// awaitSessions waits until n of the database's other sessions meet the condition.
func (u *upgrade) awaitSessions(n, condition string) {
	testenv.Eventually(u.t, n+" sessions where "+condition, func() bool {
		return n == u.text(`select count(*)::text from pg_stat_activity
			where datname = current_database() and pid <> pg_backend_pid() and `+condition)
	})
}

const (
	stalledBuild   = `query like 'create index concurrently%' and wait_event = 'virtualxid'`
	waitingMigrate = `application_name = 'waiting' and query = 'commit'`
)

func TestManyProcessesBuildIndexesAtOnceWhileWritesGoOn(t *testing.T) {
	for name, route := range map[string]func(*upgrade) string{
		"pools of one": func(u *upgrade) string { return u.url + "&pool_max_conns=1" },
		"a pooler":     func(u *upgrade) string { return pgbouncer.Start(u.t, u.url) },
		"serializable": func(u *upgrade) string { return u.url + "&default_transaction_isolation=serializable" },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUpgrade(t, 1)
			url, writer := route(u), u.stallBuilds()
			var all errgroup.Group
			for range 5 {
				pool := testenv.Pool(t, url)
				all.Go(func() error { return u.apply(t.Context(), pool) })
			}
			u.awaitSessions("1", stalledBuild)
			u.exec(`insert into oncepost.job values (3, 'c')`)
			require.Equal(t, "version 1: job_id (invalid), job_old", u.state())
			// A program of the installed version may start meanwhile, and ask for the migration lock.
			testenv.Exec(t, u.pool, takeMigrationLock, "oncepost")

			require.NoError(t, writer.Commit(t.Context()))
			require.NoError(t, all.Wait())
			require.Equal(t, finished, u.state())
		})
	}
}

func TestTheBuildLockOutlastsAnIdleTimeout(t *testing.T) {
	u := newUpgrade(t, 1)
	writer, pool := u.stallBuilds(), testenv.Pool(t, u.url+"&idle_in_transaction_session_timeout=1000&application_name=migrate")
	var migrate errgroup.Group
	migrate.Go(func() error { return u.apply(t.Context(), pool) })
	u.awaitSessions("1", `application_name = 'migrate' and state = 'idle in transaction' and state_change < now() - interval '1.5s'`)

	require.NoError(t, writer.Commit(t.Context()))
	require.NoError(t, migrate.Wait())
	require.Equal(t, finished, u.state())
}

func TestAnInterruptedBuildIsRepairedByTheNextRun(t *testing.T) {
	u := newUpgrade(t, 1)
	writer := u.stallBuilds()
	var migrate errgroup.Group
	migrate.Go(func() error { return u.apply(t.Context(), u.pool) })
	u.awaitSessions("1", stalledBuild)
	u.exec(`select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and ` + stalledBuild)
	require.Error(t, migrate.Wait())
	require.NoError(t, writer.Commit(t.Context()))
	require.Equal(t, "version 1: job_id (invalid), job_old", u.state())

	require.NoError(t, u.apply(t.Context(), u.pool))
	require.Equal(t, finished, u.state())
}

func TestABuildThatOutlivedItsProcessIsAwaitedAndKept(t *testing.T) {
	u := newUpgrade(t, 1)
	writer, pool := u.stallBuilds(), testenv.Pool(t, u.url+"&application_name=waiting")
	var all errgroup.Group
	all.Go(func() error { return u.runEach(t.Context(), u.pool, u.versions[1].steps[0].sql) })
	u.awaitSessions("1", stalledBuild)
	index := u.text(`select 'oncepost.job_id'::regclass::oid::text`)
	all.Go(func() error { return u.apply(t.Context(), pool) })
	u.awaitSessions("1", waitingMigrate)

	require.NoError(t, writer.Commit(t.Context()))
	require.NoError(t, all.Wait())
	require.Equal(t, finished, u.state())
	require.Equal(t, index, u.text(`select 'oncepost.job_id'::regclass::oid::text`))
}

func TestAFailedBuildRecordsNoVersionAndOnlyItIsBuiltAgain(t *testing.T) {
	for name, run := range map[string]func(*upgrade) string{
		"Apply": func(u *upgrade) string {
			if err := u.apply(u.t.Context(), u.pool); err != nil {
				return err.Error()
			}
			return ""
		},
		"psql that stops at an error": func(u *upgrade) string { output, _ := u.psql("--set", "ON_ERROR_STOP=1"); return output },
		"psql that goes on":           func(u *upgrade) string { output, _ := u.psql(); return output },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUpgrade(t, 1)
			u.exec(`insert into oncepost.job values (2, 'a')`)
			require.Contains(t, run(u), `could not create unique index "job_name"`)
			require.Contains(t, u.state(), "version 1: job_id, job_name (invalid)")
			index := u.text(`select 'oncepost.job_id'::regclass::oid::text`)

			u.exec(`delete from oncepost.job where id = 2`)
			u.exec(`create index oncepost_invalid_index on oncepost.job (id)`) // as if a repair had stopped halfway
			require.NotContains(t, run(u), "ERROR")
			require.Equal(t, finished, u.state())
			require.Equal(t, index, u.text(`select 'oncepost.job_id'::regclass::oid::text`))
		})
	}
}

func TestAScriptWithAConcurrentStepChangesNothingInATransaction(t *testing.T) {
	u := newUpgrade(t, 2)
	before := u.state()
	err := pgx.BeginFunc(t.Context(), u.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(t.Context(), u.script(2))
		return err
	})
	require.ErrorContains(t, err, "cannot run inside a transaction block")
	require.Equal(t, before, u.state())
	require.Equal(t, "0", u.text(`select count(*)::text from pg_attribute where attrelid = 'oncepost.job'::regclass and attname = 'due'`))
}

func TestAScriptWithNoConcurrentStepPendingIsOneTransaction(t *testing.T) {
	for name, installed := range map[string]int{"a new schema": 0, "an ordinary upgrade": 3} {
		t.Run(name, func(t *testing.T) {
			u := newUpgrade(t, installed)
			require.NoError(t, pgx.BeginFunc(t.Context(), u.pool, func(tx pgx.Tx) error {
				_, err := tx.Exec(t.Context(), u.script(installed))
				require.NoError(t, err)
				require.EqualValues(t, 'T', tx.Conn().PgConn().TxStatus(), "the script ended the transaction")
				return nil
			}))
			require.Equal(t, finished, u.state())
		})
	}
}

func TestFilesThatCouldNotBeRunAgainAreRefused(t *testing.T) {
	for _, bad := range []struct{ name, text, cause string }{
		{"0003/2_due.concurrently.sql", "create index concurrently job_due on {schema}.job (due);", "must hold one"},
		{"0003/3_old.concurrently.sql", "drop index concurrently if exists {schema}.job_old; select 1;", "must hold one"},
		{"0003/0_early.sql", "update {schema}.installation set version = 3;", "the last transaction"},
		{"0003/5_late.concurrently.sql", "drop index concurrently if exists {schema}.job_id;", "the last transaction"},
		{"0004/note.sql", "select 1;", "the last transaction"},
	} {
		files := testFiles()
		files["sql/"+bad.name] = &fstest.MapFile{Data: []byte(bad.text)}
		_, err := readVersions(files)
		require.ErrorContains(t, err, bad.cause, bad.name)
	}
}

// The release's own files are checked too, so this catches a new step that is not safe to repeat.
func TestEveryVersionCanBeRunAgainAfterStoppingBeforeItsLastStep(t *testing.T) {
	u := newUpgrade(t, 0)
	release, err := newMigrator(files, "release")
	require.NoError(t, err)
	require.Len(t, release.versions, pg.SchemaVersion)
	for _, m := range []migrator{u.migrator, release} {
		for _, v := range m.versions {
			require.NoError(t, m.runSteps(t.Context(), u.pool, version{v.number, v.steps[:len(v.steps)-1]}))
			require.NoError(t, migrator{m.schema, m.versions[:v.number]}.apply(t.Context(), u.pool))
		}
	}
	require.Equal(t, finished, u.state())
	require.NoError(t, Check(t.Context(), u.pool, "release"))
}
