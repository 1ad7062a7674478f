package effect_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

// holdFirstCall lets the first call reach the provider, and then runs hold.
func (f *fixture) holdFirstCall(hold func()) {
	call, first := f.kind.Provider.Call, new(atomic.Bool)
	f.kind.Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		answer, err := call(context.WithoutCancel(ctx), e)
		if !first.Swap(true) {
			hold()
		}
		return answer, err
	}
}

func TestCallThatNeverReturnsLosesItsSlotAndIsRepeated(t *testing.T) {
	t.Parallel()
	for name, hold := range map[string]func(){"stuck": newGate(t).wait, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, keyOnly)
			f.kind.Timeout, f.kind.Concurrency = 500*time.Millisecond, 1
			f.holdFirstCall(hold)
			f.pay("a")
			f.pay("b")
			f.run()
			f.requirePaidOnce("a")
			f.requirePaidOnce("b")
			require.Equal(t, "ambiguous", f.outcomes("a")[0])
		})
	}
}

func TestLateAnswerOfAnAbandonedCallSettlesAnUnknownEffect(t *testing.T) {
	f := newFixture(t, neither)
	f.kind.Timeout = 500 * time.Millisecond
	gate := newGate(t)
	f.holdFirstCall(gate.wait)
	f.pay("a")
	f.run()
	f.await("a", effectstore.Unknown)
	gate.open()
	f.requirePaidOnce("a")
}

func TestFollowUpThatIgnoresItsContextIsTriedAgain(t *testing.T) {
	f := newFixture(t, neither)
	f.kind.FollowUpTimeout = time.Second
	gate, first := newGate(t), new(atomic.Bool)
	f.kind.FollowUp = func(ctx context.Context, tx pgx.Tx, e effect.Effect, answer effect.Answer) error {
		err := f.followUp(ctx, tx, e, answer)
		if !first.Swap(true) {
			gate.wait()
		}
		return err
	}
	f.pay("a")
	f.run()
	f.requirePaidOnce("a")
}

func TestShutdownLeavesAStuckCallBehindAsAmbiguous(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.kind.Timeout = 10 * time.Minute
	gate := newGate(t)
	f.holdFirstCall(gate.wait)
	f.pay("a")
	stop := f.runOn(f.pool, effect.Config{ShutdownGrace: time.Millisecond})
	await(t, "the call is stuck", gate.arrived)
	stop()
	require.Equal(t, []string{"ambiguous"}, f.outcomes("a"))
}

func TestSilentConnectionsCostNoLease(t *testing.T) {
	f := newFixture(t, neither)
	f.kind.Timeout, f.kind.Concurrency = time.Minute, 1 // with no free slot, only renewals use the pool
	gate := newGate(t)
	call := f.kind.Provider.Call
	f.kind.Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		gate.wait()
		return call(ctx, e)
	}
	f.pay("a")
	proxy, pool := testenv.ProxiedPool(t, f.url)
	f.runOn(pool, effect.Config{})
	await(t, "the call is under way", gate.arrived)
	testenv.Eventually(t, "the pool is idle", func() bool { return pool.Stat().AcquiredConns() == 0 })
	firstEnd := *f.story("a").DueAt
	proxy.Silence()
	testenv.Eventually(t, "the lease is renewed or lost", func() bool {
		story := f.story("a")
		return story.State != effectstore.Running || story.DueAt.After(firstEnd)
	})
	gate.open()
	f.requirePaidOnce("a")
	require.Equal(t, []string{"succeeded"}, f.outcomes("a"))
}
