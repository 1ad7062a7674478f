package scenario

import (
	"context"
	"strconv"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

func baselineAt(concurrency int) contender {
	return contender{command: []string{"peer", "baseline", "--concurrency", strconv.Itoa(concurrency)}, tables: theirTables}
}

// bestBaseline is the baseline at the concurrency that drains clean commands fastest.
func bestBaseline(ctx context.Context, l *lab.Lab) (contender, error) {
	return drain{mix: load.Clean(slowBacklog)}.fastestBaseline(ctx, l, "baseline", []int{8, 16, 32, 64})
}

func (d drain) fastestBaseline(ctx context.Context, l *lab.Lab, name string, concurrencies []int) (contender, error) {
	best, err := measure.Best(l, "concurrency for "+name, concurrencies, func(l *lab.Lab, concurrency int) (measure.Figures, error) {
		d.contender = baselineAt(concurrency)
		return d.run(ctx, l)
	})
	return baselineAt(best), err
}

// baselineTrial has the baseline do the drain. Work that may suit another
// concurrency than clean commands do names those to try.
func (d drain) baselineTrial(name string, concurrencies ...int) *measure.Trial {
	return &measure.Trial{Name: name, Run: func(ctx context.Context, l *lab.Lab) (_ measure.Figures, err error) {
		if len(concurrencies) == 0 {
			d.contender, err = bestBaseline(ctx, l)
		} else {
			d.contender, err = d.fastestBaseline(ctx, l, name, concurrencies)
		}
		if err != nil {
			return nil, err
		}
		return d.run(ctx, l)
	}}
}
