// Package location_test restores, copies, moves and upgrades the database under
// the real commands and live traffic, and checks that oncepost knows which of
// these has happened.
package location_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores run at once. -parallel still overrides it.
	_ = flag.Set("test.parallel", "6")
	m.Run()
}

// database is the name of the ledger's database on every server.
const database = "ledger"

// drill is a ledger in service. Its provider ignores idempotency keys, so any
// second call is a second payment.
type drill struct {
	*rig.Ledger
	t        *testing.T
	provider *kit.Provider
	workload *history.Workload
	traffic  *traffic
	// processes must all stay up.
	processes []*rig.Process
	// byHand are the requests that the test itself sent, to an account of their own.
	byHand []history.Sent
	// beforeResume is nil until an operator resumes effects, and then has the IDs of the commands sent so far.
	beforeResume map[string]bool
}

const handAccount = "by-hand"

// newDrill migrates an empty database and opens its accounts. It starts nothing.
func newDrill(t *testing.T, databaseURL string) *drill {
	t.Helper()
	d := &drill{t: t, provider: newProvider(t)}
	d.Ledger = rig.NewLedgerOn(t, databaseURL, testenv.Brokers(t), testenv.Topic(t, 2), testenv.Topic(t, 2))
	d.workload = d.Load(8, history.Mix{Duplicates: 0.05, MissingAccounts: 0.02, Payouts: 0.2})
	d.Open(handAccount)
	return d
}

func newProvider(t *testing.T) *kit.Provider {
	// The latency keeps a call under way at most moments.
	return kit.NewProvider(t, kit.ProviderConfig{IgnoreKeys: true, Latency: 50 * time.Millisecond})
}

func startServer(t *testing.T, config servers.PostgresConfig) *servers.Postgres {
	t.Helper()
	config.Settings = append(config.Settings, "shared_buffers=16MB")
	if config.Version == 0 {
		config.Version = 18
	}
	server := closedAtEnd(t)(servers.StartPostgres(t.Context(), config))
	require.NoError(t, server.Exec(t.Context(), "postgres", "create database "+database))
	return server
}

func closedAtEnd(t *testing.T) func(*servers.Postgres, error) *servers.Postgres {
	return func(server *servers.Postgres, err error) *servers.Postgres {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, server.Close()) })
		return server
	}
}

// inService starts a server, a ledger on it and its traffic, and returns once payouts are being made.
func inService(t *testing.T, config servers.PostgresConfig) (*drill, *servers.Postgres) {
	t.Helper()
	server := startServer(t, config)
	d := newDrill(t, server.DatabaseURL(database))
	d.open()
	return d, server
}

// open starts the processes and the commands, and returns once payouts are being made.
func (d *drill) open() {
	d.t.Helper()
	d.start()
	d.sendCommands()
	d.awaitProgress()
}

// payouts are a worker's flags. A payout that look-ups do not find is soon unknown.
func payouts(provider *kit.Provider) rig.Option {
	return rig.Args("--provider-url", provider.URL, "--provider-key-lifetime", "0", "--payout-lease", "8s",
		"--payout-max-attempts", "3", "--payout-min-backoff", "50ms", "--payout-max-backoff", "200ms")
}

// start starts a relay, and a worker that runs payouts.
func (d *drill) start() {
	d.t.Helper()
	d.keepUp(d.Relay(), d.Worker(payouts(d.provider)))
}

func (d *drill) keepUp(processes ...*rig.Process) { d.processes = append(d.processes, processes...) }

// stop ends the processes cleanly.
func (d *drill) stop() {
	d.t.Helper()
	for _, p := range d.processes {
		p.Terminate()
	}
	d.processes = nil
}

// kill ends the processes as the loss of their machine does.
func (d *drill) kill() {
	d.t.Helper()
	for _, p := range d.processes {
		p.Kill()
	}
	d.processes = nil
}

// buildBacklog leaves events and payouts waiting in the database, and no process running.
func (d *drill) buildBacklog() {
	d.t.Helper()
	d.stop()
	d.consumeUntil("a backlog", func() bool { return d.Count(unfinished) >= 3 && d.Pending() >= 10 })
}

// consumeUntil runs a worker that makes no payouts.
func (d *drill) consumeUntil(what string, cond func() bool) {
	d.t.Helper()
	worker := d.Worker()
	worker.AwaitLog("consuming") // before that, it may not handle SIGTERM yet
	worker.Await(what, cond)
	worker.Terminate()
}

const unfinished = "oncepost.effect where finished_at is null"

// await fails at once if a process ends, or a payout is made twice.
func (d *drill) await(what string, cond func() bool) {
	d.t.Helper()
	testenv.Eventually(d.t, what, func() bool {
		d.requireSound(what)
		return cond()
	})
}

func (d *drill) requireSound(awaited string) {
	d.t.Helper()
	require.NoError(d.t, d.provider.CheckOnce(), "while waiting for %s", awaited)
	for _, p := range d.processes {
		require.True(d.t, p.Running(), "%s ended while waiting for %s", p, awaited)
	}
}

func (d *drill) awaitProgress() {
	d.t.Helper()
	d.awaitPayouts()
	d.awaitEvents()
}

// awaitPayouts waits until commands that are sent from now on have been paid out.
func (d *drill) awaitPayouts() {
	d.t.Helper()
	earlier := d.traffic.messageIDs()
	d.await("new payouts", func() bool {
		later := slices.DeleteFunc(d.provider.Charges(), func(p kit.Payout) bool { return earlier[strings.TrimPrefix(p.Destination, payeePrefix)] })
		return len(later) >= 5
	})
}

// awaitEvents waits until a good number of further events are in Kafka.
func (d *drill) awaitEvents() {
	d.t.Helper()
	end := d.End(d.EventsTopic)
	d.await("new events", func() bool { return d.End(d.EventsTopic) >= end+10 })
}

// verify ends the traffic, and requires exact balances, each payout made once,
// every event in Kafka in order, and nothing left for an operator.
func (d *drill) verify() history.Report {
	d.t.Helper()
	d.traffic.stop()
	end := d.End(d.CommandTopic)
	d.await("every command to be applied", func() bool { return d.Position() >= end })
	d.await("every payout to finish", func() bool {
		d.retryUnknown()
		return d.Count(unfinished) == 0
	})
	d.await("an empty outbox", func() bool { return d.Pending() == 0 })
	d.AwaitConsumed()

	run := d.History()
	run.Sent = slices.Concat(d.traffic.history(), d.byHand)
	for _, charge := range d.provider.Charges() {
		run.Charges = append(run.Charges, history.Charge{Destination: charge.Destination, Amount: charge.Amount})
	}
	if d.beforeResume != nil {
		// An event that is made again after a restore has a later ce_time. Its ID and values must still match.
		for i := range run.Events {
			run.Events[i].Digest = 0
		}
	}
	report := history.Check(run)
	require.Empty(d.t, report.Violations, "%s", report)
	require.Positive(d.t, report.Payouts)
	d.t.Log(report)
	require.NotContains(d.t, attention(d.t, d.Ledger), copied)
	require.NotContains(d.t, attention(d.t, d.Ledger), paused)
	return report
}
