package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// fault breaks one thing and restores it. Its function returns only when it has seen that it fired.
type fault struct {
	name string
	// Faults in one lane run one at a time; those in different lanes overlap.
	lane   string
	inject func(*injection)
}

// share is how many of 200 faults are of one kind.
type share struct {
	count int
	fault fault
}

func everyFault(transactional bool) []share {
	shares := []share{
		{12, fault{"kill a worker", "workers", killWorker}},
		{10, fault{"freeze a worker", "frozen worker", freezeWorker}},
		{12, fault{"replace a worker", "workers", replaceWorker}},
		{3, crashWorker(failpoint.AfterReceive)},
		{3, crashWorker(failpoint.AfterClaim)},
		{3, crashWorker(failpoint.AfterBusinessWrite)},
		{3, crashWorker(failpoint.AfterOutboxWrite)},
		{3, crashWorker(failpoint.AfterCommit)},
		{3, crashWorker(failpoint.BeforeOffsetCommit)},
		{3, crashWorker(failpoint.AfterOffsetCommit)},
		{2, crashWorker(failpoint.EffectAfterClaim)},
		{2, crashWorker(failpoint.EffectAfterReply)},

		{10, fault{"kill the active relay", "relays", killRelay}},
		{4, crashRelay(failpoint.RelayBeforeSend)},
		{4, crashRelay(failpoint.RelayAfterAck)},
		{4, crashRelay(failpoint.RelayAfterRecord)},
		{4, freezeRelay(failpoint.RelayBeforeSend)},
		{4, freezeRelay(failpoint.RelayAfterAck)},

		{22, atCommit("lose the commit reply", (*pgproxy.Proxy).LoseCommitReply, "consumer_inbox")},
		{14, atCommit("lose the commit reply", (*pgproxy.Proxy).LoseCommitReply, "outbox_delivery")},
		{8, atCommit("lose the commit reply", (*pgproxy.Proxy).LoseCommitReply, `insert into "oncepost".quarantine`)},
		{12, atCommit("terminate before the commit", (*pgproxy.Proxy).TerminateBeforeCommit, "consumer_inbox")},
		{10, atCommit("cut before the commit", (*pgproxy.Proxy).CutBeforeCommit, "outbox_delivery")},
		{12, fault{"cut all connections to PostgreSQL", "postgres", cutPostgres}},
		{2, fault{"restart PostgreSQL", "postgres", func(t *injection) { t.restart(t.postgres.Stop, t.postgres.Start) }}},
		{3, fault{"crash PostgreSQL", "postgres", func(t *injection) { t.restart(t.postgres.Kill, t.postgres.Start) }}},

		{12, fault{"cut all connections to Kafka", "kafka", cutKafka}},
		{10, fault{"lose Kafka's replies", "kafka", loseKafkaReplies}},
		{2, fault{"kill Kafka", "kafka", func(t *injection) { t.restart(t.kafka.Kill, t.kafka.Start) }}},
	}
	if transactional {
		return append(shares, share{4, crashRelay(failpoint.RelayAfterKafkaCommit)})
	}
	return append(shares, share{4, fault{"replace the relays", "relays", replaceRelays}})
}

// drawFaults draws count faults in proportion to their shares, each kind at least
// once, in an order that the seed decides.
func drawFaults(seed uint64, shares []share, count int) []fault {
	var hand []fault
	dealt := make([]int, len(shares))
	for len(hand) < max(count, len(shares)) {
		neediest := 0
		for i, s := range shares {
			if dealt[i]*shares[neediest].count < dealt[neediest]*s.count {
				neediest = i
			}
		}
		dealt[neediest]++
		hand = append(hand, shares[neediest].fault)
	}
	rand.New(rand.NewPCG(seed, 1)).Shuffle(len(hand), func(i, j int) { hand[i], hand[j] = hand[j], hand[i] })
	return hand
}

// takeWorker lends a worker to a fault, which must see to its return or its successor.
func (t *injection) takeWorker() *rig.Process {
	i := t.random.IntN(len(t.workers))
	worker := t.workers[i]
	t.workers = slices.Delete(t.workers, i, i+1)
	t.untilStarted(worker)
	require.True(t.t, worker.Running(), "%s ended by itself", worker)
	return worker
}

func killWorker(t *injection) {
	t.takeWorker().Kill()
	t.workers = append(t.workers, t.startWorker())
	t.hold(sessionTimeout)
}

func replaceWorker(t *injection) {
	t.terminate(t.takeWorker())
	t.workers = append(t.workers, t.startWorker())
}

