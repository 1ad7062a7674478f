package storystore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

// This file erases effects and timers. Each is found either by its own key or tenant, or by its receipt, and never both ways.

const (
	effectToErase = `
		e.key, e.kind, e.state, coalesce(e.recorded_at, e.created_at),
		e.state = 'pending' and e.declined is null and e.ambiguous_since is null and e.cancelled_at is null,
		e.payload is not null or e.answer is not null
			or exists (select from {schema}.effect_attempt a where a.key = e.key and detail not in ('', '[erased]')), `
	timerToErase = ` t.tenant, t.name, t.scheduled_at, t.due_at, `

	// For a tenant, the receipts lead to what has the default tenant. For a key, they lead to what has no other key.
	effectFoundByReceipt = `case when @key::bytea = '' then coalesce(e.tenant, 'default') = 'default' and @tenant <> 'default' and e.origin_tenant is null
		else` + effectHasKey + `is not true and @tenant in ('', coalesce(nullif(e.tenant, 'default'), @tenant)) end`
	timerFoundByReceipt = `case when @key::bytea = '' then t.tenant = 'default' and @tenant <> 'default'
		else coalesce(t.key, '') = '' and (t.tenant = 'default' or @tenant in ('', t.tenant)) end`
	selectEffectsMade = `select` + effectToErase + `true from {schema}.effect e where` + madeByWanted + `and ` + effectFoundByReceipt
	selectTimersMade  = `select` + timerToErase + `true from {schema}.timer t where` + madeByWanted + `and ` + timerFoundByReceipt

	eraseEffects = `select {schema}.erase_effects($1)`
	// Scheduling a name again changes scheduled_at, so a timer that was not seen is left.
	deleteTimers = `
		with gone as (
			delete from {schema}.timer t using unnest($1::text[], $2::text[], $3::timestamptz[]) seen(tenant, name, scheduled_at)
			where (t.tenant, t.name, t.scheduled_at) = (seen.tenant, seen.name, seen.scheduled_at) returning 1)
		select count(*) from gone`
)

// ownTenant says whether a row that is found by its own columns is the tenant's. Only one with the default tenant needs its receipt looked up.
func ownTenant(row, originTenant string) string {
	return fmt.Sprintf(`case when @tenant::text = '' then true when %[1]s.tenant <> 'default' then %[1]s.tenant = @tenant
		when %[2]s is not null then %[2]s = @tenant
		when @key::bytea = '' and @tenant <> 'default' then false
		else @tenant = coalesce((select tenant from {schema}.consumer_inbox where batch = %[1]s.inbox_batch and slot = %[1]s.inbox_slot limit 1), 'default') end`, row, originTenant)
}

var (
	selectEffectPage = `
		select` + effectToErase + ownTenant("e", "e.origin_tenant") + ` from {schema}.effect e
		where (@key::bytea = '' or` + effectHasKey + `) and e.key > @after order by e.key limit @limit`
	selectTimerPage = `
		select` + timerToErase + ownTenant("t", "null::text") + ` from {schema}.timer t
		where` + keyMatches + `and (@key::bytea <> '' or t.tenant = @tenant) and (t.tenant, t.name) > (@after_tenant, @after)
		order by t.tenant, t.name limit @limit`
)

type storedEffect struct {
	Key, Kind               string
	State                   effectstore.State
	RecordedAt              time.Time
	Cancellable, HasContent bool
	Scoped
}

func (s storedEffect) waitingSince() time.Time { return s.RecordedAt }

func (s storedEffect) describe() PendingWork {
	return PendingWork{Effect, s.Key, fmt.Sprintf("%s, %s", s.Kind, s.State)}
}

const effectIsOpen = "it may have reached its provider, so it must finish first"

func (e *eraser) eraseOwnEffects(ctx context.Context) error {
	arguments := e.arguments(newest, scanStep)
	arguments["after"] = ""
	return eachPage(ctx, e, selectEffectPage, arguments, func(last storedEffect) { arguments["after"] = last.Key },
		func(page []storedEffect) error { return e.eraseEffects(ctx, inScope(e, page)) })
}

func (e *eraser) eraseEffectsBy(ctx context.Context, receipts pgx.NamedArgs) error {
	effects, err := find[storedEffect](ctx, e, selectEffectsMade, receipts)
	if err != nil {
		return err
	}
	return e.eraseEffects(ctx, effects)
}

func (e *eraser) eraseEffects(ctx context.Context, effects []storedEffect) error {
	var cancellable, finished []storedEffect
	for _, effect := range effects {
		switch {
		case effect.Cancellable:
			cancellable = append(cancellable, effect)
		case slices.Contains(effectstore.OpenStates, effect.State):
			e.leave(effect, effectIsOpen)
		case effect.HasContent && e.DryRun:
			e.Counts.FinishedEffects++
		case effect.HasContent:
			finished = append(finished, effect)
		}
	}
	for step := range slices.Chunk(finished, eraseStep) {
		if err := e.emptyEffects(ctx, step, &e.Counts.FinishedEffects); err != nil {
			return err
		}
	}
	return dropPending(e, cancellable, &e.Counts.PendingEffects, func(step []storedEffect) error { return e.emptyEffects(ctx, step, &e.Counts.PendingEffects) })
}

// emptyEffects leaves those that a runner has claimed since they were read.
func (e *eraser) emptyEffects(ctx context.Context, effects []storedEffect, total *int64) error {
	open, err := change(ctx, e, func(ctx context.Context, tx pgx.Tx) ([]string, error) {
		rows, _ := tx.Query(ctx, e.schema.SQL(eraseEffects), column(effects, func(s storedEffect) string { return s.Key }))
		return pgx.CollectRows(rows, pgx.RowTo[string])
	})
	if err != nil {
		return err
	}
	for _, effect := range effects {
		if slices.Contains(open, effect.Key) {
			e.leave(effect, effectIsOpen)
		} else {
			*total++
		}
	}
	return nil
}

type storedTimer struct {
	Tenant, Name       string
	ScheduledAt, DueAt time.Time
	Scoped
}

func (t storedTimer) waitingSince() time.Time { return t.ScheduledAt }

func (t storedTimer) describe() PendingWork {
	return PendingWork{Timer, t.Name, fmt.Sprintf("of tenant %s, due at %s", t.Tenant, t.DueAt.UTC().Format(time.RFC3339))}
}

func (e *eraser) eraseOwnTimers(ctx context.Context) error {
	arguments := e.arguments(newest, scanStep)
	arguments["after_tenant"], arguments["after"] = e.Tenant, ""
	if e.Key != "" {
		arguments["after_tenant"] = ""
	}
	return eachPage(ctx, e, selectTimerPage, arguments, func(last storedTimer) { arguments["after_tenant"], arguments["after"] = last.Tenant, last.Name },
		func(page []storedTimer) error { return e.eraseTimers(ctx, inScope(e, page)) })
}

func (e *eraser) eraseTimersBy(ctx context.Context, receipts pgx.NamedArgs) error {
	timers, err := find[storedTimer](ctx, e, selectTimersMade, receipts)
	if err != nil {
		return err
	}
	return e.eraseTimers(ctx, timers)
}

func (e *eraser) eraseTimers(ctx context.Context, timers []storedTimer) error {
	return dropPending(e, timers, &e.Counts.Timers, func(step []storedTimer) error {
		return e.changeCounting(ctx, &e.Counts.Timers, deleteTimers, column(step, func(t storedTimer) string { return t.Tenant }),
			column(step, func(t storedTimer) string { return t.Name }), column(step, func(t storedTimer) time.Time { return t.ScheduledAt }))
	})
}
