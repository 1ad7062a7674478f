package repair

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
)

type timerSelection struct{ view.TimerName }

func (s timerSelection) plan(ctx context.Context, p *planning) (admin.Timer, error) {
	timer, err := p.admin.Timer(ctx, s.Admin())
	return timer.Summary, err
}

func describeTimer(verb string, t admin.Timer) Plan {
	plan := Plan{Summary: fmt.Sprintf("%s timer %s of tenant %s, due at %s.", verb, t.Name, t.Tenant, formatTime(t.DueAt)), Count: 1, basis: t.Place()}
	plan.notef("Its event is %s, of type %s, for %s.", t.EventID, t.Type, t.Topic)
	return plan
}

type cancelTimer struct{ timerSelection }

type cancelled struct {
	Cancelled bool `json:"cancelled"`
}

func (cancelTimer) describe(timer admin.Timer) Plan {
	plan := describeTimer("Cancel", timer)
	plan.Destructive = true
	plan.warnf("The event will never be sent.")
	return plan
}

func (cancelTimer) run(ctx context.Context, j *job, timer admin.Timer) (cancelled, string, error) {
	return cancelled{true}, "Cancelled timer " + timer.Name + ".", j.admin.CancelTimer(ctx, j.by, timer)
}

type fireTimer struct{ timerSelection }

func (fireTimer) describe(timer admin.Timer) Plan {
	plan := describeTimer("Fire", timer)
	plan.notef("The event will be sent now.")
	return plan
}

func (fireTimer) run(ctx context.Context, j *job, timer admin.Timer) (admin.Fired, string, error) {
	summary := fmt.Sprintf("Timer %s is due now, and the active relay will send event %s.", timer.Name, timer.EventID)
	return admin.Fired{Due: true, EventID: timer.EventID}, summary, j.admin.FireTimer(ctx, j.by, timer)
}
