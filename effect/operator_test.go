package effect_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/identity"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
	"github.com/oncepost/oncepost/test/kit"
)

func (f *fixture) pause(restored bool) {
	require.NoError(f.t, f.transact(func(ctx context.Context, tx pgx.Tx) error { return f.store.Pause(ctx, tx, operator, restored) }))
}

func (f *fixture) resume() {
	pause, err := f.store.Paused(f.t.Context(), f.pool)
	require.NoError(f.t, err)
	require.NoError(f.t, f.transact(func(ctx context.Context, tx pgx.Tx) error { return f.store.Resume(ctx, tx, operator, *pause) }))
}

func TestTwoResolutionsRunOneFollowUp(t *testing.T) {
	f := newFixture(t, neither)
	f.provider.Script(kit.Fault{DropReply: true})
	f.pay("a")
	f.run()
	f.run()
	f.await("a", effectstore.Unknown)

	results := make(chan error, 2)
	for range 2 {
		go func() { results <- f.resolve("a", effectstore.Answer{Body: []byte("ch_1")}) }()
	}
	first, second := <-results, <-results
	require.NotEqual(t, first == nil, second == nil, "exactly one must succeed: %v, %v", first, second)
	f.requirePaidOnce("a")
	require.Equal(t, []string{"unknown", "resolved", "succeeded"}, f.outcomes("a"))
	require.Equal(t, []string{"effect resolve"}, f.strings(`select action from oncepost.audit`))
}

func TestRunningEffectCannotBeResolved(t *testing.T) {
	f := newFixture(t, neither)
	slow := newGate(t)
	f.provider.Script(kit.Fault{Before: slow.wait})
	f.pay("a")
	f.run()
	await(t, "the call arrives", slow.arrived)

	require.ErrorContains(t, f.resolve("a", effectstore.Answer{Declined: true}), "a runner is working")
	slow.open()
	f.requirePaidOnce("a")
}

func TestOrdinaryPauseHoldsEffectsAndCastsNoDoubt(t *testing.T) {
	f := newFixture(t, neither)
	proxy, pool := testenv.ProxiedPool(t, f.url)
	f.pause(false)
	f.pay("a")
	f.runOn(pool, effect.Config{})
	await(t, "a claim is made", proxy.LoseCommitReply("skip locked) locked").Done())
	require.Empty(t, f.story("a").History)

	f.resume()
	f.requirePaidOnce("a")
}

func TestRestoreMakesEarlierWorkAmbiguous(t *testing.T) {
	f := newFixture(t, neither)
	handle := func(id string, sent time.Time) string {
		key, err := f.handle(t.Context(), txn.Operation{Identity: identity.Identity{MessageID: id}, Sent: sent}, payout("", id))
		require.NoError(t, err)
		return key
	}
	before := time.Now().Add(-time.Minute)
	f.pay("open")
	f.pause(true)
	f.pause(false)
	f.pay("made-again-while-paused")
	f.resume()
	madeAgainLater, fresh := handle("old", before), handle("new", time.Now().Add(time.Minute))
	f.run()

	for _, key := range []string{"open", "made-again-while-paused", madeAgainLater} {
		f.await(key, effectstore.Unknown)
	}
	f.await(fresh, effectstore.Succeeded)
	require.Equal(t, 1, f.provider.Counts().Calls)

	require.NoError(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		return f.store.Retry(ctx, tx, operator, "open", effectstore.Unknown)
	}))
	f.requirePaidOnce("open")
}

func TestKeyLifetimeCountsFromTheRestoredCopy(t *testing.T) {
	for age, want := range map[time.Duration]effectstore.State{time.Minute: effectstore.Succeeded, 2 * time.Hour: effectstore.Unknown} {
		t.Run(age.String(), func(t *testing.T) {
			f := newFixture(t, keyOnly)
			f.exec(`update oncepost.installation set effects_alive_at = now() - $1::interval`, age)
			f.pause(true)
			f.pay("a")
			f.run()
			f.resume()

			f.await("a", want)
			require.Equal(t, want == effectstore.Succeeded, f.provider.Counts().Calls == 1)
		})
	}
}

func TestNothingIsClaimedOnAnUncheckedServer(t *testing.T) {
	f := newFixture(t, neither)
	proxy, pool := testenv.ProxiedPool(t, f.url)
	var failing atomic.Bool
	var failures atomic.Int64
	check := func(context.Context) error {
		if !failing.Load() {
			return nil
		}
		failures.Add(1)
		return errors.New("the brokers are away")
	}
	holds := func(key string, change func()) {
		f.pause(false)
		f.pay(key)
		failing.Store(true)
		failures.Store(0)
		change()
		testenv.Eventually(t, "the check fails", func() bool { return failures.Load() > 0 })
		f.resume()
		seen := failures.Load()
		testenv.Eventually(t, "the check fails again", func() bool { return failures.Load() > seen+1 })
		require.Empty(t, f.story(key).History)
		failing.Store(false)
		f.requirePaidOnce(key)
	}

	holds("at-start", func() { f.runOn(pool, effect.Config{Check: check}) })
	holds("after-an-outage", func() { proxy.LoseCommitReply("skip locked) locked") })
	// This changes the server's key under connections that never break.
	holds("under-another-key", func() { f.exec(`select oncepost.store_location()`) })
}

func TestClaimOnAnotherServerTakesNothing(t *testing.T) {
	f := newFixture(t, neither)
	f.pay("a")
	request := effectstore.ClaimRequest{Server: "another", Kinds: []string{"payout"}, Limits: []int{1}, Lease: time.Minute}
	claims, err := f.store.Claim(t.Context(), f.pool, request)
	require.NoError(t, err)
	require.Empty(t, claims.Effects)

	request.Server = claims.Server
	claims, err = f.store.Claim(t.Context(), f.pool, request)
	require.NoError(t, err)
	require.Len(t, claims.Effects, 1)
}
