package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// liveLedger is the reference service under a steady stream of commands and payouts.
type liveLedger struct {
	*rig.Ledger
	t             *testing.T
	transactional bool
	provider      *kit.Provider
	relay         *rig.Process
	workload      *history.Workload
	stopTraffic   func()
}

// startLedgers lets one fault serve a plain relay and a transactional one. Broker 3 leads no input.
func startLedgers(t *testing.T, c cluster, events []testenv.Replicas, configs ...string) (both []*liveLedger) {
	t.Helper()
	for _, transactional := range []bool{false, true} {
		l := &liveLedger{
			Ledger: rig.NewLedgerOn(t, testenv.DatabaseURL(t), c.Cluster, c.topic(t, []testenv.Replicas{{1, 2, 3}}), c.topic(t, events, configs...)),
			t:      t, transactional: transactional,
			provider: kit.NewProvider(t, kit.ProviderConfig{Decline: func(p kit.Payout) bool { return strings.HasPrefix(p.Destination, history.DeclinedPrefix) }}),
		}
		l.workload = l.Load(30, history.Mix{Duplicates: 0.1, Payouts: 0.02})
		l.Worker(rig.Args("--provider-url", l.provider.URL))
		l.startRelay()
		l.startTraffic()
		both = append(both, l)
	}
	return both
}

func (l *liveLedger) startRelay() {
	l.relay = l.Relay(rig.Admin(), rig.Args(fmt.Sprint("--transactional=", l.transactional)))
}

func (l *liveLedger) startTraffic() {
	l.stopTraffic = testenv.Background(l.t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			l.SendAll(l.workload.Take(20))
			<-time.After(20 * time.Millisecond)
		}
		return nil
	})
}

func (l *liveLedger) deliveredTo(partition int32) int {
	return l.Count(fmt.Sprint("oncepost.outbox_delivery, unnest(partitions) p where p = ", partition))
}

func (l *liveLedger) awaitMoreOn(partition int32, events int) {
	l.t.Helper()
	events += l.deliveredTo(partition)
	testenv.Eventually(l.t, "more deliveries", func() bool { return l.deliveredTo(partition) >= events })
}

// lost runs verify, and returns each partition's count.
func (l *liveLedger) lost() (lost []int) {
	l.t.Helper()
	got := l.Run(rig.OncepostProgram, rig.Args("outbox", "verify", "--json", "--topic", l.EventsTopic))
	for line := range strings.Lines(got.Stdout) {
		var partition struct {
			Lost int `json:"lost"`
		}
		require.NoError(l.t, json.Unmarshal([]byte(line), &partition))
		lost = append(lost, partition.Lost)
	}
	require.NotEmpty(l.t, lost, got.Stderr)
	require.Equal(l.t, min(slices.Max(lost), 1), got.ExitCode, got.Stderr)
	return lost
}

func (l *liveLedger) reports(kind string) bool {
	return strings.Contains(l.MustRun(rig.OncepostProgram, "status", "--brokers="), "["+kind+"]")
}

func (l *liveLedger) awaitReportOfLoss(partitions int) {
	l.t.Helper()
	l.relay.Await("the metric of lost events", func() bool { return int(l.relay.Metric("oncepost_outbox_lost")) == partitions })
	require.True(l.t, l.reports("events-lost"))
}

func (l *liveLedger) republishArgs() []string {
	return []string{"outbox", "republish", "--topic", l.EventsTopic, "--lost", "--yes", "--reason", "a drill"}
}

// requireExact stops the traffic, and checks balances, payouts and events.
func (l *liveLedger) requireExact() {
	l.t.Helper()
	l.stopTraffic()
	l.AwaitConsumed()
	testenv.Eventually(l.t, "every payout to end", func() bool { return l.Count("oncepost.effect where finished_at is null") == 0 })
	l.AwaitDrained()
	h := l.History()
	h.Transactional = l.transactional
	for _, charge := range l.provider.Charges() {
		h.Charges = append(h.Charges, history.Charge{Destination: charge.Destination, Amount: charge.Amount})
	}
	report := history.Check(h)
	require.Empty(l.t, report.Violations, "%s", report)
	require.Positive(l.t, report.Payouts)
	require.Zero(l.t, slices.Max(l.lost()))
	require.Zero(l.t, l.relay.Metric("oncepost_outbox_lost"))
	require.False(l.t, l.reports("events-lost") || l.reports("republish-unfinished"))
}

