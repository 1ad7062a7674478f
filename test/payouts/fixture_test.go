// Package payouts_test runs the ledger's payouts in real processes, against a
// provider that counts its charges.
package payouts_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

var (
	deposit  = rig.Command{MessageID: "deposit", AccountID: "acc-1", Delta: 100}
	payout   = rig.Command{MessageID: "payout", AccountID: "acc-1", Delta: -30, PayoutTo: "bank-1"}
	declined = rig.Command{MessageID: "declined", AccountID: "acc-1", Delta: -20, PayoutTo: history.DeclinedPrefix + "1"}
)

// Providers, by what they are able to do.
var (
	keyAndLookup = kit.ProviderConfig{}
	keyOnly      = kit.ProviderConfig{NoLookup: true}
	lookupOnly   = kit.ProviderConfig{IgnoreKeys: true}
	neither      = kit.ProviderConfig{IgnoreKeys: true, NoLookup: true}
)

// fixture is a ledger with one open account, and a provider whose abilities its workers declare truly.
type fixture struct {
	*rig.Ledger
	t        *testing.T
	provider *kit.Provider
	flags    []string
}

func newFixture(t *testing.T, able kit.ProviderConfig) *fixture {
	t.Helper()
	t.Parallel()
	able.Decline = func(p kit.Payout) bool { return strings.HasPrefix(p.Destination, history.DeclinedPrefix) }
	f := &fixture{t: t, provider: kit.NewProvider(t, able), Ledger: rig.NewLedger(t)}
	f.flags = []string{"--provider-url", f.provider.URL, "--payout-lease", "3s", "--payout-min-backoff", "10ms", "--payout-max-backoff", "50ms"}
	if able.IgnoreKeys {
		f.flags = append(f.flags, "--provider-key-lifetime", "0")
	}
	if able.NoLookup {
		f.flags = append(f.flags, "--no-provider-lookup")
	}
	f.Open("acc-1")
	return f
}

// payer starts a worker that also runs payouts.
func (f *fixture) payer(options ...rig.Option) *rig.Process {
	return f.Worker(append([]rig.Option{rig.Args(f.flags...)}, options...)...)
}

func (f *fixture) oncepost(args ...string) string { return f.MustRun(rig.OncepostProgram, args...) }

func (f *fixture) await(state string, n int) {
	f.t.Helper()
	testenv.Eventually(f.t, "payouts are "+state, func() bool { return f.Count("oncepost.effect where state = '"+state+"'") == n })
}

// unknownKey finds the one unknown payout as an operator does.
func (f *fixture) unknownKey() string {
	f.t.Helper()
	f.await("unknown", 1)
	var listed struct {
		Key       string `json:"key"`
		MessageID string `json:"message_id"`
	}
	require.NoError(f.t, json.Unmarshal([]byte(f.oncepost("effect", "list", "--state", "unknown", "--json")), &listed))
	require.Equal(f.t, payout.MessageID, listed.MessageID)
	return listed.Key
}

// checkHistory waits for every payout and event, and gives the run to the checker.
func (f *fixture) checkHistory() history.Report {
	f.t.Helper()
	f.AwaitConsumed()
	testenv.Eventually(f.t, "every payout has finished", func() bool { return f.Count("oncepost.effect where finished_at is null") == 0 })
	f.Relay()
	f.AwaitDrained()
	run := f.History()
	for _, charge := range f.provider.Charges() {
		run.Charges = append(run.Charges, history.Charge{Destination: charge.Destination, Amount: charge.Amount})
	}
	return history.Check(run)
}

// requirePaidOnce is for a run of deposit and payout.
func (f *fixture) requirePaidOnce() {
	f.t.Helper()
	report := f.checkHistory()
	require.Empty(f.t, report.Violations, "%s", report)
	require.Len(f.t, f.provider.Charges(), 1)
	require.Equal(f.t, []string{"AccountCredited", "AccountDebited", "PayoutCompleted"}, f.eventTypes())
	require.Equal(f.t, rig.Account{Balance: 70, Version: 2}, f.Accounts()["acc-1"])
}

func (f *fixture) eventTypes() (types []string) {
	for _, event := range f.Events() {
		types = append(types, event.Type)
	}
	return types
}

// gate holds a call inside the provider until open is called, or the test ends.
type gate struct {
	arrived, opened chan struct{}
	open            func()
}

func newGate(t *testing.T) *gate {
	g := &gate{arrived: make(chan struct{}, 1), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) hold() {
	g.arrived <- struct{}{}
	<-g.opened
}

func (g *gate) reached() bool { return len(g.arrived) > 0 }
