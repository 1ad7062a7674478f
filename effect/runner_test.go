package effect_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/test/kit"
)

func TestRunnersShareEffectsAndCallEachOnce(t *testing.T) {
	f := newFixture(t, neither)
	const n = 150
	for i := range n {
		f.pay(fmt.Sprint("p", i))
	}
	f.run()
	f.run()
	f.runOn(testenv.Pool(t, f.url+"&pool_max_conns=1&default_query_exec_mode=cache_describe"), effect.Config{})

	for i := range n {
		f.requirePaidOnce(fmt.Sprint("p", i))
	}
	require.Equal(t, n, f.provider.Counts().Calls)
}

func TestSlowKindHoldsNoConnectionAndStallsNoOther(t *testing.T) {
	f := newFixture(t, neither)
	stuck := newGate(t)
	var started atomic.Int64
	slow := effect.Kind{Name: "slow", Concurrency: 3, Provider: effect.Provider{Call: func(context.Context, effect.Effect) (effect.Answer, error) {
		started.Add(1)
		stuck.wait()
		return effect.Answer{}, nil
	}}}
	for i := range 5 {
		f.enqueue(effect.Effect{Kind: "slow", Key: fmt.Sprint("slow", i)})
	}
	f.enqueue(effect.Effect{Kind: "another-runners", Key: "other"})
	f.runOn(testenv.Pool(t, f.url+"&pool_max_conns=1"), effect.Config{Kinds: []effect.Kind{slow}})
	testenv.Eventually(t, "the slow calls begin", func() bool { return started.Load() == 3 })

	f.pay("a")
	f.requirePaidOnce("a")
	require.EqualValues(t, 3, started.Load())
	stuck.open()
	f.await("slow4", effectstore.Succeeded)
	require.Empty(t, f.story("other").History)
}

func TestLeaseIsRenewedDuringALongCall(t *testing.T) {
	f := newFixture(t, neither)
	slow := newGate(t)
	f.provider.Script(kit.Fault{Before: slow.wait})
	f.pay("a")
	config := effect.Config{Lease: 3 * time.Second}
	f.runOn(f.pool, config)
	await(t, "the call arrives", slow.arrived)
	f.runOn(f.pool, config)

	testenv.Eventually(t, "the first lease would have ended", func() bool {
		story := f.story("a")
		return story.DueAt.Sub(story.History[0].StartedAt) > 2*config.Lease
	})
	slow.open()
	f.requirePaidOnce("a")
	require.Equal(t, []string{"succeeded"}, f.outcomes("a"))
}

// cutOff starts a runner whose call outlasts its lease, because the runner loses the database.
func cutOff(f *fixture) (reply *gate, reconnect func()) {
	proxy, pool := testenv.ProxiedPool(f.t, f.url)
	reply, cancelled := newGate(f.t), make(chan struct{})
	healthy := f.kind
	f.kind.Timeout = 10 * time.Minute
	f.kind.Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		answer, err := healthy.Provider.Call(ctx, e)
		proxy.Refuse(true)
		proxy.CutAll()
		<-ctx.Done()
		close(cancelled)
		reply.wait()
		return answer, err
	}
	f.runOn(pool, effect.Config{Lease: 2 * time.Second})
	f.kind = healthy
	await(f.t, "the call's context ends with the lease", cancelled)
	return reply, func() { proxy.Refuse(false) }
}

func TestDeposedRunnerIsFencedOff(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.pay("a")
	reply, reconnect := cutOff(f)
	f.run()
	f.requirePaidOnce("a")

	reconnect()
	reply.open()
	testenv.Eventually(t, "the first runner is fenced", func() bool { return f.story("a").History[0].Fenced })
	f.requirePaidOnce("a")
}

func TestLateAnswerSettlesAnUnknownEffect(t *testing.T) {
	f := newFixture(t, neither)
	f.pay("a")
	reply, reconnect := cutOff(f)
	f.run()
	f.await("a", effectstore.Unknown)

	reconnect()
	reply.open()
	f.requirePaidOnce("a")
	require.True(t, f.story("a").History[0].Fenced)
	require.Equal(t, 1, f.provider.Counts().Calls)
}

func TestAnswerOutlastsADatabaseOutage(t *testing.T) {
	f := newFixture(t, neither)
	f.pay("a")
	reply, reconnect := cutOff(f)
	reply.open()
	reconnect()

	f.requirePaidOnce("a")
	require.Equal(t, 1, f.provider.Counts().Calls)
	require.NotContains(t, f.outcomes("a"), "unknown")
}

