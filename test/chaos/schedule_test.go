package chaos_test

import (
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	tick      = 50 * time.Millisecond
	waitLimit = 8 * time.Minute
	// Messages sent to each ledger in a tick. The trickle, at every other tick,
	// keeps work coming for a fault that waits for some.
	trickle, flood = 20, 1000
	// The trickle stops at this lag. It is several batches, so that one slow partition does not starve the rest.
	maxUnread = 5000
	// No fault starts while the ledgers are this many faults' worth of messages
	// behind. Otherwise most messages would be handled in the calm afterwards.
	maxBacklog = 16
)

// fault breaks one thing and restores it. Its function returns only when it has seen that it fired.
type fault struct {
	name string
	// Faults in one lane run one at a time; those in different lanes overlap.
	lane   string
	inject func(*injection)
	// target is nil for a fault of the servers, which strikes every ledger.
	target *ledger
}

// share is how many of 200 faults are of one kind, in a run with two ledgers.
type share struct {
	count int
	fault fault
}

func kind(name, lane string, inject func(*injection)) fault {
	return fault{name: name, lane: lane, inject: inject}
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

// injection is a fault in progress. It is a coroutine: all of them run on the test's
// goroutine, and give way to each other only in until.
type injection struct {
	*run
	fault
	random  *rand.Rand
	yield   func(struct{}) bool
	resume  func() (struct{}, bool)
	started time.Time
}

func (t *injection) label() string {
	if t.target == nil {
		return t.name
	}
	return t.name + " (" + t.target.name + ")"
}

func (t *injection) until(what string, cond func() bool) {
	for deadline := time.Now().Add(waitLimit); !cond(); t.yield(struct{}{}) {
		if time.Now().After(deadline) {
			t.t.Fatalf("%s: waited %s for %s%s", t.label(), waitLimit, what, t.status())
		}
	}
}

// hold keeps the fault in place for d.
func (t *injection) hold(d time.Duration) {
	end := time.Now().Add(d)
	t.until("time to pass", func() bool { return time.Now().After(end) })
}

// await runs steps that block on another goroutine, so that the other faults
// and the messages go on meanwhile. The steps limit their own waits, and may fail the test.
func (t *injection) await(what string, steps func()) {
	done := make(chan bool, 1)
	t.background.Go(func() {
		returned := false
		defer func() { done <- returned }()
		steps()
		returned = true
	})
	for len(done) == 0 {
		t.yield(struct{}{})
	}
	require.True(t.t, <-done, "%s: failed while waiting for %s", t.label(), what)
}

// injectFaults spreads the faults over the run's duration. Each brings an equal
// part of the messages that are left, which are sent as it begins.
func (r *run) injectFaults() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	backlogLimit := max(maxBacklog*r.messages/len(r.faults), 30_000)
	waiting, lastChange := slices.Clone(r.faults), time.Now()
	var active []*injection
	for ticks, due := 0, 0; len(waiting) > 0 || len(active) > 0 || due > 0; ticks++ {
		<-ticker.C
		behind := r.sum((*ledger).backlog) > backlogLimit
		for _, l := range r.ledgers {
			l.requireProcessesAlive()
			if due > 0 {
				l.feed(min(due, flood))
			} else if ticks%2 == 0 && (l.unread() < maxUnread || l.diverting && len(l.diverted) < flood) && (!behind || len(active) > 0) {
				l.feed(trickle)
			}
		}
		due -= min(due, flood)
		if ticks%100 == 0 {
			r.note("%d faults in progress", len(active))
		}
		if active = slices.DeleteFunc(active, r.finishes); len(active) > 0 {
			lastChange = time.Now() // a fault limits its own waits
		}
		next := slices.IndexFunc(waiting, func(f fault) bool {
			return f.lane != r.closedLane && !slices.ContainsFunc(active, func(t *injection) bool { return t.lane == f.lane && t.target == f.target })
		})
		begun := len(r.faults) - len(waiting)
		early := time.Since(r.started) < r.duration*time.Duration(begun+1)/time.Duration(len(r.faults))
		if behind && time.Since(lastChange) > waitLimit {
			r.t.Fatalf("the ledgers have stopped catching up%s", r.status())
		}
		if next < 0 || due > 0 || behind || early {
			continue
		}
		active = append(active, r.begin(waiting[next], len(waiting)))
		due = 1 + max(r.messages-r.sum((*ledger).sentCount), 0)/len(waiting)/len(r.ledgers)
		waiting = slices.Delete(waiting, next, next+1)
		r.mostAtOnce = max(r.mostAtOnce, len(active))
	}
}

func (r *run) status() (status string) {
	for _, l := range r.ledgers {
		status += l.status()
	}
	return status
}

func (r *run) begin(f fault, ordinal int) *injection {
	t := &injection{run: r, fault: f, random: rand.New(rand.NewPCG(r.seed, uint64(1+ordinal))), started: time.Now()}
	// An injection runs to its end unless the test fails, and then must not be resumed.
	t.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		f.inject(t)
	})
	r.inLane[f.lane]++
	r.note("begin: %s", t.label())
	return t
}

func (r *run) finishes(t *injection) bool {
	if _, busy := t.resume(); busy {
		return false
	}
	r.inLane[t.lane]--
	r.note("end:   %s, after %.1f s", t.label(), time.Since(t.started).Seconds())
	r.count(t.name, time.Since(t.started))
	return true
}

func (r *run) count(name string, lasted time.Duration) {
	r.fired[name] = append(r.fired[name], lasted)
	if r.firedInAll++; r.firedInAll%25 == 0 {
		r.t.Logf("%d faults and %d messages after %.0f s", r.firedInAll, r.sum((*ledger).sentCount), time.Since(r.started).Seconds())
	}
}
