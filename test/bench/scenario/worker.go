package scenario

import (
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	worker     = drain{contender: ledgerWorker, mix: load.Clean(fastBacklog)}.trial("oncepost, ledger worker")
	ordinary   = drain{contender: ordinaryHandler, mix: load.Clean(mediumBacklog)}.trial("oncepost, ordinary handler")
	baseline   = drain{mix: load.Clean(slowBacklog)}.baselineTrial("one transaction a message")
	setBased   = setBasedCeiling("set-based SQL, no Kafka", lab.Server{})
	perMessage = perMessageCeiling("one transaction a message, no Kafka", lab.Server{})
)

var workerScenario = measure.Scenario{
	Name: "worker", Chart: "Draining a backlog: messages a second",
	Rows: []measure.Row{
		{Label: "ledger worker / baseline", Of: worker.Rate(), Over: baseline.Rate(), Target: measure.AtLeast(10)},
		{Label: "ledger worker / ceiling", Of: worker.Rate(), Over: setBased.Rate(), Target: measure.AtLeast(0.6)},
		{Label: "ledger worker / per-message ceiling", Of: worker.Rate(), Over: perMessage.Rate(), Target: measure.AtLeast(8)},
		{Label: "ordinary handler / baseline", Of: ordinary.Rate(), Over: baseline.Rate(), Target: measure.AtLeast(5)},
		{Label: "ledger worker's peak memory", Of: worker.Get(peakMemory), Target: measure.AtMost(memoryLimitMB)},
	},
}