func TestLostCommitReplyChangesNothing(t *testing.T) {
	for name, statement := range map[string]string{"follow-up": "finished_at = now()", "claim": "skip locked) locked"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, neither)
			proxy, pool := testenv.ProxiedPool(t, f.url)
			fault := proxy.LoseCommitReply(statement)
			f.pay("a")
			stop := f.runOn(pool, effect.Config{})

			f.await("a", effectstore.Succeeded)
			await(t, "the fault fires", fault.Done())
			stop()
			f.requirePaidOnce("a")
			require.Equal(t, 1, f.provider.Counts().Calls)
			require.Equal(t, map[string][]string{"follow-up": {"succeeded"}, "claim": {"not_sent", "succeeded"}}[name], f.outcomes("a"))
		})
	}
}

func TestFailingFollowUpKeepsTheAnswer(t *testing.T) {
	f := newFixture(t, neither)
	f.kind.MaxAttempts = 1
	f.kind.FollowUp = func(ctx context.Context, tx pgx.Tx, e effect.Effect, answer effect.Answer) error {
		return errors.Join(f.followUp(ctx, tx, e, answer), f.events.Flush(ctx, tx), errors.New("a bug"))
	}
	f.pay("a")
	stop := f.run()
	testenv.Eventually(t, "the follow-up fails repeatedly", func() bool { return len(f.outcomes("a")) > 3 })
	stop()
	require.Equal(t, effectstore.Answered, f.story("a").State)
	require.Empty(t, f.followUps("a"))
	require.ErrorContains(t, f.resolve("a", effectstore.Answer{Declined: true}), "cannot be changed")

	f.kind.FollowUp = f.followUp
	f.run()
	f.requirePaidOnce("a")
	require.Equal(t, 1, f.provider.Counts().Calls)
	require.Equal(t, []string{`{"status":"paid","charge":1}`}, f.strings(`select convert_from(value, 'UTF8') from oncepost.outbox`))
}

func TestShutdownLetsCallsFinish(t *testing.T) {
	f := newFixture(t, neither)
	slow := newGate(t)
	f.provider.Script(kit.Fault{Before: slow.wait})
	f.pay("a")
	runner, err := effect.New(f.pool, effect.Config{Kinds: []effect.Kind{f.kind}, ShutdownGrace: time.Minute, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-slow.arrived
		cancel()
		slow.open()
	}()

	require.NoError(t, runner.Run(ctx))
	require.Equal(t, []string{"paid"}, f.followUps("a"))
}

func TestShutdownRecordsTheCallsThatItCutsOff(t *testing.T) {
	f := newFixture(t, keyOnly)
	stuck := newGate(t)
	f.provider.Script(kit.Fault{After: stuck.wait})
	f.pay("a")
	stop := f.runOn(f.pool, effect.Config{ShutdownGrace: time.Millisecond})
	await(t, "the charge", stuck.arrived)
	stop()

	require.Equal(t, []string{"ambiguous"}, f.outcomes("a"))
	require.Contains(t, f.story("a").Detail, "shutting down")
	f.run()
	f.requirePaidOnce("a")
}

func TestHistoryIsBounded(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.pay("a")
	f.exec(`update oncepost.effect set attempts = 150`)
	f.exec(`insert into oncepost.effect_attempt (key, number, actor) select 'a', n, 'runner' from generate_series(1, 150) n`)
	f.run()

	f.requirePaidOnce("a")
	history := f.story("a").History
	require.Len(t, history, 101)
	require.Equal(t, []int{1, 52, 151}, []int{history[0].Number, history[1].Number, history[100].Number})
}

func TestOnlyFinishedEffectsArePruned(t *testing.T) {
	f := newFixture(t, neither)
	f.provider.Script(kit.Fault{DropReply: true})
	f.pay("unknown")
	stop := f.runOn(f.pool, effect.Config{Retention: time.Microsecond})
	f.await("unknown", effectstore.Unknown)
	f.pay("old")
	testenv.Eventually(t, "the follow-up", func() bool { return slices.Contains(f.followUps("old"), "paid") })
	stop()
	f.pay("recent")

	f.runOn(f.pool, effect.Config{Retention: time.Hour})
	f.requirePaidOnce("recent")
	testenv.Eventually(t, "the prune", func() bool { return len(f.strings(`select key from oncepost.effect`)) == 2 })
	require.Equal(t, []string{"recent", "unknown"}, f.strings(`select key from oncepost.effect_attempt order by key`))
}
