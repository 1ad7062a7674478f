package chaos_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

type scenario struct {
	seed     uint64
	messages int
	faults   []fault
	duration time.Duration
	mix      history.Mix
	timers   bool
}

// run is one or more ledgers that share their servers and a series of faults.
type run struct {
	scenario
	*replicated // nil on the shared servers
	t           *testing.T
	ledgers     []*ledger
	logDir      string

	background sync.WaitGroup
	// inLane counts the faults in progress. None starts in closedLane.
	inLane     map[string]int
	closedLane string

	started                time.Time
	timeline               *os.File
	fired                  map[string][]time.Duration
	firedInAll, mostAtOnce int
}

func newRun(t *testing.T, s scenario) *run {
	r := &run{scenario: s, t: t, logDir: rig.New(t).LogDir(), inLane: map[string]int{}, fired: map[string][]time.Duration{}}
	var err error
	r.timeline, err = os.Create(filepath.Join(r.logDir, "timeline.log"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.timeline.Close()) })
	return r
}

// play returns the verdict on each ledger.
func (r *run) play() []history.Report {
	r.t.Cleanup(r.background.Wait)
	var stopTimers []func()
	for _, l := range r.ledgers {
		l.start()
		r.background.Go(l.watchProgress)
		if r.timers {
			stopTimers = append(stopTimers, l.changeTimers(r.seed))
		}
	}
	commitOpenTransactions := func() {}
	if r.replicated != nil {
		commitOpenTransactions = r.leaveTransactionsOpen()
	}
	r.t.Logf("seed %d: at least %d messages; the timeline is %s", r.seed, r.messages, r.timeline.Name())

	r.started = time.Now()
	r.injectFaults()
	underFaults, handledUnderFaults := time.Since(r.started), r.sum((*ledger).handled)
	for _, stop := range stopTimers {
		stop()
	}
	commitOpenTransactions()
	r.note("the faults are over")
	for _, l := range r.ledgers {
		l.awaitRecovery()
	}
	recovery := time.Since(r.started) - underFaults

	var reports []history.Report
	var figures strings.Builder
	for _, l := range r.ledgers {
		report := history.Check(l.observe())
		reports = append(reports, report)
		fmt.Fprintf(&figures, "\n%s: %s; %d records destroyed and sent again; %d provider replies dropped", l.name, report, l.destroyed, l.provider.Counts().Dropped)
	}
	for _, name := range slices.Sorted(maps.Keys(r.fired)) {
		fmt.Fprintf(&figures, "\n%4d × %s (longest %.1f s)", len(r.fired[name]), name, slices.Max(r.fired[name]).Seconds())
	}
	sent := r.sum((*ledger).sentCount)
	r.t.Logf("seed %d: %d messages through %d faults (up to %d at once) in %.0f s; %.1f%% handled before the last fault ended; recovered in %.1f s%s",
		r.seed, sent, r.firedInAll, r.mostAtOnce, underFaults.Seconds(), 100*float64(handledUnderFaults)/float64(sent), recovery.Seconds(), &figures)
	return reports
}

func (r *run) sum(count func(*ledger) int) (sum int) {
	for _, l := range r.ledgers {
		sum += count(l)
	}
	return sum
}

// note adds to the timeline, which is kept with the logs.
func (r *run) note(format string, args ...any) {
	line := time.Now().Format("15:04:05.000")
	for _, l := range r.ledgers {
		line += fmt.Sprintf(" unread=%-6d unpublished=%-6d", l.unread(), l.progress.Load().pending)
	}
	_, err := fmt.Fprintln(r.timeline, line, fmt.Sprintf(format, args...))
	require.NoError(r.t, err)
}
