package admin

import (
	"context"

	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

type (
	// OutboxStatus is the backlog and the active relay.
	OutboxStatus = outboxstore.Status
	// Event is where one event is.
	Event = outboxstore.EventState
	// Hold is a topic, a partition, a key or a lone event that waits because Kafka refused it.
	Hold = outboxstore.Hold
	// HoldFilter chooses holds.
	HoldFilter = outboxstore.HoldFilter
)

// The scopes of a hold that has no key.
const (
	ScopeTopic     = outboxstore.ScopeTopic
	ScopePartition = outboxstore.ScopePartition
	ScopeEvent     = outboxstore.ScopeEvent
)

// Holds returns up to limit holds, oldest first, and whether there are more.
func (a *Admin) Holds(ctx context.Context, filter HoldFilter, limit int) (holds []Hold, more bool, err error) {
	if limit < 0 {
		return nil, false, invalidf("the limit must be 0 or more")
	}
	holds, err = a.outbox.Holds(ctx, filter, limit+1)
	return holds[:min(len(holds), limit)], len(holds) > limit, err
}

// RetryHolds has the relay try the holds now, sooner than it would by itself, and counts them.
func (a *Admin) RetryHolds(ctx context.Context, by By, filter HoldFilter) (int64, error) {
	holds, err := a.outbox.Retry(ctx, filter, by)
	if err == nil && holds == 0 && filter.ID != 0 {
		err = a.noSuchHold(filter.ID)
	}
	return holds, err
}

// DiscardEventsPlan is a hold as it was read. Events that join it later are left alone.
type DiscardEventsPlan struct {
	Hold Hold
	// AllEvents discards each of the hold's events, and not only its first.
	AllEvents bool
}

// PlanDiscardEvents reads the hold.
func (a *Admin) PlanDiscardEvents(ctx context.Context, hold int64, allEvents bool) (DiscardEventsPlan, error) {
	if hold <= 0 { // as a filter, 0 would match any hold
		return DiscardEventsPlan{}, a.noSuchHold(hold)
	}
	holds, err := a.outbox.Holds(ctx, HoldFilter{ID: hold}, 1)
	if err != nil {
		return DiscardEventsPlan{}, err
	}
	if len(holds) == 0 {
		return DiscardEventsPlan{}, a.noSuchHold(hold)
	}
	return DiscardEventsPlan{Hold: holds[0], AllEvents: allEvents}, nil
}

// DiscardEvents deletes the events for good, and has the relay try those behind
// them. It counts what it has deleted, even if it fails.
func (a *Admin) DiscardEvents(ctx context.Context, by By, plan DiscardEventsPlan, progress Progress) (int64, error) {
	lastSeq := plan.Hold.FirstSeq
	if plan.AllEvents {
		lastSeq = plan.Hold.LastSeq
	}
	return a.outbox.Discard(ctx, plan.Hold, lastSeq, by, progress.report)
}

func (a *Admin) noSuchHold(hold int64) error {
	return notFoundf("there is no hold %d: its events may have gone out; see %s", hold, a.command("outbox list"))
}
