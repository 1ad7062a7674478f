package scenario

import (
	"context"
	"time"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var riverTunings = [][]string{
	{"--poll=10ms", "--cooldown=1ms", "--workers=500"},
	{"--poll=10ms", "--cooldown=1ms", "--workers=2000"},
	{"--poll=20ms", "--cooldown=20ms", "--workers=10000"},
}

var (
	overdueMillion    = &measure.Trial{Name: "oncepost, a million timers due", Run: overdue{ourScheduler, 1_000_000}.run}
	overdueRiver      = &measure.Trial{Name: "River, defaults", Run: overdue{defaultRiver, slowBacklog / 2}.run}
	overdueTunedRiver = &measure.Trial{Name: "River, tuned", Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
		best, err := measure.Best(l, "tuning of River", riverTunings, func(l *lab.Lab, flags []string) (measure.Figures, error) {
			return overdue{defaultRiver.with(flags...), mediumBacklog}.run(ctx, l)
		})
		if err != nil {
			return nil, err
		}
		return overdue{defaultRiver.with(best...), mediumBacklog}.run(ctx, l)
	}}
)

var overdueScenario = measure.Scenario{
	Name: "overdue", Chart: "Timers or jobs that are due at once: events a second",
	Rows: []measure.Row{
		{Label: "a million timers due at once / relay, a million pending", Of: overdueMillion.Rate(), Over: relayMillion.Rate(), Target: measure.AtLeast(0.5)},
		{Label: "a million timers due at once / tuned River", Of: overdueMillion.Rate(), Over: overdueTunedRiver.Rate()},
		{Label: "a million timers due at once / River at its defaults", Of: overdueMillion.Rate(), Over: overdueRiver.Rate()},
	},
}

// overdue is a scheduler working off events that all have the same time, which has passed.
type overdue struct {
	scheduler scheduler
	events    int
}

func (o overdue) run(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	topic, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	n := l.Scaled(o.events)
	db, err := o.scheduler.filled(ctx, l, dueEvents, 1, n, topic.Name, time.Now().Add(-time.Second), time.Duration(0))
	if err != nil {
		return nil, err
	}

	// The clock starts with the process. The broker's times alone would leave out whatever is done before the first event.
	began := time.Now()
	process, err := o.scheduler.start(ctx, l, db.URL)
	if err != nil {
		return nil, err
	}
	if err := l.AwaitRecords(ctx, topic, n); err != nil {
		return nil, err
	}
	if err := o.scheduler.finish(ctx, l, db, process, 0); err != nil {
		return nil, err
	}
	rate, err := load.DeliveredSince(ctx, topic, n, began, o.scheduler.unordered)
	return measure.Figures{measure.Rate: rate}, err
}
