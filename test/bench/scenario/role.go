package scenario

import (
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var withRole = drain{contender: ordinaryHandler.with("--role", tenantRole), mix: load.Clean(mediumBacklog)}.trial("oncepost, handler that sets a role")

var roleScenario = measure.Scenario{
	Name: "role",
	Rows: []measure.Row{
		{Label: "handler that sets a role and a tenant / baseline", Of: withRole.Rate(), Over: baseline.Rate(), Target: measure.AtLeast(2)},
	},
}
