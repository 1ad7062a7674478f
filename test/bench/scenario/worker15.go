package scenario

import (
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	postgres15 = lab.Server{Version: 15}

	worker15     = drain{contender: ledgerWorker, mix: load.Clean(fastBacklog), server: postgres15}.trial("oncepost, ledger worker, on 15")
	baseline15   = drain{mix: load.Clean(slowBacklog), server: postgres15}.baselineTrial("one transaction a message, on 15")
	setBased15   = setBasedCeiling("set-based SQL, no Kafka, on 15", postgres15)
	perMessage15 = perMessageCeiling("one transaction a message, no Kafka, on 15", postgres15)
)

var worker15Scenario = measure.Scenario{
	Name: "worker15",
	Rows: []measure.Row{
		{Label: "on PostgreSQL 15: worker / baseline", Of: worker15.Rate(), Over: baseline15.Rate(), Target: measure.AtLeast(10)},
		{Label: "on PostgreSQL 15: worker / ceiling", Of: worker15.Rate(), Over: setBased15.Rate(), Target: measure.AtLeast(0.6)},
		{Label: "on PostgreSQL 15: worker / per-message ceiling", Of: worker15.Rate(), Over: perMessage15.Rate(), Target: measure.AtLeast(8)},
	},
}
