package scenario

import (
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	oneAccount   = through{ledgerWorker, load.Mix{Records: mediumBacklog, Accounts: 1, Partitions: 1}}.trial("oncepost, one account")
	onePartition = through{ledgerWorker, load.Mix{Records: mediumBacklog, Accounts: load.Accounts, Partitions: 1}}.trial("oncepost, one partition")
)

var hotKeyScenario = measure.Scenario{
	Name: "hotkey",
	Rows: []measure.Row{
		{Label: "one account / spread keys on one partition, end to end", Of: oneAccount.Rate(), Over: onePartition.Rate(), Target: measure.AtLeast(0.7)},
	},
}
