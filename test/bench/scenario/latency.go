package scenario

import (
	"context"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	ourLatency = &measure.Trial{Name: "oncepost, 300 a second", Run: steady{contender: ledgerWorker, publishes: true}.run}
	// The baseline publishes nothing, so the consumer that it is compared with has no relay either.
	consumerLatency  = &measure.Trial{Name: "oncepost's consumer alone, 300 a second", Run: steady{contender: ledgerWorker}.run}
	watermillLatency = &measure.Trial{Name: "Watermill, tuned, 300 a second", Run: steady{contender: tunedWatermill.with("--poll=1ms"), publishes: true}.run}
	baselineLatency  = &measure.Trial{Name: "one transaction a message, 300 a second", Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
		best, err := bestBaseline(ctx, l)
		if err != nil {
			return nil, err
		}
		return steady{contender: best}.run(ctx, l)
	}}
)

var latencyScenario = measure.Scenario{
	Name: "latency",
	Rows: []measure.Row{
		{Label: "command to event, p50 / tuned Watermill", Of: ourLatency.Get(eventP50), Over: watermillLatency.Get(eventP50), Target: measure.AtMost(1)},
		{Label: "command to event, p99 / tuned Watermill", Of: ourLatency.Get(eventP99), Over: watermillLatency.Get(eventP99), Target: measure.AtMost(1)},
		{Label: "command to commit, p50 / baseline", Of: consumerLatency.Get(commitP50), Over: baselineLatency.Get(commitP50), Target: measure.AtMost(1.5)},
		{Label: "command to commit, p99 / baseline", Of: consumerLatency.Get(commitP99), Over: baselineLatency.Get(commitP99), Target: measure.AtMost(1.5)},
		{Label: "command to commit beside a relay, p50 / baseline", Of: ourLatency.Get(commitP50), Over: baselineLatency.Get(commitP50)},
	},
}
