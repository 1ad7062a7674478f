package chaos_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

const (
	sessionTimeout = 1500 * time.Millisecond
	accounts       = 1000
	workers        = 3
	// Messages sent in each tick. The trickle keeps work coming for a fault that waits for some.
	trickle, flood = 10, 400
)

type scenario struct {
	seed          uint64
	messages      int
	faults        []fault
	mix           history.Mix
	transactional bool
	sabotage      []failpoint.Sabotage
}

type run struct {
	*rig.Ledger
	scenario
	t        *testing.T
	postgres *servers.Postgres // nil on the shared servers, as is kafka
	kafka    *rig.Kafka
	proxy    *pgproxy.Proxy
	provider *kit.Provider

	workers, relays []*rig.Process

	workload *history.Workload
	producer *kgo.Client
	sent     []*history.Sent
	unsent   atomic.Pointer[error]

	background sync.WaitGroup
	progress   atomic.Pointer[progress]

	started                time.Time
	timeline               *os.File
	fired                  map[string][]time.Duration
	firedInAll, mostAtOnce int
}

// progress paces the faults. The verdict does not use it.
type progress struct {
	handled, pending int
	leaseHolder      string
}

func newRun(t *testing.T, l *rig.Ledger, s scenario) *run {
	r := &run{
		Ledger: l, scenario: s, t: t, proxy: l.Proxy(), fired: map[string][]time.Duration{},
		workload: history.NewWorkload(s.seed, accounts, s.mix),
		producer: l.Cluster.Client(t, kgo.MaxBufferedRecords(1<<20), kgo.UnknownTopicRetries(-1),
			kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond })),
		provider: kit.NewProvider(t, kit.ProviderConfig{
			Latency: 20 * time.Millisecond,
			Decline: func(p kit.Payout) bool { return strings.HasPrefix(p.Destination, history.DeclinedPrefix) },
			Fault:   dropSomeFirstReplies(),
		}),
	}
	r.progress.Store(&progress{})
	var err error
	r.timeline, err = os.Create(filepath.Join(l.LogDir(), "timeline.log"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.timeline.Close()) })
	return r
}

func dropSomeFirstReplies() func(kit.Payout) kit.Fault {
	called := map[string]bool{} // the provider calls under its lock
	return func(p kit.Payout) kit.Fault {
		first := !called[p.Destination]
		called[p.Destination] = true
		return kit.Fault{DropReply: first && crc32.ChecksumIEEE([]byte(p.Destination))%20 == 0}
	}
}

func (r *run) play() history.Report {
	r.t.Logf("seed %d: at least %d messages through %d faults", r.seed, r.messages, len(r.faults))
	r.Open(r.workload.Accounts...)
	for range workers {
		r.workers = append(r.workers, r.startWorker())
	}
	r.relays = []*rig.Process{r.startRelay(), r.startRelay()}
	r.background.Go(r.watchProgress)
	r.t.Cleanup(r.background.Wait)

	r.started = time.Now()
	r.injectFaults()
	stormEnded, handledInStorm := time.Now(), r.progress.Load().handled
	r.note("the faults are over")
	r.awaitRecovery()
	recovery := time.Since(stormEnded)

	report := history.Check(r.observe())
	var figures strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.fired)) {
		fmt.Fprintf(&figures, "\n%4d × %s (longest %.1f s)", len(r.fired[name]), name, slices.Max(r.fired[name]).Seconds())
	}
	r.t.Logf("seed %d: %d messages through %d faults (up to %d at once) in %.0f s; %.1f%% handled before the last fault ended; recovered in %.1f s\n"+
		"%s\n%d provider replies dropped%s",
		r.seed, len(r.sent), r.firedInAll, r.mostAtOnce, stormEnded.Sub(r.started).Seconds(), 100*float64(handledInStorm)/float64(len(r.sent)),
		recovery.Seconds(), report, r.provider.Counts().Dropped, &figures)
	return report
}

func (r *run) options(own []rig.Option, args ...string) []rig.Option {
	options := []rig.Option{rig.Through(r.proxy), rig.Sabotage(r.sabotage...), rig.Args(args...)}
	if r.kafka != nil {
		options = append(options, r.kafka.Proxied())
	}
	return append(options, own...)
}

func (r *run) startWorker(options ...rig.Option) *rig.Process {
	return r.Worker(r.options(options, "--session-timeout", sessionTimeout.String(), "--provider-url", r.provider.URL, "--payout-lease", "2s")...)
}

func (r *run) startRelay(options ...rig.Option) *rig.Process {
	return r.Relay(r.options(options, "--lease", "1s", fmt.Sprint("--transactional=", r.transactional))...)
}

func (r *run) requireProcessesAlive() {
	for _, p := range slices.Concat(r.workers, r.relays) {
		if !p.Running() {
			r.t.Fatalf("%s ended by itself:\n%s", p, p.Log())
		}
	}
}

// feed sends one tick's messages, and returns how many of them were due.
func (r *run) feed(due int) int {
	records := r.workload.Take(min(max(due, trickle), flood))
	for i := range records {
		sent := &records[i]
		r.sent = append(r.sent, sent)
		r.producer.Produce(r.t.Context(), r.RecordOf(*sent), func(record *kgo.Record, err error) {
			sent.Partition, sent.Offset = record.Partition, record.Offset
			if err != nil {
				r.unsent.Store(&err)
			}
		})
	}
	return min(due, len(records))
}

func (r *run) watchProgress() {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for ; r.t.Context().Err() == nil; <-ticker.C {
		ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
		var p progress
		err := r.Pool.QueryRow(ctx, `select
			(select coalesce(sum(next_offset), 0) from oncepost.consumer_position),
			coalesce((select max(seq) - min(seq) from oncepost.outbox where not held), 0),
			coalesce((select holder from oncepost.relay_lease where expires_at > now()), '')`).Scan(&p.handled, &p.pending, &p.leaseHolder)
		cancel()
		if err == nil { // else PostgreSQL is down
			r.progress.Store(&p)
		}
	}
}

func (r *run) backlog() int {
	p := r.progress.Load()
	return len(r.sent) - p.handled + p.pending
}

// awaitRecovery restarts nothing: the processes that lived through the faults must finish the work.
func (r *run) awaitRecovery() {
	ctx, cancel := context.WithTimeout(r.t.Context(), waitLimit)
	defer cancel()
	require.NoError(r.t, r.producer.Flush(ctx))
	if err := r.unsent.Load(); err != nil {
		require.NoError(r.t, *err, "the test's own producer failed")
	}
	// The test's own connections may be stale too.
	r.Pool.Reset()
	testenv.Eventually(r.t, "Kafka to answer", func() bool {
		ends, err := r.Admin().ListEndOffsets(ctx, r.CommandTopic, r.EventsTopic)
		_, groupErr := r.Admin().FetchOffsets(ctx, r.Group)
		return err == nil && ends.Error() == nil && groupErr == nil
	})
	r.AwaitConsumed()
	testenv.Eventually(r.t, "every payout to end", func() bool { return r.Count("oncepost.effect where finished_at is null") == 0 })
	r.AwaitDrained()
	r.requireProcessesAlive()
}

func (r *run) observe() history.History {
	h := r.History()
	h.Transactional = r.transactional
	h.Sent = make([]history.Sent, len(r.sent))
	for i, sent := range r.sent {
		h.Sent[i] = *sent
	}
	for _, charge := range r.provider.Charges() {
		h.Charges = append(h.Charges, history.Charge{Destination: charge.Destination, Amount: charge.Amount})
	}
	return h
}
