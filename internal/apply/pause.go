package apply

import (
	"fmt"
	"slices"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// PauseAtLimits pauses the position if it has reached one of the limits on
// quarantine, and resumes it if not. It leaves a pause for missing records as it is.
func (a *Applier) PauseAtLimits(p *positionstore.Position, usage *positionstore.Usage) {
	a.pauseAtLimits(p, usage, false)
}

// pauseAtLimits lets a partition run with a full quarantine until that has grown.
func (a *Applier) pauseAtLimits(p *positionstore.Position, usage *positionstore.Usage, grown bool) {
	switch {
	case p.Pause.LosesRecords():
		return
	case a.isFull(usage) && (grown || p.Pause == positionstore.QuarantineFull):
		p.Pause, p.PauseDetail = positionstore.QuarantineFull, fmt.Sprintf("quarantine has %d records and %d bytes of it; the limits are %d and %d",
			usage.Records, usage.Bytes, a.config.MaxQuarantined, a.config.MaxQuarantineBytes)
	case p.Failures >= int64(a.config.MaxFailures):
		p.Pause, p.PauseDetail = positionstore.Failures, fmt.Sprintf("%d records in a row have failed", p.Failures)
	case p.Held >= int64(a.config.MaxHeld):
		p.Pause, p.PauseDetail = positionstore.TooManyHeld, fmt.Sprintf("%d records are holding their keys or held", p.Held)
	default:
		p.Pause = ""
	}
	// Programs of schema version 1 take an unknown pause for a gap. Accepting it then skips nothing.
	p.ResumeOffset = p.NextOffset
}

func (a *Applier) isFull(usage *positionstore.Usage) bool {
	return usage.Records >= int64(a.config.MaxQuarantined) || usage.Bytes >= a.config.MaxQuarantineBytes
}

// CanProbe reports whether a live record may probe the paused partition: it might be held.
func (a *Applier) CanProbe(p *positionstore.Position) bool { return p.Held < int64(a.config.MaxHeld) }

// endAtProbe keeps the items up to the first that will reach the handler, since
// those before it say nothing of the fault.
func (b *Batch) endAtProbe() {
	probe := slices.IndexFunc(b.Items, func(it Item) bool {
		return it.quarantine == nil && !it.Ignored || it.quarantine != nil && it.quarantine.Reason == positionstore.Failed || it.isPostponed()
	})
	if probe < 0 {
		probe = min(b.MaxPassedOver, len(b.Items)) - 1
	}
	b.Items = b.Items[:probe+1]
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
	case held, conflict, postponed, ignored:
		return before
	}
	return 0
}