// freezeWorker outlasts the worker's session two times in three.
func freezeWorker(t *injection) {
	worker := t.takeWorker()
	worker.Freeze()
	t.hold(time.Duration((0.5 + 1.5*t.random.Float64()) * float64(sessionTimeout)))
	worker.Thaw()
	t.workers = append(t.workers, worker)
}

// crashWorker adds a member to the group, which dies at the point once it has work.
func crashWorker(point failpoint.Point) fault {
	// Three lanes: inside the transaction, around the commits, and effects.
	family, _, _ := strings.Cut(string(point), "-")
	if strings.HasSuffix(string(point), "-commit") {
		family = "commit"
	}
	return fault{"kill a worker at " + string(point), "doomed worker " + family, func(t *injection) {
		t.untilFailpoint(t.startWorker(rig.CrashAt(point, 1+t.random.IntN(3))))
	}}
}

func killRelay(t *injection) {
	active := -1
	t.until("an active relay", func() bool {
		holder := t.progress.Load().leaseHolder
		active = slices.IndexFunc(t.relays, func(p *rig.Process) bool { return strings.HasSuffix(holder, fmt.Sprint("/", p.PID())) })
		return active >= 0
	})
	t.relays[active].Kill()
	t.relays[active] = t.startRelay()
}

func (t *injection) stopRelays() {
	relays := t.relays
	t.relays = nil
	t.terminate(relays...)
}

func replaceRelays(t *injection) {
	t.stopRelays()
	t.relays = []*rig.Process{t.startRelay(), t.startRelay()}
}

// crashRelay runs the doomed relay alone, so that it is sure to be the active one.
func crashRelay(point failpoint.Point) fault {
	return fault{"kill the relay at " + string(point), "relays", func(t *injection) {
		t.stopRelays()
		t.untilFailpoint(t.startRelay(rig.CrashAt(point, 1+t.random.IntN(3))))
		t.relays = []*rig.Process{t.startRelay(), t.startRelay()}
	}}
}

func freezeRelay(point failpoint.Point) fault {
	return fault{"freeze the relay at " + string(point), "relays", func(t *injection) {
		t.stopRelays()
		sleeper := t.startRelay(rig.FreezeAt(point, 1+t.random.IntN(3)))
		t.untilFailpoint(sleeper)
		standby := t.startRelay()
		t.relays = []*rig.Process{sleeper, standby}
		t.until("the standby to take over", func() bool {
			return strings.HasSuffix(t.progress.Load().leaseHolder, fmt.Sprint("/", standby.PID()))
		})
		t.hold(time.Duration(t.random.Int64N(int64(300 * time.Millisecond))))
		sleeper.Thaw()
	}}
}

func atCommit(what string, arm func(*pgproxy.Proxy, string) *pgproxy.Fault, statement string) fault {
	return fault{what + " of " + statement[strings.LastIndex(statement, ".")+1:], "commit of " + statement, func(t *injection) {
		t.until("a commit to inject", arm(t.proxy, statement).Fired)
	}}
}

func cutPostgres(t *injection) {
	t.until("a connection to cut", func() bool { return t.proxy.CutAll() > 0 })
}

func cutKafka(t *injection) {
	t.until("a connection to cut", func() bool { return t.kafka.CutAll() > 0 })
}

func loseKafkaReplies(t *injection) {
	before := t.kafka.Swallowed()
	t.kafka.SwallowReplies()
	t.hold(200 * time.Millisecond)
	t.until("a reply to lose", func() bool { return t.kafka.Swallowed() > before })
	t.kafka.RestoreReplies()
}

func (t *injection) restart(stop func() error, start func(context.Context) error) {
	done := make(chan error, 1)
	t.background.Go(func() {
		err := stop()
		if err == nil {
			err = start(t.t.Context())
		}
		done <- err
	})
	t.until("the server to come back", func() bool { return len(done) > 0 })
	require.NoError(t.t, <-done)
}

// untilStarted waits for a first log line, by which time a process handles signals.
func (t *injection) untilStarted(p *rig.Process) {
	t.until(p.String()+" to start", func() bool { return p.Log() != "" })
}

func (t *injection) terminate(processes ...*rig.Process) {
	for _, p := range processes {
		t.untilStarted(p)
		p.Signal(syscall.SIGTERM)
	}
	for _, p := range processes {
		t.until(p.String()+" to stop", func() bool { return !p.Running() })
		require.Zero(t.t, p.Wait(), "%s did not stop cleanly", p)
	}
}

func (t *injection) untilFailpoint(p *rig.Process) {
	t.until(p.String()+" to reach its point", func() bool { return !p.Running() || p.ReachedFailpoint() })
	p.AwaitFailpoint()
}
