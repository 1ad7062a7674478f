package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const (
	someWaiting = 200_000
	manyWaiting = 10_000_000
	// startAllowance is how long a contender has to start before the first event is due.
	startAllowance = 3 * time.Second
)

var (
	lateP50 = measure.Figure{Name: "p50 of lateness", Unit: " ms"}
	lateP99 = measure.Figure{Name: "p99 of lateness", Unit: " ms"}

	lateBesideSome   = waiting{ourScheduler, someWaiting}.trial("oncepost, 200,000 timers waiting")
	lateBesideMany   = waiting{ourScheduler, manyWaiting}.trial("oncepost, ten million timers waiting")
	lateRiver        = waiting{defaultRiver, someWaiting}.trial("River, defaults, 200,000 jobs waiting")
	lateTunedRiver   = waiting{punctualRiver, someWaiting}.trial("River, tuned, 200,000 jobs waiting")
	idleBesideTimers = &measure.Trial{Name: "oncepost, idle with ten million timers", Once: true, Run: waiting{ourScheduler, manyWaiting}.watchIdle}
	idleTunedRiver   = &measure.Trial{Name: "River, tuned, idle with 200,000 jobs", Once: true, Run: waiting{punctualRiver, someWaiting}.watchIdle}
)

var timersScenario = measure.Scenario{
	Name: "timers",
	Rows: []measure.Row{
		{Label: "lateness with 200,000 waiting, p50", Of: lateBesideSome.Get(lateP50)},
		{Label: "lateness with 200,000 waiting, p99", Of: lateBesideSome.Get(lateP99), Target: measure.AtMost(250)},
		{Label: "lateness with ten million waiting, p99", Of: lateBesideMany.Get(lateP99), Target: measure.AtMost(250)},
		{Label: "lateness, p99 / River at its defaults", Of: lateBesideSome.Get(lateP99), Over: lateRiver.Get(lateP99)},
		{Label: "lateness, p99 / River polling every 10 ms", Of: lateBesideSome.Get(lateP99), Over: lateTunedRiver.Get(lateP99)},
		{Label: "idle relay, ten million waiting: share of a core", Of: idleBesideTimers.Get(relayCPU), Target: measure.AtMost(1)},
		{Label: "idle relay, ten million waiting: round trips to the database", Of: idleBesideTimers.Get(relayQueries), Target: measure.AtMost(25)},
		{Label: "idle round trips / River polling every 10 ms", Of: idleBesideTimers.Get(relayQueries), Over: idleTunedRiver.Get(relayQueries)},
	},
}

// waiting is a scheduler with many events whose time is far off.
type waiting struct {
	scheduler scheduler
	events    int
}

func (w waiting) trial(name string) *measure.Trial {
	return &measure.Trial{Name: name, Run: w.timeLateness}
}

// timeLateness has more events fall due at a steady rate.
func (w waiting) timeLateness(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	others := l.Scaled(w.events)
	db, err := w.scheduler.withWaiting(ctx, l, others)
	if err != nil {
		return nil, err
	}
	if err := warmBroker(ctx, l); err != nil {
		return nil, err
	}
	topic, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}

	// The span is longer than the five seconds between runs of River's scheduler.
	n := warmUp + int(l.Span(6*time.Second).Seconds()*steadyRate)
	timetable := load.NewTimetable(time.Now().Add(startAllowance), n, steadyRate)
	first := timetable.Due[0]
	if err := w.scheduler.schedule(ctx, db, topic.Name, n, first, timetable.Step); err != nil {
		return nil, err
	}
	process, err := w.scheduler.start(ctx, l, db.URL)
	if err != nil {
		return nil, err
	}
	if time.Now().After(first) {
		return nil, fmt.Errorf("it took over %s to start, so its first events were overdue; use a machine that is doing nothing else", startAllowance)
	}
	if err := receiveAll(ctx, l, topic, timetable); err != nil {
		return nil, err
	}
	if err := w.scheduler.finish(ctx, l, db, process, others); err != nil {
		return nil, err
	}
	figures := measure.Figures{}
	figures[lateP50], figures[lateP99] = percentiles(timetable.Due[warmUp:], timetable.Received[warmUp:])
	// This sees a repeat that came after the reader had stopped.
	_, err = load.DeliveredSince(ctx, topic, n, first, w.scheduler.unordered)
	return figures, err
}

// receiveAll notes when a reader gets each event.
func receiveAll(ctx context.Context, l *lab.Lab, topic *lab.Topic, timetable *load.Timetable) error {
	ctx, cancel := context.WithTimeout(ctx, l.Patience)
	defer cancel()
	reader, err := topic.Reader()
	if err != nil {
		return err
	}
	defer reader.Close()
	for timetable.Missing > 0 {
		fetches := reader.PollFetches(ctx)
		now := time.Now()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d of %d events have not come: %w", timetable.Missing, len(timetable.Due), err)
		}
		for record := range fetches.RecordsAll() {
			if err := timetable.Receive(record, now); err != nil {
				return err
			}
		}
	}
	return nil
}

// watchIdle watches a scheduler that has sent some events, and has no more that are due.
func (w waiting) watchIdle(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	others := l.Scaled(w.events)
	db, err := w.scheduler.withWaiting(ctx, l, others)
	if err != nil {
		return nil, err
	}
	topic, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	if err := w.scheduler.schedule(ctx, db, topic.Name, warmUp, time.Now().Add(-time.Second), 0); err != nil {
		return nil, err
	}
	idler, err := watch(l, db, func(url string) (*lab.Process, error) { return w.scheduler.start(ctx, l, url) })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(l.AwaitRecords(ctx, topic, warmUp), outage.Sleep(ctx, 2*time.Second)); err != nil {
		return nil, err
	}
	span, figures := l.Span(10*time.Second), measure.Figures{}
	tally := func(weight float64) error { return idler.tally(figures, relayCPU, relayQueries, weight) }
	if err := errors.Join(tally(-1/span.Seconds()), outage.Sleep(ctx, span), tally(1/span.Seconds())); err != nil {
		return nil, err
	}
	return figures, w.scheduler.finish(ctx, l, db, idler.process, others)
}
