package scenario

import (
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const memoryLimitMB = 150

// The collector's timing alone moves a peak by about this much.
var flat = measure.AtMost(1.25)

var (
	shortBacklog = &measure.Trial{Name: "oncepost, 100,000 commands", Once: true, Run: drain{contender: ledgerWorker, mix: load.Clean(100_000)}.run}
	longBacklog  = &measure.Trial{Name: "oncepost, a million commands", Once: true, Run: drain{contender: ledgerWorker, mix: load.Clean(1_000_000)}.run}
)

var memoryScenario = measure.Scenario{
	Name: "memory",
	Rows: []measure.Row{
		{Label: "worker's peak, a million commands", Of: longBacklog.Get(peakMemory), Target: measure.AtMost(memoryLimitMB)},
		{Label: "worker's peak, a million / 100,000", Of: longBacklog.Get(peakMemory), Over: shortBacklog.Get(peakMemory), Target: flat},
		{Label: "relay's peak, a million events", Of: relayMillion.Get(peakMemory), Target: measure.AtMost(memoryLimitMB)},
		{Label: "relay's peak, a million / 100,000", Of: relayMillion.Get(peakMemory), Over: relayTenth.Get(peakMemory), Target: flat},
	},
}
