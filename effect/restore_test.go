package effect_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

func TestARequestThatARestoreLostAndThatIsSentAgainIsPaidOnce(t *testing.T) {
	f := newFixture(t, lookupOnly)
	f.run()
	f.pay("lost")
	f.await("lost", effectstore.Succeeded)
	f.exec(`truncate oncepost.effect, oncepost.effect_attempt, oncepost.outbox;
		insert into oncepost.effect_restore (detected_at, lost_from) values (now(), now())`)

	f.pay("lost")
	f.pay("new")
	f.requirePaidOnce("lost")
	f.requirePaidOnce("new")
}

func TestARunnerNoticesRowsThatWentBackUnderIt(t *testing.T) {
	f := newFixture(t, neither)
	f.run()
	f.pay("a")
	f.await("a", effectstore.Succeeded)
	f.exec(`truncate oncepost.effect, oncepost.effect_attempt, oncepost.effect_runner`)
	f.awaitRestorePause()
}

func TestARunnerThatNoticesARestoreAfterTheResumeGoesOn(t *testing.T) {
	f := newFixture(t, lookupOnly)
	f.run()
	f.pay("a")
	f.await("a", effectstore.Succeeded)
	const restore = `truncate oncepost.effect, oncepost.effect_attempt, oncepost.effect_runner; update oncepost.location set only_row = true`
	require.NoError(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, restore)
		return errors.Join(err, f.store.Pause(ctx, tx, operator, true), f.store.Resume(ctx, tx, operator, effectstore.Pause{LostFrom: new(time.Now())}))
	}))
	f.pay("b")
	f.requirePaidOnce("b")

	f.exec(restore)
	f.awaitRestorePause()
}

func (f *fixture) awaitRestorePause() {
	t := f.t
	testenv.Eventually(t, "effects are paused", func() bool {
		pause, err := f.store.Paused(t.Context(), f.pool)
		require.NoError(t, err)
		return pause != nil && pause.LostFrom != nil
	})
}

func TestRowsThatWereLoadedAgainWhileNothingRanPauseEffects(t *testing.T) {
	f := newFixture(t, neither)
	f.pay("a")
	f.exec(`create table dump as table oncepost.location; truncate oncepost.location`)
	f.exec(`insert into oncepost.location table dump`)
	f.run()
	f.awaitRestorePause()
	require.Empty(t, f.story("a").History)
}
