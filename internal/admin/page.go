package admin

import (
	"context"
	"iter"
	"slices"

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

// bytesPerPage ends a page early, since a key can be as long as a record, and an edit has two records.
const bytesPerPage = 1 << 20

// RecordsPage lists quarantined records, oldest first.
func (a *Admin) RecordsPage(ctx context.Context, filter RecordFilter, after int64, limit int) ([]Record, *int64, error) {
	return takePage(a.positions.RecordsInSteps(ctx, a.pool, filter, after, limit+1), limit, func(r Record) (int64, int) { return r.ID, len(r.Key) })
}

// EditsPage lists edits, oldest first.
func (a *Admin) EditsPage(ctx context.Context, filter EditFilter, after int64, limit int) ([]Edit, *int64, error) {
	return takePage(a.Edits(ctx, filter, after), limit, func(e Edit) (id int64, size int) {
		for _, header := range slices.Concat(e.Before.Headers, e.After.Headers) {
			size += len(header.Name) + len(header.Value)
		}
		return e.ID, size + len(e.Key) + len(e.Before.Value) + len(e.After.Value)
	})
}

func takePage[Item any](all iter.Seq2[Item, error], limit int, measure func(Item) (id int64, size int)) (items []Item, next *int64, err error) {
	var last int64
	total := 0
	for item, err := range all {
		if err != nil {
			return nil, nil, err
		}
		if len(items) == limit || total >= bytesPerPage {
			return items, &last, nil
		}
		id, size := measure(item)
		items, last, total = append(items, item), id, total+size
	}
	return items, nil, nil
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

// AuditPage lists the audit trail, newest first. It ignores the filter's limit.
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
