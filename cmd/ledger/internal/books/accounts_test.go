package books_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestMissingOrOldTablesAreNamed(t *testing.T) {
	t.Parallel()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.ErrorContains(t, books.CheckTables(t.Context(), pool), "ledger migrate")
	require.NoError(t, books.Migrate(t.Context(), pool))
	require.NoError(t, books.CheckTables(t.Context(), pool))
	testenv.Exec(t, pool, `alter table ledger.intent drop column expires_at`)
	require.ErrorContains(t, books.CheckTables(t.Context(), pool), "ledger migrate")
}
