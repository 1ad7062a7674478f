package admin_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestEditingARepeatCannotApplyItsMessageLateOrTwice(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	noID := order{key: "o-1", note: "sent twice"}
	s.send(noID, order{id: "second", key: "o-1"}, noID)
	s.work()()
	ids := must(s.PlanRecords(ctx, admin.RecordFilter{}, true)).IDs
	first, repeat := ids[0], ids[2]
	giveID := func(record int64, id string) admin.EditRequest {
		r := must(s.Record(ctx, record))
		r.Headers[0].Value = []byte(id)
		return admin.EditRequest{ID: record, Content: admin.Content{Value: r.Value, Headers: r.Headers}}
	}

	require.ErrorContains(t, errorOf(s.PlanEdit(ctx, giveID(repeat, "late"))), "edit that one")
	must(s.EditRecord(ctx, onCall, must(s.PlanEdit(ctx, giveID(first, "first")))))
	again := giveID(repeat, "twice")
	require.ErrorIs(t, errorOf(s.PlanEdit(ctx, again)), admin.ErrStale)
	again.OnlyThisOffset = true
	require.NoError(t, errorOf(s.PlanEdit(ctx, again)), "the operator can say that it is another message")

	s.work()
	require.Equal(t, []string{"first", "second"}, testenv.Column[string](t, s.pool, `select id from handled order by n`))
}
