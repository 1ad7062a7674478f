package scenario

import (
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

// Every partition changes the same 100 accounts. The ledger's worker locks them
// in order; an ordinary handler cannot, so its batches deadlock and must shrink.
func sameRows(n int) load.Mix {
	return load.Mix{Records: n, Accounts: 100, Partitions: load.Partitions, Scattered: true}
}

var (
	contendedWorker   = drain{contender: ledgerWorker, mix: sameRows(mediumBacklog)}.trial("oncepost, ledger worker, contended")
	contendedOrdinary = drain{contender: ordinaryHandler, mix: sameRows(slowBacklog)}.trial("oncepost, ordinary handler, contended")
	contendedBaseline = drain{mix: sameRows(slowBacklog)}.baselineTrial("one transaction a message, contended", 8, 16, 32)
)

var contentionScenario = measure.Scenario{
	Name: "contention",
	Rows: []measure.Row{
		{Label: "partitions share rows: worker / baseline", Of: contendedWorker.Rate(), Over: contendedBaseline.Rate(), Target: measure.AtLeast(0.8)},
		{Label: "partitions share rows: ordinary handler / baseline", Of: contendedOrdinary.Rate(), Over: contendedBaseline.Rate(), Target: measure.AtLeast(0.8)},
	},
}
