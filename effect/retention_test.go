package effect_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

const day = 24 * time.Hour

func TestRunnerWithNoRetentionKeepsTheKindsStoredOne(t *testing.T) {
	f := newFixture(t, keyOnly)
	finish := func(kind, key string, retention time.Duration) {
		e := payout(key, key)
		e.Kind, f.kind.Name = kind, kind
		f.enqueue(e)
		stop := f.runOn(f.pool, effect.Config{Retention: retention})
		f.await(key, effectstore.Succeeded)
		stop()
	}
	keptAfter := func(passed time.Duration) []string {
		f.exec(`update oncepost.effect set keep_until = keep_until - $1::interval`, passed)
		_, err := f.store.Prune(t.Context(), f.pool, nil)
		require.NoError(t, err)
		return f.strings(`select key from oncepost.effect`)
	}
	finish("payout", "stated", 365*day)
	finish("email", "brief", day)
	finish("payout", "unset", 0)
	finish("refund", "default", 0)
	finish("payout", "lowered", 2*day)

	require.ElementsMatch(t, []string{"stated", "unset", "default"}, keptAfter(29*day))
	require.ElementsMatch(t, []string{"stated", "unset"}, keptAfter(2*day))
	require.ErrorIs(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		_, err := f.queue.Enqueue(ctx, tx, payout("unset", "unset"))
		return err
	}), effect.ErrExists)
}
