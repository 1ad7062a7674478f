package scenario

import "github.com/oncepost/oncepost/test/bench/measure"

var relayBehindSnapshot = publish{events: relayBacklog, oldSnapshot: true}.trial("oncepost, an old snapshot open")

var snapshotScenario = measure.Scenario{
	Name: "snapshot",
	Rows: []measure.Row{
		{Label: "relay with an old snapshot open / relay", Of: relayBehindSnapshot.Rate(), Over: relayPlain.Rate()},
	},
}
