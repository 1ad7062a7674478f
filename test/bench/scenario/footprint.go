package scenario

import (
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var countedWorker = &measure.Trial{
	Name: "oncepost, round trips counted", Once: true,
	Run: drain{contender: ledgerWorker, mix: load.Clean(fastBacklog), proxied: true}.run,
}

var footprintScenario = measure.Scenario{
	Name: "footprint",
	Rows: []measure.Row{
		{Label: "inbox bytes a message, indexes and result included", Of: worker.Get(inboxBytes), Target: measure.AtMost(200)},
		{Label: "outbox bytes a pending event", Of: worker.Get(outboxBytes)},
		{Label: "WAL a message: worker / baseline", Of: worker.Get(walBytes), Over: baseline.Get(walBytes)},
		{Label: "messages a batch", Of: countedWorker.Get(batchSize)},
		{Label: "transactions a batch, start-up included", Of: countedWorker.Get(transactions)},
		{Label: "round trips a batch, start-up included", Of: countedWorker.Get(roundTrips)},
	},
}
