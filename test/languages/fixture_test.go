// Package languages_test tests the SQL functions that programs in other languages call.
// The tests that run Node and Python have the build tag languages.
package languages_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/migrations"
)

// SQLSTATEs.
const (
	conflict   = "OP001"
	keyTaken   = "OP002"
	invalid    = "22023"
	outOfOrder = "25000"
)

type fixture struct {
	t    *testing.T
	url  string
	pool *pgxpool.Pool
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureAt(t, testenv.DatabaseURL(t))
}

func fixtureAt(t *testing.T, url string) *fixture {
	f := &fixture{t: t, url: url, pool: testenv.Pool(t, url)}
	require.NoError(t, migrations.Apply(t.Context(), f.pool, ""))
	return f
}

// exec runs several statements in one transaction.
func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	testenv.Exec(f.t, f.pool, sql, args...)
}

func (f *fixture) requireFails(code, message, sql string, args ...any) {
	f.t.Helper()
	_, err := f.pool.Exec(f.t.Context(), sql, args...)
	require.ErrorContains(f.t, err, message, sql)
	require.Equal(f.t, code, pg.Code(err), sql)
}

func (f *fixture) count(from string) int {
	f.t.Helper()
	return testenv.Value[int](f.t, f.pool, `select count(*) from `+from)
}

func (f *fixture) column(query string) []string {
	f.t.Helper()
	return testenv.Column[string](f.t, f.pool, query)
}

func (f *fixture) begin(level pgx.TxIsoLevel) pgx.Tx {
	tx, err := f.pool.BeginTx(f.t.Context(), pgx.TxOptions{IsoLevel: level})
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

func (f *fixture) inbox(consumer string) *inbox.Inbox {
	box, err := inbox.New(f.pool, inbox.Config{Consumer: consumer, Logger: testenv.Logger(f.t)})
	require.NoError(f.t, err)
	return box
}

type claimed struct {
	New, Refused bool
	Result       []byte
	Erased       bool
}

func claim(ctx context.Context, db pg.Querier, arguments string, args ...any) (claimed, error) {
	rows, _ := db.Query(ctx, `select * from oncepost.claim(`+arguments+`)`, args...)
	return pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[claimed])
}

func (f *fixture) requireDuplicate(want claimed, arguments string, args ...any) {
	f.t.Helper()
	got, err := claim(f.t.Context(), f.pool, arguments, args...)
	require.NoError(f.t, err, arguments)
	require.Equal(f.t, want, got, arguments)
}
