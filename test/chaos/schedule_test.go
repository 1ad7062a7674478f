package chaos_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	tick      = 20 * time.Millisecond
	waitLimit = 2 * time.Minute
	// A fault may start before so many earlier ones whose lanes are busy.
	lookAhead = 16
	// No fault starts while the ledger is this many faults' worth of messages
	// behind. Otherwise most messages would be handled in the calm afterwards.
	maxBacklog = 8
)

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

func (t *injection) until(what string, cond func() bool) {
	for deadline := time.Now().Add(waitLimit); !cond(); t.yield(struct{}{}) {
		if time.Now().After(deadline) {
			t.t.Fatalf("%s: waited %s for %s", t.name, waitLimit, what)
		}
	}
}

// hold keeps the fault in place for d.
func (t *injection) hold(d time.Duration) {
	end := time.Now().Add(d)
	t.until("time to pass", func() bool { return time.Now().After(end) })
}

// injectFaults gives each fault an equal part of the messages, which are sent while it lasts.
func (r *run) injectFaults() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	quota := (r.messages + len(r.faults) - 1) / len(r.faults)
	waiting, lastStart := slices.Clone(r.faults), time.Now()
	var active []*injection
	for due := 0; len(waiting) > 0 || len(active) > 0 || due > 0; <-ticker.C {
		behind := r.backlog() > max(maxBacklog*quota, 10_000)
		if due > 0 || !behind {
			due -= r.feed(due)
		}
		r.requireProcessesAlive()
		active = slices.DeleteFunc(active, r.finishes)
		next := slices.IndexFunc(waiting[:min(lookAhead, len(waiting))], func(f fault) bool {
			return !slices.ContainsFunc(active, func(t *injection) bool { return t.lane == f.lane })
		})
		if next < 0 || due > 0 || behind {
			require.Less(r.t, time.Since(lastStart), 2*waitLimit, "the ledger has stopped catching up: %+v", r.progress.Load())
			continue
		}
		active = append(active, r.begin(waiting[next], len(waiting)))
		waiting, due, lastStart = slices.Delete(waiting, next, next+1), quota, time.Now()
		r.mostAtOnce = max(r.mostAtOnce, len(active))
	}
}

func (r *run) begin(f fault, ordinal int) *injection {
	t := &injection{run: r, fault: f, random: rand.New(rand.NewPCG(r.seed, uint64(1+ordinal))), started: time.Now()}
	// An injection runs to its end unless the test fails, and then must not be resumed.
	t.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		f.inject(t)
	})
	r.note("begin: %s", f.name)
	return t
}

func (r *run) finishes(t *injection) bool {
	if _, busy := t.resume(); busy {
		return false
	}
	r.fired[t.name] = append(r.fired[t.name], time.Since(t.started))
	r.note("end:   %s, after %.1f s", t.name, time.Since(t.started).Seconds())
	if r.firedInAll++; r.firedInAll%25 == 0 {
		r.t.Logf("%d faults and %d messages after %.0f s", r.firedInAll, len(r.sent), time.Since(r.started).Seconds())
	}
	return true
}

// note adds to the timeline, which is kept with the logs.
func (r *run) note(format string, args ...any) {
	_, err := fmt.Fprintf(r.timeline, "%s backlog=%-6d %s\n", time.Now().Format("15:04:05.000"), r.backlog(), fmt.Sprintf(format, args...))
	require.NoError(r.t, err)
}
