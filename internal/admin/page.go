package admin

import (
	"context"

	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
)

// Each call here returns up to limit items from a place on, and the next page's place, which is nil after the
// last page. The zero place is the start, and limit is at least 1. Rows that come or go shift no others between pages.

type (
	// WaitingEvent is a pending or held event without its value and headers.
	WaitingEvent = outboxstore.WaitingEvent
	// EventFilter chooses such events.
	EventFilter = outboxstore.WaitingFilter
	// EffectPlace is where a page of effects begins.
	EffectPlace = effectstore.Place
	// TimerPlace is where a page of timers begins.
	TimerPlace = timerstore.Place
)

// keyBytesPerPage ends a page of records early, since a key can be as long as a record.
const keyBytesPerPage = 1 << 20

// RecordsPage lists quarantined records, oldest first.
func (a *Admin) RecordsPage(ctx context.Context, filter RecordFilter, after int64, limit int) (records []Record, next *int64, err error) {
	keyBytes := 0
	for record, err := range a.Records(ctx, filter, after) {
		if err != nil {
			return nil, nil, err
		}
		if len(records) == limit || keyBytes >= keyBytesPerPage {
			return records, new(records[len(records)-1].ID), nil
		}
		records, keyBytes = append(records, record), keyBytes+len(record.Key)
	}
	return records, nil, nil
}

// HoldsPage lists holds, oldest first.
func (a *Admin) HoldsPage(ctx context.Context, filter HoldFilter, after int64, limit int) ([]Hold, *int64, error) {
	holds, err := a.outbox.HoldsAfter(ctx, filter, after, limit+1)
	holds, next := cutPage(holds, limit, func(h Hold) int64 { return h.ID })
	return holds, next, err
}

// EventsPage lists the events that wait in the outbox, oldest first.
func (a *Admin) EventsPage(ctx context.Context, filter EventFilter, after int64, limit int) ([]WaitingEvent, *int64, error) {
	events, err := a.outbox.WaitingAfter(ctx, filter, after, limit+1)
	events, next := cutPage(events, limit, func(e WaitingEvent) int64 { return e.Seq })
	return events, next, err
}

// TimersPage lists timers in the order in which they will fire.
func (a *Admin) TimersPage(ctx context.Context, filter TimerFilter, after TimerPlace, limit int) ([]Timer, *TimerPlace, error) {
	timers, err := a.timers.After(ctx, a.pool, filter, after, limit+1)
	timers, next := cutPage(timers, limit, Timer.Place)
	return timers, next, err
}

// EffectsPage lists effects, oldest first.
func (a *Admin) EffectsPage(ctx context.Context, filter EffectFilter, after EffectPlace, limit int) ([]Effect, *EffectPlace, error) {
	return a.effects.After(ctx, a.pool, filter.stored(limit), after)
}

// AuditPage lists the audit trail, newest first and without the entries' facts. It ignores the filter's limit.
func (a *Admin) AuditPage(ctx context.Context, filter AuditFilter, before int64, limit int) ([]AuditEntry, *int64, error) {
	filter.Limit = int64(limit)
	return installstore.EntriesBefore(ctx, a.pool, a.schema, filter, before)
}

// cutPage takes a list that was read with room for one more than the limit.
func cutPage[Item, Place any](items []Item, limit int, placeOf func(Item) Place) ([]Item, *Place) {
	if len(items) <= limit {
		return items, nil
	}
	return items[:limit], new(placeOf(items[limit-1]))
}
