package scenario

import (
	"time"

	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	distantWorker   = drain{contender: ledgerWorker, mix: load.Clean(fastBacklog), proxied: true, delay: time.Millisecond}.trial("oncepost, ledger worker, 1 ms away")
	distantOrdinary = drain{contender: ordinaryHandler, mix: load.Clean(slowBacklog), proxied: true, delay: time.Millisecond}.trial("oncepost, ordinary handler, 1 ms away")
	distantQueuing  = drain{contender: queuingHandler, mix: load.Clean(2 * mediumBacklog), proxied: true, delay: time.Millisecond}.trial("oncepost, handler that queues its write, 1 ms away")
	distantBaseline = drain{mix: load.Clean(slowBacklog / 2), proxied: true, delay: time.Millisecond}.baselineTrial("one transaction a message, 1 ms away", 32, 64)
)

var delayScenario = measure.Scenario{
	Name: "delay",
	Rows: []measure.Row{
		{Label: "database 1 ms away: worker / worker with no delay", Of: distantWorker.Rate(), Over: worker.Rate()},
		{Label: "database 1 ms away: worker / baseline", Of: distantWorker.Rate(), Over: distantBaseline.Rate()},
		{Label: "database 1 ms away: ordinary handler / baseline", Of: distantOrdinary.Rate(), Over: distantBaseline.Rate()},
		{Label: "database 1 ms away: handler that queues its write / baseline", Of: distantQueuing.Rate(), Over: distantBaseline.Rate(), Target: measure.AtLeast(10)},
	},
}
