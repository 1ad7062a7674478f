package scenario

import (
	"context"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	ordinaryRate  = measure.Figure{Name: "the ordinary handler's rate", Unit: "/s"}
	watermillRate = measure.Figure{Name: "Watermill's rate", Unit: "/s"}

	// All contenders are in one trial, so that the six servers do not idle beside the other scenarios.
	replicated = &measure.Trial{Name: "three brokers and a synchronous standby", Once: true, Run: runReplicated}
)

var replicatedScenario = measure.Scenario{
	Name: "replicated",
	Rows: []measure.Row{
		{Label: "3 brokers, synchronous standby: end to end / tuned Watermill", Of: replicated.Rate(), Over: replicated.Get(watermillRate)},
		{Label: "the same, with the ordinary handler", Of: replicated.Get(ordinaryRate), Over: replicated.Get(watermillRate)},
	},
}

func runReplicated(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	cluster, err := l.Replicated(ctx)
	if err != nil {
		return nil, err
	}
	ours, figures := through{ledgerWorker, load.Clean(fastBacklog)}.run, measure.Figures{}
	for _, contender := range []struct {
		figure measure.Figure
		run    func(context.Context, *lab.Lab) (measure.Figures, error)
	}{
		{measure.Rate, ours}, // this one only warms the brokers up
		{watermillRate, watermillTuned.Run},
		{measure.Rate, ours},
		{ordinaryRate, through{ordinaryHandler, load.Clean(mediumBacklog)}.run},
	} {
		measured, err := lab.Within(cluster, func(l *lab.Lab) (measure.Figures, error) { return contender.run(ctx, l) })
		if err != nil {
			return nil, err
		}
		figures[contender.figure] = measured[measure.Rate]
	}
	return figures, nil
}
