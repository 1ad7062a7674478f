package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/safetext"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
)

type (
	// Timer is a waiting timer without its event's value and headers.
	Timer = timerstore.Summary
	// TimerDetail is all that is stored of one.
	TimerDetail = timerstore.Detail
	// TimerName identifies one.
	TimerName = timerstore.Name
	// TimerFilter chooses timers.
	TimerFilter = timerstore.Filter
	// TimerStatus is their count and lateness.
	TimerStatus = timerstore.Status
)

// Timers returns up to limit timers in the order in which they will fire, and whether there are more.
func (a *Admin) Timers(ctx context.Context, filter TimerFilter, limit int) (timers []Timer, more bool, err error) {
	if limit < 1 {
		return nil, false, invalidf("the limit must be at least 1")
	}
	for what, text := range map[string]string{"the tenant": filter.Tenant, "the prefix": filter.Prefix, "the topic": filter.Topic} {
		if err := safetext.Check(what, text, identity.MaxID); text != "" && err != nil {
			return nil, false, invalidf("%w", err)
		}
	}
	timers, err = a.timers.List(ctx, a.pool, filter, limit+1)
	return timers[:min(len(timers), limit)], len(timers) > limit, err
}

// Timer returns the timer that waits under the name. It is also the plan for [Admin.CancelTimer] and [Admin.FireTimer].
func (a *Admin) Timer(ctx context.Context, name TimerName) (TimerDetail, error) {
	if err := errors.Join(safetext.Check("the timer's name", name.Name, identity.MaxID), safetext.Check("the tenant", name.Tenant, identity.MaxName)); err != nil {
		return TimerDetail{}, invalidf("%w", err)
	}
	timer, found, err := a.timers.Detail(ctx, a.pool, name)
	if err == nil && !found {
		err = notFoundf("tenant %q has no timer %q: it has fired, was cancelled, or was never there; for other tenants' timers see %s",
			name.Tenant, name.Name, a.command("timer list --prefix=%s", safetext.ShellWord(name.Name)))
	}
	return timer, err
}

// CancelTimer deletes the timer, whose event is then never sent. It fails with
// [ErrNotFound] if the timer has fired, or was moved or cancelled, since it was read.
func (a *Admin) CancelTimer(ctx context.Context, by By, timer Timer) error {
	return a.changeTimer(ctx, by, installstore.TimerCancel, timer, a.timers.CancelSeen)
}

// Fired reports a timer that was made due.
type Fired struct {
	Due     bool   `json:"due"`
	EventID string `json:"event_id"`
}

// FireTimer makes the timer due now, for the active relay to fire. It fails as [Admin.CancelTimer] does.
func (a *Admin) FireTimer(ctx context.Context, by By, timer Timer) error {
	return a.changeTimer(ctx, by, installstore.TimerFire, timer, a.timers.MakeDue)
}

func (a *Admin) changeTimer(ctx context.Context, by By, action installstore.Action, timer Timer, change func(context.Context, pgx.Tx, Timer) (bool, error)) error {
	var changed bool
	err := a.transact(ctx, func(ctx context.Context, tx pgx.Tx) (err error) {
		if changed, err = change(ctx, tx, timer); err != nil || !changed {
			return err
		}
		return installstore.Record(ctx, tx, a.schema, by, action, installstore.Facts{Timer: &installstore.TimerChange{
			Tenant: timer.Tenant, Name: timer.Name, DueAt: timer.DueAt, EventID: timer.EventID, Topic: timer.Topic, KeyHash: auditedKey(timer.Key),
		}})
	})
	if err == nil && !changed {
		return notFoundf("nothing was changed: timer %q has just fired, or was moved or cancelled", timer.Name)
	}
	return err
}

func (a *Admin) checkTimers(s Status) []Attention {
	if s.Timers.Overdue == 0 || s.Timers.Lateness() <= s.limits.Stale {
		return nil
	}
	next := "no relay is active to fire them: " + a.command("relay")
	if relay := s.Outbox.Relay; relay != nil {
		next = "read the log of " + relay.Name + "; " + a.command("timer list --overdue")
	}
	late := Attention{"timers-late", fmt.Sprintf("%s overdue, the oldest for %s", s.OverdueTimers(), prose.Duration(s.Timers.Lateness())), next, Subject{}}
	return []Attention{late}
}

// OverdueTimers gives "3 timers", or "100000+ timers".
func (s Status) OverdueTimers() string {
	if s.Timers.Overdue >= timerstore.CountLimit {
		return fmt.Sprintf("%d+ timers", s.Timers.Overdue)
	}
	return prose.Plural(s.Timers.Overdue, "timer")
}
