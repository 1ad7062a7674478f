package scenario

import "github.com/oncepost/oncepost/test/bench/measure"

var (
	archiveBytes   = measure.Figure{Name: "archive an event", Unit: " B"}
	relayNoArchive = publish{events: relayBacklog, flags: []string{"--archive-size", "0"}}.trial("oncepost, archive off")
	// The archive is full almost from the start, so each batch also pushes an old one out.
	relayFullArchive = publish{events: relayBacklog, flags: []string{"--archive-size", "2MiB"}}.trial("oncepost, archive full")
)

var archiveScenario = measure.Scenario{
	Name: "archive",
	Rows: []measure.Row{
		{Label: "relay / relay --archive-size 0", Of: relayPlain.Rate(), Over: relayNoArchive.Rate(), Target: measure.AtLeast(0.67)},
		{Label: "the same, with a full archive", Of: relayFullArchive.Rate(), Over: relayNoArchive.Rate(), Target: measure.AtLeast(0.67)},
		{Label: "archive bytes an event, indexes included", Of: relayPlain.Get(archiveBytes)},
	},
}
