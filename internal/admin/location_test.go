package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
)

// copy has one pending event, one unfinished effect and one that has finished.
func (f *fixture) copy() *fixture {
	f.exec(`select oncepost.enqueue('orders', 'Placed', 'o-1', '{}')`)
	f.exec(`insert into oncepost.effect (key, kind, state, declined, finished_at) values ('open', 'pay', 'pending', null, null), ('done', 'pay', 'succeeded', false, now())`)
	f.pool.Reset()
	pool := testenv.Pool(f.t, testenv.CopyDatabase(f.t, f.pool.Config().ConnString()))
	schema, err := pg.ParseSchema("")
	require.NoError(f.t, err)
	return &fixture{Admin: admin.New(pool, schema, nil), t: f.t, pool: pool}
}

func (f *fixture) attention() (kinds []string) {
	status, err := f.Status(f.t.Context(), admin.Limits{Stale: time.Hour})
	require.NoError(f.t, err)
	for _, found := range status.Attention {
		kinds = append(kinds, found.Kind)
	}
	return kinds
}

func TestACopyThatReplacesItsOriginalPausesEffectsUnlessNothingWasLost(t *testing.T) {
	t.Parallel()
	for _, nothingLost := range []bool{false, true} {
		original := newFixture(t)
		f := original.copy()
		require.Equal(t, []string{"database-copied"}, f.attention(), "before any process has run on it")
		require.NotContains(t, original.attention(), "database-copied")
		_, err := original.PlanReplaceOriginal(t.Context())
		require.ErrorContains(t, err, "not taken for a copy")

		plan, err := f.PlanReplaceOriginal(t.Context())
		require.NoError(t, err)
		require.Error(t, original.ReplaceOriginal(t.Context(), onCall, plan, nothingLost), "the plan is another database's")
		require.NoError(t, f.ReplaceOriginal(t.Context(), onCall, plan, nothingLost))
		require.NotContains(t, f.attention(), "database-copied")
		pause, err := f.EffectsPaused(t.Context())
		require.NoError(t, err)
		require.Equal(t, nothingLost, pause == nil)
		require.Equal(t, 1, testenv.Value[int](t, f.pool, `select count(*) from oncepost.outbox`))
		require.ErrorContains(t, f.ReplaceOriginal(t.Context(), onCall, plan, nothingLost), "has changed since the plan")
	}
}

func TestADetachedCopyHasANewIDAndNoneOfTheOriginalsWork(t *testing.T) {
	t.Parallel()
	original := newFixture(t)
	f := original.copy()
	f.exec(`select oncepost.schedule('n', now() + '1 hour', 't', 'T', 'k', 'v')`)
	plan, err := f.PlanDetach(t.Context())
	require.NoError(t, err)
	require.Equal(t, []int64{1, 1, 1}, []int64{plan.Events, plan.Timers, plan.Effects})
	detached, err := f.Detach(t.Context(), onCall, plan)
	require.NoError(t, err)

	require.NotEqual(t, plan.ID, detached.ID)
	require.Equal(t, &plan.ID, detached.OriginalID)
	require.Empty(t, f.attention())
	require.Zero(t, testenv.Value[int](t, f.pool, `select (select count(*) from oncepost.outbox) + count(*) from oncepost.timer`))
	require.Equal(t, []string{"done"}, testenv.Column[string](t, f.pool, `select key from oncepost.effect`))
	require.Contains(t, f.audit()[0].Subject, "without 1 event, 1 timer and 1 effect")

	original.exec(`insert into oncepost.heartbeat (sender, kafka_group, beat, server) values ('the relay', 'its', 1, oncepost.server_key())`)
	_, err = original.PlanDetach(t.Context())
	require.ErrorContains(t, err, "by the relay")
}
