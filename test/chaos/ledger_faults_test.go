package chaos_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const relaysLane = "relays"

// everyFault lists the faults of one ledger's processes and their connections to PostgreSQL.
func (l *ledger) everyFault() []share {
	shares := []share{
		{5, kind("kill a worker", "workers", killWorker)},
		{4, kind("freeze a worker", "frozen worker", freezeWorker)},
		{4, kind("replace a worker", "workers", replaceWorker)},
		{2, crashWorker(failpoint.AfterReceive)},
		{2, crashWorker(failpoint.AfterClaim)},
		{2, crashWorker(failpoint.AfterBusinessWrite)},
		{2, crashWorker(failpoint.AfterOutboxWrite)},
		{2, crashWorker(failpoint.AfterCommit)},
		{2, crashWorker(failpoint.BeforeOffsetCommit)},
		{2, crashWorker(failpoint.AfterOffsetCommit)},
		{1, crashWorker(failpoint.EffectAfterClaim)},
		{1, crashWorker(failpoint.EffectAfterReply)},

		{4, kind("kill the active relay", relaysLane, killRelay)},
		{2, crashRelay(failpoint.RelayBeforeSend)},
		{2, crashRelay(failpoint.RelayAfterAck)},
		{2, crashRelay(failpoint.RelayAfterRecord)},
		{2, freezeRelay(failpoint.RelayBeforeSend)},
		{2, freezeRelay(failpoint.RelayAfterAck)},

		{8, atCommit("lose the commit reply", (*pgproxy.Proxy).LoseCommitReply, "consumer_inbox")},
		{5, atCommit("lose the commit reply", (*pgproxy.Proxy).LoseCommitReply, "outbox_delivery")},
		{3, atCommit("lose the commit reply", (*pgproxy.Proxy).LoseCommitReply, `insert into "oncepost".quarantine`)},
		{2, atCommit("lose the commit reply", (*pgproxy.Proxy).LoseCommitReply, "fire_timers")},
		{5, atCommit("terminate before the commit", (*pgproxy.Proxy).TerminateBeforeCommit, "consumer_inbox")},
		{4, atCommit("cut before the commit", (*pgproxy.Proxy).CutBeforeCommit, "outbox_delivery")},
		{3, kind("cut all connections to PostgreSQL", "connections", cutPostgres)},
		{1, kind("lose a session within a round trip", "connections", loseSession)},
	}
	if l.transactional {
		shares = append(shares, share{2, crashRelay(failpoint.RelayAfterKafkaCommit)})
	} else {
		shares = append(shares, share{2, kind("replace the relays", relaysLane, replaceRelays)})
	}
	for i := range shares {
		shares[i].fault = l.own(shares[i].fault)
	}
	return shares
}

// own aims a fault at the ledger.
func (l *ledger) own(f fault) fault {
	f.target = l
	return f
}

// takeWorker lends a worker to a fault, which must see to its return or its successor.
func (t *injection) takeWorker() *rig.Process {
	i := t.random.IntN(len(t.target.workers))
	worker := t.target.workers[i]
	t.target.workers = slices.Delete(t.target.workers, i, i+1)
	t.untilStarted(worker)
	require.True(t.t, worker.Running(), "%s ended by itself", worker)
	return worker
}

func killWorker(t *injection) {
	t.takeWorker().Kill()
	t.target.workers = append(t.target.workers, t.target.startWorker())
	t.hold(sessionTimeout)
}

func replaceWorker(t *injection) {
	t.terminate(t.takeWorker())
	t.target.workers = append(t.target.workers, t.target.startWorker())
}

// freezeWorker outlasts the worker's session two times in three.
func freezeWorker(t *injection) {
	worker := t.takeWorker()
	worker.Freeze()
	t.hold(time.Duration((0.5 + 1.5*t.random.Float64()) * float64(sessionTimeout)))
	worker.Thaw()
	t.target.workers = append(t.target.workers, worker)
}

// crashWorker adds a member to the group, which dies at the point once it has work.
func crashWorker(point failpoint.Point) fault {
	// Three lanes: inside the transaction, around the commits, and effects.
	family, _, _ := strings.Cut(string(point), "-")
	if strings.HasSuffix(string(point), "-commit") {
		family = "commit"
	}
	return kind("kill a worker at "+string(point), "doomed worker "+family, func(t *injection) {
		t.untilFailpoint(t.target.startWorker(rig.CrashAt(point, 1+t.random.IntN(3))))
	})
}

func killRelay(t *injection) {
	active := -1
	t.until("an active relay", func() bool {
		holder := t.target.progress.Load().leaseHolder
		active = slices.IndexFunc(t.target.relays, func(p *rig.Process) bool { return strings.HasSuffix(holder, fmt.Sprint("/", p.PID())) })
		return active >= 0
	})
	t.target.relays[active].Kill()
	t.target.relays[active] = t.target.startRelay()
}

func (t *injection) stopRelays() {
	relays := t.target.relays
	t.target.relays = nil
	t.terminate(relays...)
}

func replaceRelays(t *injection) {
	t.stopRelays()
	t.target.relays = []*rig.Process{t.target.startRelay(), t.target.startRelay()}
}

// crashRelay runs the doomed relay alone, so that it is sure to be the active one.
func crashRelay(point failpoint.Point) fault {
	return kind("kill the relay at "+string(point), relaysLane, func(t *injection) {
		t.stopRelays()
		t.untilFailpoint(t.target.startRelay(rig.CrashAt(point, 1+t.random.IntN(3))))
		t.target.relays = []*rig.Process{t.target.startRelay(), t.target.startRelay()}
	})
}

func freezeRelay(point failpoint.Point) fault {
	return kind("freeze the relay at "+string(point), relaysLane, func(t *injection) {
		t.stopRelays()
		sleeper := t.target.startRelay(rig.FreezeAt(point, 1+t.random.IntN(3)))
		t.untilFailpoint(sleeper)
		standby := t.target.startRelay()
		t.target.relays = []*rig.Process{sleeper, standby}
		t.until("the standby to take over", func() bool {
			return strings.HasSuffix(t.target.progress.Load().leaseHolder, fmt.Sprint("/", standby.PID()))
		})
		t.hold(time.Duration(t.random.Int64N(int64(300 * time.Millisecond))))
		sleeper.Thaw()
	})
}

func atCommit(what string, arm func(*pgproxy.Proxy, string) *pgproxy.Fault, statement string) fault {
	return kind(what+" of "+statement[strings.LastIndex(statement, ".")+1:], "commit of "+statement, func(t *injection) {
		t.until("a commit to inject", arm(t.target.proxy, statement).Fired)
	})
}

// loseSession leaves a server process that holds a partition's lock and waits for the rest of a request.
func loseSession(t *injection) {
	t.until("a session to lose", t.target.proxy.SilenceAfter(`into "oncepost".consumer_inbox`).Fired)
}

func cutPostgres(t *injection) {
	t.until("a connection to cut", func() bool { return t.target.proxy.CutAll() > 0 })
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
