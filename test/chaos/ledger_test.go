package chaos_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

const (
	sessionTimeout = 3 * time.Second
	accounts       = 1000
	workers        = 3
)

// ledger is the reference service with its processes, its payout provider and the messages sent to it.
type ledger struct {
	*rig.Ledger
	t             *testing.T
	name          string
	transactional bool
	options       []rig.Option // of every process
	proxy         *pgproxy.Proxy
	provider      *kit.Provider

	workers, relays []*rig.Process

	workload *history.Workload
	producer *kgo.Client
	sent     []*history.Sent
	unsent   atomic.Pointer[error]
	// While diverting, what the workload has for the unclean partition waits in diverted.
	diverting bool
	diverted  []history.Sent
	// destroyed counts the records of sent that unclean elections took from the log, and truncations the elections.
	destroyed, truncations int

	// lateTopic, if set, must get the event of the transaction that was left open.
	lateTopic string
	// timerTopic is set if the run changes timers.
	timerTopic string

	progress atomic.Pointer[progress]
}

// progress paces the faults. The verdict does not use it.
type progress struct {
	position, pending int
	uncleanPosition   int64
	leaseHolder       string
}

func (r *run) addLedger(base *rig.Ledger, transactional bool, options ...rig.Option) *ledger {
	l := &ledger{
		Ledger: base, t: r.t, name: relayKind(transactional), transactional: transactional, options: options,
		workload: history.NewWorkload(r.seed<<1|uint64(len(r.ledgers)), accounts, r.mix),
		producer: base.Cluster.Client(r.t, kgo.MaxBufferedRecords(1<<20), kgo.UnknownTopicRetries(-1),
			kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond })),
		provider: kit.NewProvider(r.t, kit.ProviderConfig{
			Latency: 20 * time.Millisecond,
			Decline: func(p kit.Payout) bool { return strings.HasPrefix(p.Destination, history.DeclinedPrefix) },
			Fault:   dropSomeFirstReplies(),
		}),
	}
	l.progress.Store(&progress{})
	r.ledgers = append(r.ledgers, l)
	return l
}

func relayKind(transactional bool) string {
	if transactional {
		return "transactional"
	}
	return "plain"
}

func dropSomeFirstReplies() func(kit.Payout) kit.Fault {
	called := map[string]bool{} // the provider calls under its lock
	return func(p kit.Payout) kit.Fault {
		first := !called[p.Destination]
		called[p.Destination] = true
		return kit.Fault{DropReply: first && crc32.ChecksumIEEE([]byte(p.Destination))%20 == 0}
	}
}

func (l *ledger) start() {
	l.Open(slices.Concat(l.workload.Accounts, []string{lateAccount, freshAccount})...)
	for range workers {
		l.workers = append(l.workers, l.startWorker())
	}
	l.relays = []*rig.Process{l.startRelay(), l.startRelay()}
}

func (l *ledger) startWorker(options ...rig.Option) *rig.Process {
	args := rig.Args("--session-timeout", sessionTimeout.String(), "--provider-url", l.provider.URL, "--payout-lease", "2s")
	return l.Worker(slices.Concat(l.options, options, []rig.Option{args})...)
}

func (l *ledger) startRelay(options ...rig.Option) *rig.Process {
	args := rig.Args("--lease", rig.Lease, fmt.Sprint("--transactional=", l.transactional))
	return l.Relay(slices.Concat(l.options, options, []rig.Option{args})...)
}

func (l *ledger) requireProcessesAlive() {
	for _, p := range slices.Concat(l.workers, l.relays) {
		if !p.Running() {
			l.t.Fatalf("%s of the %s ledger ended by itself:\n%s", p, l.name, p.Log())
		}
	}
}

// feed sends the workload's next n records.
func (l *ledger) feed(n int) {
	for _, record := range l.workload.Take(n) {
		if l.diverting && partitionOf(record.AccountID) == uncleanPartition {
			l.diverted = append(l.diverted, record)
		} else {
			l.send(l.producer, record)
		}
	}
}

