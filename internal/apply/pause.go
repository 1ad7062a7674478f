package apply

import (
	"fmt"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// PauseAtLimits pauses the position if it has reached MaxFailures or MaxHeld,
// and resumes it if not. It leaves a pause for missing records as it is.
func (a *Applier) PauseAtLimits(p *positionstore.Position) {
	switch {
	case p.Pause.LosesRecords():
	case p.Failures >= int64(a.config.MaxFailures):
		p.Pause, p.PauseDetail = positionstore.Failures, fmt.Sprintf("%d records in a row have failed", p.Failures)
	case p.Held >= int64(a.config.MaxHeld):
		p.Pause, p.PauseDetail = positionstore.TooManyHeld, fmt.Sprintf("%d records are holding their keys or held", p.Held)
	default:
		p.Pause = ""
	}
}

// endAtFailureLimit drops the items after the one that will pause the partition.
func (b *Batch) endAtFailureLimit(limit int64) {
	failures := b.Position.Failures
	for i := range b.Items {
		if failures = b.Items[i].failuresInARow(failures); failures >= limit {
			b.Items = b.Items[:i+1]
			return
		}
	}
}

// failuresInARow returns the count of consecutive failures after this item, given the count before it.
func (it *Item) failuresInARow(before int64) int64 {
	switch it.outcome() {
	case quarantined:
		// A healthy topic can have many tombstones in a row, so they are no sign of a bad deploy.
		if it.IsUnreadable() && it.Record.IsTombstone() {
			return before
		}
		return before + 1
	case held, conflict:
		return before
	}
	return 0
}