func TestKilledRepublishIsFinishedByTheNext(t *testing.T) {
	c := useCluster(t)
	l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), c.Cluster, c.topic(t, []testenv.Replicas{{1, 2, 3}}), c.topic(t, []testenv.Replicas{{1, 2, 3}}))
	live := &liveLedger{Ledger: l, t: t}
	// The events are large enough to take several rounds.
	publish := func(first, last int) {
		l.Exec(fmt.Sprintf(`select oncepost.enqueue('%s', 'T', 'k', rpad(n::text, 50000)) from generate_series(%d, %d) n`, l.EventsTopic, first, last))
		testenv.Eventually(t, "an empty outbox", func() bool { return l.Pending() == 0 })
	}
	live.startRelay()
	publish(1, 5)
	_, err := l.Admin().DeleteTopic(t.Context(), l.EventsTopic)
	require.NoError(t, err)
	live.awaitReportOfLoss(1)
	c.CreateTopic(t, l.EventsTopic, 1)
	publish(6, 60)
	live.relay.Kill()
	// With no relay, this one waits in the outbox.
	l.Exec(`select oncepost.enqueue('` + l.EventsTopic + `', 'T', 'k', '61')`)
	last := func() string {
		records := c.ConsumeAll(t, l.EventsTopic)
		return strings.TrimSpace(string(records[len(records)-1].Value))
	}

	frozen := l.Start(rig.OncepostProgram, rig.Args(live.republishArgs()...), rig.FreezeAt(failpoint.RepublishAfterAck, 1))
	frozen.AwaitFailpoint()
	frozen.Kill()
	require.Equal(t, []int{0}, live.lost())
	require.NotEqual(t, "60", last())

	got := l.Run(rig.OncepostProgram, rig.Args(live.republishArgs()...), rig.CrashAt(failpoint.RepublishAfterAck, 2))
	require.Contains(t, got.Stderr, "finishes a republish that was interrupted")
	testenv.Eventually(t, "status to report it", func() bool { return live.reports("republish-unfinished") })

	l.MustRun(rig.OncepostProgram, live.republishArgs()...)
	require.Equal(t, "60", last())
	require.False(t, live.reports("events-lost") || live.reports("republish-unfinished"))
	require.Equal(t, 3, l.Count("oncepost.audit where action = 'outbox republish'"))
}

// A reassignment raises the leader epoch and keeps the leader, so the relay goes on under the epoch that it knew.
func TestNewEpochOfTheSameLeaderIsNoLoss(t *testing.T) {
	c := useCluster(t)
	l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), c.Cluster, c.topic(t, []testenv.Replicas{{1, 2, 3}}), c.topic(t, []testenv.Replicas{{1, 2, 3}}))
	live, later := &liveLedger{Ledger: l, t: t}, c.topic(t, []testenv.Replicas{{1, 2, 3}})
	publish := func(topic string) {
		l.Exec(`select oncepost.enqueue('` + topic + `', 'T', 'k', 'v')`)
		testenv.Eventually(t, "an empty outbox", func() bool { return l.Pending() == 0 })
	}
	live.startRelay()
	publish(later)
	publish(l.EventsTopic)
	c.Reassign(t, l.EventsTopic, 0, testenv.Replicas{1, 2})
	publish(l.EventsTopic)

	// A real loss shows that the relay has checked since.
	_, err := l.Admin().DeleteTopic(t.Context(), later)
	require.NoError(t, err)
	testenv.Eventually(t, "the real loss", func() bool { return live.reports("events-lost") })
	epoch := c.Partition(t, l.EventsTopic, 0).LeaderEpoch
	require.Equal(t, 1, l.Count(fmt.Sprintf(`oncepost.outbox_mark where topic = '%s' and "offset" = 1 and leader_epoch < %d`, l.EventsTopic, epoch)))
	require.NotContains(t, l.MustRun(rig.OncepostProgram, "status", "--brokers="), l.EventsTopic)
}
