package pages

import "github.com/oncepost/oncepost/console/internal/access"

type menuEntry struct{ Path, Name, Icon string }

// menu has what is going on, and then what operators do.
func (r *request) menu() [][]menuEntry {
	work := []menuEntry{
		{"/", "Overview", "pulse"}, {"/consumers", "Consumers", "inbox"}, {"/quarantine", "Quarantine", "alert"},
		{"/outbox", "Outbox", "send"}, {"/timers", "Timers", "clock"}, {"/effects", "Effects", "bolt"},
	}
	operating := []menuEntry{{"/repairs", "Repairs", "retry"}, {"/audit", "Audit", "receipt"}, {"/doctor", "Doctor", "doctor"}}
	if r.viewer.Has(access.Repair) {
		operating = append(operating, menuEntry{"/erase", "Erase", "erase"})
	}
	return [][]menuEntry{work, operating}
}
