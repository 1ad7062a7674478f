package admin_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestAnEffectThatOutlivesItsReceiptIsStillToldAndErased(t *testing.T) {
	t.Parallel()
	for name, deleteReceipts := range map[string]func(*shop){
		"pruned": func(s *shop) {
			s.exec(`update oncepost.inbox_batch set received_at = received_at - interval '31 days'`)
			must(s.Prune(s.t.Context(), onCall, must(s.PlanPrune(s.t.Context(), "")), func(string) admin.Progress { return nil }))
		},
		"reset": func(s *shop) {
			must(s.Reset(s.t.Context(), onCall, must(s.PlanReset(s.t.Context(), "shop", admin.KeepEffects)), nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			s.request(order{id: "request", tenant: "acme", key: "o-1", note: "Jane Doe", steps: "emit pay"})
			s.send(slices.Concat(crowd("before"), []order{
				{id: "jane", tenant: "acme", key: "o-1", note: "Jane Doe", steps: "emit:other pay"},
				{id: "max", tenant: "acme", key: "o-2", note: "Max Mustermann", steps: "pay"},
				{id: "ann", tenant: "globex", key: "o-3", note: "Ann Onymous", steps: "pay"},
			})...)
			s.work()()
			s.runEffects()()
			s.exec(`update oncepost.effect set tenant = null where tenant = 'globex'`) // as schema version 1 stored it
			deleteReceipts(s)
			require.Zero(t, testenv.Value[int](t, s.pool, `select count(*) from oncepost.consumer_inbox`))
			require.Contains(t, s.told("o-2"), "effect succeeded")

			payloads := func() []string {
				return testenv.Column[string](t, s.pool, `select convert_from(payload, 'UTF8') from oncepost.effect where payload is not null order by 1`)
			}
			plan, _ := s.erase(admin.EraseRequest{Key: "o-1"})
			require.EqualValues(t, 2, plan.Counts.FinishedEffects)
			s.erase(admin.EraseRequest{Tenant: "default"})
			require.Equal(t, []string{"o-2 Max Mustermann", "o-3 Ann Onymous"}, payloads())
			s.erase(admin.EraseRequest{Tenant: "globex"})
			require.Equal(t, []string{"o-2 Max Mustermann"}, payloads())
		})
	}
}

func TestAResetsPlanSaysThatWhatWasErasedOrCancelledComesBack(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	s.send(order{id: "1", key: "o-1", note: "Jane Doe", steps: "later"})
	s.work()()
	s.erase(admin.EraseRequest{Key: "o-1"})

	plan := must(s.PlanReset(ctx, "shop", admin.KeepEffects))
	require.Contains(t, strings.Join(plan.Notes, " "), "erased, whose content would be STORED AGAIN")
	require.Contains(t, strings.Join(plan.Notes, " "), "it has 1 cancelled effect")
	must(s.Reset(ctx, onCall, plan, nil))
	s.work()
	require.Equal(t, "pending o-1 Jane Doe", testenv.Value[string](t, s.pool, `select state || ' ' || convert_from(payload, 'UTF8') from oncepost.effect`))
}
