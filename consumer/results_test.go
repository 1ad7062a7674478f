package consumer_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func TestResultsThatResembleEachOtherAreStoredInLessRoom(t *testing.T) {
	f := newFixture(t, 1)
	const result = `{"order": "%s", "status": "accepted", "currency": "EUR", "warehouse": "north", "priority": "normal"}`
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		m.SetResult(fmt.Appendf(nil, result, m.ID))
		return nil
	})
	_, records := overKeys(2000, 100)
	f.send(records...)
	f.start()
	f.settle()

	require.Equal(t, 2000, one[int](f, `select count(*) from oncepost.receipt where result = format($1::text, message_id)::bytea`, result))
	require.Less(t, one[int](f, `select sum(pg_column_size(results)) from oncepost.inbox_batch`), 2000*len(result)/2)
}
