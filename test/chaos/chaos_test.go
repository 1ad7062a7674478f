// Package chaos_test drives real workers and relays, on replicated servers,
// through a seeded series of overlapping faults, then demands full recovery.
// docs/crashes.md has the method.
package chaos_test

import (
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

var (
	seed     = flag.Uint64("seed", 1, "decides the messages and the faults")
	messages = flag.Int("messages", 30_000, "how many messages to send, at least")
	faults   = flag.Int("faults", 0, "how many faults to inject; each kind comes at least once")
	duration = flag.Duration("duration", 0, "the least time over which the faults are spread, and a transaction stays open")
	only     = flag.String("only", "", "inject only the faults whose names match this regular expression")
	relays   = flag.String("relay", "both", "plain, transactional, or both, for a ledger with each")
	postgres = flag.Int("postgres", 0, "PostgreSQL's major version; 0 takes any installed one")
)

const partitions = 8

func TestLedgerSurvivesChaos(t *testing.T) {
	t.Parallel()
	modes := map[string][]bool{"plain": {false}, "transactional": {true}, "both": {false, true}}[*relays]
	require.NotEmpty(t, modes, "-relay must be plain, transactional or both")
	chosen, err := regexp.Compile(*only)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("run it again with: make chaos-run SEED=%d MESSAGES=%d FAULTS=%d DURATION=%s RELAY=%s ONLY='%s'",
				*seed, *messages, *faults, *duration, *relays, *only)
		}
	})

	r := newRun(t, scenario{
		seed: *seed, messages: *messages, duration: *duration, timers: true,
		mix: history.Mix{Duplicates: 0.1, Conflicts: 0.001, Broken: 0.001, MissingAccounts: 0.001, Payouts: 0.003},
	})
	r.startServers()
	var shares []share
	for _, transactional := range modes {
		shares = append(shares, r.addReplicatedLedger(transactional).everyFault()...)
	}
	shares = slices.Concat(shares, postgresFaults(), kafkaFaults(slices.Contains(modes, true)))
	shares = slices.DeleteFunc(shares, func(s share) bool { return !chosen.MatchString(s.fault.name) })
	if *faults == 0 && *only == "" { // a loss of output takes longer to stage and mend than all the other faults together
		shares = slices.DeleteFunc(shares, func(s share) bool { return strings.Contains(s.fault.name, "output") })
	}
	require.NotEmpty(t, shares, "-only matches no fault")
	r.faults = drawFaults(*seed, shares, *faults-1) // the open transaction is one too

	for _, report := range r.play() {
		require.Empty(t, report.Violations, "%s", report)
		require.Positive(t, min(report.Refused, report.Duplicates, report.Conflicts, report.Undecodable, report.Payouts))
		require.Positive(t, min(report.TimersFired, report.TimersMoved, report.TimersCancelled, report.CancelsTooLate))
	}
	for _, l := range r.ledgers {
		require.Zero(t, l.Count("oncepost.audit where action = 'restore detected'"), "no commit was lost, so none should be reported")
		require.GreaterOrEqual(t, l.Count("oncepost.audit where action = 'truncation detected'"), l.truncations, "each truncation must be reported")
	}
}

// The messages here are all different, so only the faults can do the damage.
func TestChaosCatchesEachMissingSafeguard(t *testing.T) {
	t.Parallel()
	for _, control := range []struct {
		sabotage []failpoint.Sabotage
		fault    fault
		want     history.Kind
	}{
		{[]failpoint.Sabotage{failpoint.OffsetsFirst, failpoint.NoPositions}, crashWorker(failpoint.AfterClaim), history.Lost},
		{[]failpoint.Sabotage{failpoint.NoInbox, failpoint.NoPositions}, crashWorker(failpoint.AfterCommit), history.Doubled},
		{[]failpoint.Sabotage{failpoint.RemoveBeforeAck}, crashRelay(failpoint.RelayBeforeSend), history.Lost},
	} {
		t.Run(string(control.sabotage[0]), func(t *testing.T) {
			t.Parallel()
			r := newRun(t, scenario{seed: *seed, messages: 2000})
			l := r.addLedger(rig.NewPartitionedLedger(t, partitions), false, rig.Sabotage(control.sabotage...))
			r.faults = slices.Repeat([]fault{l.own(control.fault)}, 2)
			report := r.play()[0]
			require.Contains(t, report.Violations, control.want, "%s", report)
		})
	}
}

func TestChaosCatchesTimersThatDoBothOrNeither(t *testing.T) {
	t.Parallel()
	r := newRun(t, scenario{seed: *seed, messages: 100, timers: true})
	l := r.addLedger(rig.NewPartitionedLedger(t, partitions), false)
	r.faults = []fault{l.own(kind("break the timers", "timers", breakTimers))}
	report := r.play()[0]
	require.Contains(t, report.String(), "fired, and was also cancelled")
	require.Contains(t, report.String(), "neither fired nor was cancelled")
}

func TestChaosCatchesALossThatNobodyRepublishes(t *testing.T) {
	t.Parallel()
	r := newRun(t, scenario{seed: *seed, messages: 2000})
	l := r.addLedger(rig.NewPartitionedLedger(t, partitions), false)
	r.faults = []fault{l.own(kind("delete the output topic", "brokers", forgetToRepublish))}
	report := r.play()[0]
	require.Contains(t, report.Violations, history.Lost, "%s", report)
}
