package sqltx_test

import (
	"context"
	"database/sql"
	"runtime"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/sqltx"
	"github.com/oncepost/oncepost/internal/txn"
)

func begin(t testing.TB) pgx.Tx {
	tx, err := testenv.Pool(t, testenv.DatabaseURL(t)).Begin(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// It counts the goroutines of the process, so it runs alone.
func TestCallsLeaveOnlyTheOneGoroutineOfTheSharedDB(t *testing.T) {
	tx := begin(t)
	for _, end := range []func(*sql.Tx) error{
		func(*sql.Tx) error { return nil }, (*sql.Tx).Commit, (*sql.Tx).Rollback, func(*sql.Tx) error { panic("out of range") },
	} {
		var kept *sql.Tx
		_ = txn.Protect(func() error {
			return sqltx.Run(t.Context(), tx, func(tx *sql.Tx) error {
				kept = tx
				_, err := tx.Query(`select generate_series(1, 1000)`)
				require.NoError(t, err)
				return end(tx)
			})
		})
		found, _ := sqltx.WithPgx(kept, nil)
		require.False(t, found, "the call is still remembered")
	}
	testenv.Eventually(t, "one goroutine is left", func() bool {
		dump := make([]byte, 1<<20)
		return strings.Count(string(dump[:runtime.Stack(dump, true)]), "created by database/sql.") == 1
	})
}

// BenchmarkRun is what a message pays for its *sql.Tx.
func BenchmarkRun(b *testing.B) {
	tx := begin(b)
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, sqltx.Run(b.Context(), tx, func(*sql.Tx) error { return nil }))
	}
}
