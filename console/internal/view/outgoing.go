package view

import (
	"cmp"
	"context"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/identity"
)

// HoldQuery asks for a page of the outbox's holds.
type HoldQuery struct {
	Hold  int64  `json:"hold"`
	Topic string `json:"topic"`
	Paging
}

// Holds lists the oldest first.
func (v View) Holds(ctx context.Context, q HoldQuery) (Page[admin.Hold], error) {
	return readPage(ctx, v, q.Paging, func(ctx context.Context, a *admin.Admin, after int64, limit int) ([]admin.Hold, *int64, error) {
		return a.HoldsPage(ctx, admin.HoldFilter{ID: q.Hold, Topic: strings.TrimSpace(q.Topic)}, after, limit)
	})
}

// EventQuery asks for a page of the events that wait in the outbox.
type EventQuery struct {
	Hold  int64  `json:"hold"`
	Topic string `json:"topic"`
	Held  *bool  `json:"held" doc:"Only held events, or only pending ones."`
	Paging
}

// Events lists the oldest first.
func (v View) Events(ctx context.Context, q EventQuery) (Page[admin.WaitingEvent], error) {
	return readPage(ctx, v, q.Paging, func(ctx context.Context, a *admin.Admin, after int64, limit int) ([]admin.WaitingEvent, *int64, error) {
		return a.EventsPage(ctx, admin.EventFilter{Hold: q.Hold, Topic: strings.TrimSpace(q.Topic), Held: q.Held}, after, limit)
	})
}

// TimerQuery asks for a page of timers.
type TimerQuery struct {
	Tenant  string `json:"tenant"`
	Prefix  string `json:"prefix" doc:"The start of the name."`
	Topic   string `json:"topic"`
	Key     string `json:"key"`
	Overdue bool   `json:"overdue"`
	Paging
}

// Timers lists them in the order in which they will fire.
func (v View) Timers(ctx context.Context, q TimerQuery) (Page[admin.Timer], error) {
	filter := admin.TimerFilter{Tenant: q.Tenant, Prefix: q.Prefix, Topic: strings.TrimSpace(q.Topic), Key: q.Key, Overdue: q.Overdue}
	return readPage(ctx, v, q.Paging, func(ctx context.Context, a *admin.Admin, after admin.TimerPlace, limit int) ([]admin.Timer, *admin.TimerPlace, error) {
		return a.TimersPage(ctx, filter, after, limit)
	})
}

// TimerName names a timer.
type TimerName struct {
	Name   string `json:"name"`
	Tenant string `json:"tenant" doc:"The tenant that it belongs to, if that is not default."`
}

// Admin gives the name as the admin takes it.
func (n TimerName) Admin() admin.TimerName {
	return admin.TimerName{Name: n.Name, Tenant: cmp.Or(n.Tenant, identity.DefaultTenant)}
}

// Timer returns one timer with its event.
func (v View) Timer(ctx context.Context, name TimerName) (admin.TimerDetail, error) {
	return read(ctx, v, func(ctx context.Context, a *admin.Admin) (admin.TimerDetail, error) {
		return a.Timer(ctx, name.Admin())
	})
}

// EffectFilter chooses effects.
type EffectFilter struct {
	State []admin.EffectState `json:"state"`
	Kind  string              `json:"kind"`
}

// Admin gives the filter as the admin takes it.
func (f EffectFilter) Admin() (admin.EffectFilter, error) {
	states, err := oneOfEach("state", f.State, admin.EffectStates)
	return admin.EffectFilter{States: states, Kind: f.Kind}, err
}

// EffectQuery asks for a page of effects. With no state, it is of the unfinished ones.
type EffectQuery struct {
	EffectFilter
	Paging
}

// Effects lists the oldest first.
func (v View) Effects(ctx context.Context, q EffectQuery) (Page[admin.Effect], error) {
	return readPage(ctx, v, q.Paging, func(ctx context.Context, a *admin.Admin, after admin.EffectPlace, limit int) ([]admin.Effect, *admin.EffectPlace, error) {
		filter, err := q.Admin()
		if err != nil {
			return nil, nil, err
		}
		return a.EffectsPage(ctx, filter, after, limit)
	})
}

// Effect returns one effect with the history of its attempts.
func (v View) Effect(ctx context.Context, key string) (admin.EffectDetail, error) {
	return read(ctx, v, func(ctx context.Context, a *admin.Admin) (admin.EffectDetail, error) {
		return a.Effect(ctx, strings.TrimSpace(key))
	})
}
