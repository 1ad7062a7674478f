package scenario

import (
	"context"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	defaultWatermill = contender{command: []string{"peer", "watermill"}, tables: theirTables, unordered: true}
	tunedWatermill   = contender{command: []string{"peer", "watermill", "--tuned", "--batch=1000"}, tables: theirTables}

	watermillTunings = [][]string{
		{"--poll=10ms", "--forwarders=1"},
		{"--poll=10ms", "--forwarders=4"},
		{"--poll=50ms", "--forwarders=4", "--queue"},
		{"--poll=50ms", "--forwarders=8"},
	}
)

var (
	pipeline          = through{ledgerWorker, load.Clean(fastBacklog)}.trial("oncepost, worker and relay")
	watermillDefaults = through{defaultWatermill, load.Clean(slowBacklog / 2)}.trial("Watermill, defaults")
	watermillTuned    = &measure.Trial{Name: "Watermill, tuned", Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
		best, err := measure.Best(l, "tuning of Watermill", watermillTunings, func(l *lab.Lab, flags []string) (measure.Figures, error) {
			return through{tunedWatermill.with(flags...), load.Clean(slowBacklog / 2)}.run(ctx, l)
		})
		if err != nil {
			return nil, err
		}
		return through{tunedWatermill.with(best...), load.Clean(slowBacklog)}.run(ctx, l)
	}}
)

var pipelineScenario = measure.Scenario{
	Name: "pipeline", Chart: "Command in, event out: messages a second",
	Rows: []measure.Row{
		{Label: "end to end / tuned Watermill", Of: pipeline.Rate(), Over: watermillTuned.Rate(), Target: measure.AtLeast(10)},
		{Label: "end to end / Watermill at its defaults", Of: pipeline.Rate(), Over: watermillDefaults.Rate()},
	},
}
