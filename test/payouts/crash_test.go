package payouts_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// crash is a row of the crash matrix, and what the dead worker must have left.
type crash struct {
	name    string
	kill    func(*fixture)
	state   string
	charges int
}

func at(point failpoint.Point) func(*fixture) {
	return func(f *fixture) { f.payer(rig.CrashAt(point, 1)).AwaitFailpoint() }
}

var crashes = []crash{
	{"after the intent", func(f *fixture) { f.Worker(rig.CrashAt(failpoint.AfterCommit, 1)).AwaitFailpoint() }, "pending", 0},
	{"after the claim", at(failpoint.EffectAfterClaim), "running", 0},
	{"after the request arrives", func(f *fixture) {
		charged := newGate(f.t)
		f.provider.Script(kit.Fault{After: charged.hold})
		worker := f.payer()
		worker.Await("the provider has charged", charged.reached)
		worker.Kill()
	}, "running", 1},
	{"after the reply", at(failpoint.EffectAfterReply), "running", 1},
	{"after the outcome", at(failpoint.EffectAfterOutcome), "succeeded", 1},
}

func (c crash) inject(f *fixture) {
	f.Send(deposit)
	depositor := f.Worker()
	f.AwaitConsumed()
	depositor.Terminate()
	f.Send(payout)
	c.kill(f)
	require.Equal(f.t, 1, f.Count("oncepost.effect where state = '"+c.state+"'"))
	require.Len(f.t, f.provider.Charges(), c.charges)
}

func TestKilledWorkerPaysOnce(t *testing.T) {
	t.Parallel()
	for provider, able := range map[string]kit.ProviderConfig{"key and look-up": keyAndLookup, "key only": keyOnly} {
		for _, c := range crashes {
			t.Run(provider+"/"+c.name, func(t *testing.T) {
				f := newFixture(t, able)
				c.inject(f)
				f.payer()
				f.requirePaidOnce()
			})
		}
	}
}

func TestKilledWorkerNeverCallsAWeakProviderTwice(t *testing.T) {
	t.Parallel()
	for _, c := range crashes {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, neither)
			c.inject(f)
			f.payer()
			if c.state == "running" {
				key := f.unknownKey()
				require.Equal(t, c.charges, f.provider.Counts().Calls)
				require.Contains(t, f.oncepost("effect", "show", key), "no recorded end")
				if c.charges == 0 {
					f.oncepost("effect", "retry", key, "--yes", "--reason", "the provider has no such payout")
				} else {
					f.oncepost("effect", "resolve", key, "--as", "succeeded", "--yes", "--reason", "it is on the statement")
				}
			}
			f.requirePaidOnce()
			require.Equal(t, 1, f.provider.Counts().Calls)
		})
	}
}

func TestKilledWorkerRefundsOnce(t *testing.T) {
	t.Parallel()
	for _, point := range []failpoint.Point{failpoint.EffectAfterReply, failpoint.EffectAfterOutcome} {
		t.Run(string(point), func(t *testing.T) {
			f := newFixture(t, keyOnly)
			f.Send(deposit, declined)
			at(point)(f)
			f.payer()

			report := f.checkHistory()
			require.Empty(t, report.Violations, "%s", report)
			require.Equal(t, []string{"AccountCredited", "AccountDebited", "PayoutFailed"}, f.eventTypes())
			require.Equal(t, rig.Account{Balance: 100, Version: 3}, f.Accounts()["acc-1"])
		})
	}
}

func TestFrozenWorkerIsFencedOff(t *testing.T) {
	t.Parallel()
	// Frozen after the reply it wakes to commit, and after the claim it wakes to call.
	for _, point := range []failpoint.Point{failpoint.EffectAfterReply, failpoint.EffectAfterClaim} {
		t.Run(string(point), func(t *testing.T) {
			f := newFixture(t, keyOnly)
			f.Send(deposit, payout)
			frozen := f.payer(rig.FreezeAt(point, 1))
			frozen.AwaitFailpoint()
			f.payer()
			f.await("succeeded", 1)
			calls := f.provider.Counts().Calls

			frozen.Thaw()
			frozen.Await("its attempt is fenced", func() bool { return f.Count("oncepost.effect_attempt where fenced") == 1 })
			f.requirePaidOnce()
			require.Equal(t, calls, f.provider.Counts().Calls)
		})
	}
}

func TestControlFreshKeysChargeTwice(t *testing.T) {
	f := newFixture(t, keyAndLookup)
	f.provider.Script(kit.Fault{DropReply: true})
	f.Send(deposit, payout)
	f.payer(rig.Sabotage(failpoint.FreshEffectKey))

	report := f.checkHistory()
	require.Positive(t, report.Violations[history.Doubled], "%s", report)
	require.ErrorContains(t, f.provider.CheckOnce(), "paid twice")
}
