package scenario

import "github.com/oncepost/oncepost/test/bench/measure"

const relayBacklog = 250_000

var (
	relayPlain         = publish{events: relayBacklog}.trial("oncepost, 250,000 pending")
	relayTransactional = publish{events: relayBacklog, flags: []string{"--transactional"}}.trial("oncepost, transactional")
)

var transactionalScenario = measure.Scenario{
	Name: "transactional",
	Rows: []measure.Row{
		{Label: "relay --transactional / relay", Of: relayTransactional.Rate(), Over: relayPlain.Rate(), Target: measure.AtLeast(0.8)},
	},
}
