package scenario

import (
	"context"
	"errors"
	"time"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	workerCPU     = measure.Figure{Name: "worker's CPU", Unit: "%"}
	relayCPU      = measure.Figure{Name: "relay's CPU", Unit: "%"}
	serverCPU     = measure.Figure{Name: "their sessions' CPU", Unit: "%"}
	workerQueries = measure.Figure{Name: "worker's queries", Unit: "/s"}
	relayQueries  = measure.Figure{Name: "relay's queries", Unit: "/s"}

	idle = &measure.Trial{Name: "oncepost, idle", Once: true, Run: watchIdle}
)

var idleScenario = measure.Scenario{
	Name: "idle",
	Rows: []measure.Row{
		{Label: "idle worker: share of a core", Of: idle.Get(workerCPU), Target: measure.AtMost(1)},
		{Label: "idle worker: round trips to the database", Of: idle.Get(workerQueries), Target: measure.AtMost(25)},
		{Label: "idle relay: share of a core", Of: idle.Get(relayCPU), Target: measure.AtMost(1)},
		{Label: "idle relay: round trips to the database", Of: idle.Get(relayQueries), Target: measure.AtMost(25)},
		{Label: "both, idle: share of a core in PostgreSQL", Of: idle.Get(serverCPU)},
	},
}

const sessionsCPU = `
	select coalesce(sum(split_part(pg_read_file('/proc/' || pid || '/schedstat', true), ' ', 1)::float8), 0) / 1e9 from pg_stat_activity
	where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()`

// watchIdle watches a worker and a relay that have had some work, and finished it.
func watchIdle(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	commands, err := backlog(ctx, l, load.Clean(slowBacklog))
	if err != nil {
		return nil, err
	}
	db, err := newLedger(ctx, l, lab.Server{})
	if err != nil {
		return nil, err
	}
	events, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	worker, err := watch(l, db, func(url string) (*lab.Process, error) {
		return ledgerWorker.start(ctx, l, url, commands.Topic.Name, events.Name)
	})
	if err != nil {
		return nil, err
	}
	relay, err := watch(l, db, func(url string) (*lab.Process, error) { return l.Serve(ctx, url, "oncepost", "relay") })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(l.AwaitRecords(ctx, events, commands.Events()), outage.Sleep(ctx, 2*time.Second)); err != nil {
		return nil, err
	}

	// Totals are subtracted at the start of the span and added at its end.
	span, figures := l.Span(10*time.Second), measure.Figures{}
	tally := func(weight float64) error {
		seconds, err := lab.Value[float64](ctx, db, sessionsCPU)
		figures[serverCPU] += weight * 100 * seconds
		return errors.Join(err, worker.tally(figures, workerCPU, workerQueries, weight), relay.tally(figures, relayCPU, relayQueries, weight))
	}
	if err := errors.Join(tally(-1/span.Seconds()), outage.Sleep(ctx, span), tally(1/span.Seconds())); err != nil {
		return nil, err
	}
	s := service{commands: commands, db: db, events: events, processes: []*lab.Process{worker.process, relay.process}}
	_, err = s.stopAndAudit(ctx)
	return figures, err
}

type watched struct {
	process *lab.Process
	proxy   *pgproxy.Proxy
}

func watch(l *lab.Lab, db *lab.Database, start func(databaseURL string) (*lab.Process, error)) (w watched, err error) {
	if w.proxy, err = pgproxy.Start(db.URL); err != nil {
		return w, err
	}
	l.Cleanup(func(context.Context) error { w.proxy.Close(); return nil })
	w.process, err = start(w.proxy.URL())
	return w, err
}

func (w watched) tally(figures measure.Figures, cpu, queries measure.Figure, weight float64) error {
	usage, err := w.process.Usage()
	figures[cpu] += weight * 100 * usage.CPU.Seconds()
	figures[queries] += weight * float64(w.proxy.Counts().RoundTrips)
	return err
}
