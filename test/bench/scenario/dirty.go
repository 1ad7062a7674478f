package scenario

import (
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var dirtyWorker = drain{contender: ledgerWorker, mix: load.Mix{
	Records: fastBacklog, Accounts: load.Accounts, Partitions: load.Partitions,
	Duplicates: 0.1, Refusals: 0.01, Broken: 0.001,
}}.trial("oncepost, dirty input")

var dirtyScenario = measure.Scenario{
	Name: "dirty",
	Rows: []measure.Row{
		{Label: "10% duplicates, 1% refusals, 0.1% broken / clean", Of: dirtyWorker.Rate(), Over: worker.Rate(), Target: measure.AtLeast(0.7)},
	},
}