// send adds records to the history. Their positions are filled in when Kafka acknowledges them.
func (l *ledger) send(producer *kgo.Client, records ...history.Sent) {
	for _, sent := range records {
		l.sent = append(l.sent, &sent)
		producer.Produce(l.t.Context(), l.RecordOf(sent), func(record *kgo.Record, err error) {
			sent.Partition, sent.Offset = record.Partition, record.Offset
			if err != nil {
				l.unsent.Store(&err)
			}
		})
	}
}

// The search for the oldest event starts where the last one ended, since the
// open transaction keeps every published event's row in the index.
const progressQuery = `
	select (select coalesce(sum(next_offset), 0) from oncepost.consumer_position),
		(select coalesce(sum(next_offset), 0) from oncepost.consumer_position where partition = $2),
		coalesce((select min(seq) from oncepost.outbox where not held and seq >= $1), next), next,
		coalesce((select holder from oncepost.relay_lease where expires_at > now()), '')
	from coalesce(pg_sequence_last_value(pg_get_serial_sequence('oncepost.outbox', 'seq')) + 1, 0) next`

func (l *ledger) watchProgress() {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for oldest := 0; l.t.Context().Err() == nil; <-ticker.C {
		ctx, cancel := context.WithTimeout(l.t.Context(), 5*time.Second)
		var p progress
		var next int
		err := l.Pool.QueryRow(ctx, progressQuery, oldest, uncleanPartition).Scan(&p.position, &p.uncleanPosition, &oldest, &next, &p.leaseHolder)
		cancel()
		if err == nil { // else PostgreSQL is down
			p.pending = max(next-oldest, 0)
			l.progress.Store(&p)
		}
	}
}

func (l *ledger) sentCount() int { return len(l.sent) }

func (l *ledger) handled() int { return l.progress.Load().position + l.destroyed }

func (l *ledger) unread() int { return l.sentCount() - l.handled() }

func (l *ledger) backlog() int { return l.unread() + l.progress.Load().pending }

// status is what an operator would see, for a failure's message.
func (l *ledger) status() string {
	result := l.Run(rig.OncepostProgram, rig.Args("status"))
	return fmt.Sprintf("\nthe status of the %s ledger:\n%s%s", l.name, result.Stdout, result.Stderr)
}

// awaitRecovery restarts nothing, and takes no operator's step: the processes
// that lived through the faults must finish the work.
func (l *ledger) awaitRecovery() {
	ctx, cancel := context.WithTimeout(l.t.Context(), waitLimit)
	defer cancel()
	require.NoError(l.t, l.producer.Flush(ctx))
	if err := l.unsent.Load(); err != nil {
		require.NoError(l.t, *err, "the test's own producer failed")
	}
	// The test's own connections may be stale too.
	l.Pool.Reset()
	testenv.Eventually(l.t, "Kafka to answer", func() bool {
		ends, err := l.Admin().ListEndOffsets(ctx, l.CommandTopic, l.EventsTopic)
		_, groupErr := l.Admin().FetchOffsets(ctx, l.Group)
		return err == nil && ends.Error() == nil && groupErr == nil
	})
	end := l.End(l.CommandTopic)
	require.EqualValues(l.t, len(l.sent)-l.destroyed, end, "the log should have every record but the destroyed ones")
	for l.Committed() < end || l.Count("oncepost.effect where finished_at is null") > 0 || l.Count("oncepost.timer") > 0 || l.Pending() > 0 {
		l.requireProcessesAlive()
		select {
		case <-ctx.Done():
			l.t.Fatalf("no recovery within %s%s", waitLimit, l.status())
		case <-time.After(250 * time.Millisecond):
		}
	}
	l.requireProcessesAlive()
	require.Zero(l.t, l.Count("oncepost.consumer_position where pause_reason is not null"), "a partition is left paused")
	if l.lateTopic != "" {
		l.Cluster.Consume(l.t, l.lateTopic, 1)
	}
}

func (l *ledger) observe() history.History {
	h := l.History()
	h.Transactional = l.transactional
	h.Sent = make([]history.Sent, len(l.sent))
	for i, sent := range l.sent {
		h.Sent[i] = *sent
	}
	for _, charge := range l.provider.Charges() {
		h.Charges = append(h.Charges, history.Charge{Destination: charge.Destination, Amount: charge.Amount})
	}
	if l.timerTopic != "" {
		l.observeTimers(&h)
	}
	return h
}
