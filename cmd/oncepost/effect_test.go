package main

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/admin"
)

func TestScheduledAndCancelledEffectsAreShownAndNeedNoAttention(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	queue, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	var waiting, stopped string
	require.NoError(t, pgx.BeginFunc(t.Context(), s.pool, func(tx pgx.Tx) error {
		waiting, err = queue.Enqueue(t.Context(), tx, effect.Effect{Kind: "charge", Name: "charge\x1b-1", After: time.Hour})
		require.NoError(t, err)
		stopped, err = queue.Enqueue(t.Context(), tx, effect.Effect{Kind: "charge", Name: "charge-2"})
		require.NoError(t, err)
		_, err = queue.Cancel(t.Context(), tx, "charge-2")
		return err
	}))
	s.exec(`update oncepost.effect set recorded_at = recorded_at - interval '1 day'`)

	require.Contains(t, s.must("status", "--check"), "1 cancelled, 1 scheduled")
	list := s.must("effect", "list")
	require.Regexp(t, waiting+` +charge +scheduled +charge`, list)
	require.NotContains(t, list, "\x1b")
	require.NotContains(t, list, stopped)
	require.NotContains(t, s.must("effect", "list", "--state=pending"), waiting)
	cancelled := jsonLines[admin.Effect](t, s.must("effect", "list", "--state=cancelled", "--json"))
	require.Len(t, cancelled, 1)
	require.Equal(t, []string{stopped, "charge-2", "default"}, []string{cancelled[0].Key, cancelled[0].Name, cancelled[0].Tenant})
	require.Regexp(t, `State +cancelled`, s.must("effect", "show", stopped))
	s.refuses("never runs before its time", "effect", "retry", waiting)
	s.refuses("has finished as cancelled", "effect", "retry", stopped)

	s.exec(`update oncepost.effect set created_at = now() - interval '1 hour', due_at = now() - interval '1 hour'`)
	_, kinds := s.status()
	require.Equal(t, []string{"effects-late"}, kinds)
}
