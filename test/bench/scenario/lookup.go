package scenario

import (
	"context"
	"time"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const (
	lookupLatency = 50 * time.Millisecond
	// lookupsAtOnce is the default LookupConcurrency.
	lookupsAtOnce   = 100
	idealLookupRate = float64(lookupsAtOnce * time.Second / lookupLatency)
)

var withLookup = &measure.Trial{Name: "oncepost, handler with a lookup", Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	// Few accounts, so that many of one key's lookups run at once and the check of its order means something.
	mix := load.Mix{Records: 16_000, Accounts: 20, Partitions: 1}
	figures, err := drain{contender: ordinaryHandler.with("--lookup", lookupLatency.String()), mix: mix}.run(ctx, l)
	if err != nil {
		return nil, err
	}
	// The first lookups came before the first transaction, from which a drain is timed.
	records := float64(l.Scaled(mix.Records))
	rate := records / (records/figures[measure.Rate] + lookupLatency.Seconds())
	return measure.Figures{measure.Rate: rate, shareOfIdeal: rate / idealLookupRate}, nil
}}

var lookupScenario = measure.Scenario{
	Name: "lookup",
	Rows: []measure.Row{
		{Label: "one partition, a 50 ms lookup, 100 at a time", Of: withLookup.Rate()},
		{Label: "the same / the ideal 2,000 a second", Of: withLookup.Get(shareOfIdeal), Target: measure.AtLeast(0.8)},
	},
}
