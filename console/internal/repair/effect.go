package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/safetext"
)

type retryEffects struct {
	Keys []string `json:"key"`
	view.EffectFilter
}

type effectsRetried struct {
	Retried int64 `json:"retried"`
}

func (r retryEffects) plan(ctx context.Context, p *planning) (admin.RetryEffectsPlan, error) {
	filter, err := r.Admin()
	if err != nil {
		return admin.RetryEffectsPlan{}, err
	}
	if (len(r.Keys) > 0) == (len(filter.States) > 0) || len(r.Keys) > 0 && filter.Kind != "" {
		return admin.RetryEffectsPlan{}, badRequestf("Say which effects: give either key, or state (and kind, to narrow it).")
	}
	var keys []string
	for _, key := range r.Keys {
		keys = append(keys, strings.TrimSpace(key))
	}
	plan, err := p.admin.PlanRetryEffects(ctx, keys, filter)
	// Those that were recorded since the plan was shown are left alone.
	if p.pins.Last != 0 {
		plan.Effects = slices.DeleteFunc(plan.Effects, func(e admin.Effect) bool { return e.CreatedAt.UnixMicro() > p.pins.Last })
	}
	for _, e := range plan.Effects {
		p.pins.Last = max(p.pins.Last, e.CreatedAt.UnixMicro())
	}
	return plan, err
}

func (retryEffects) describe(retry admin.RetryEffectsPlan) Plan {
	if len(retry.Effects) == 0 {
		return Plan{Summary: "No effect matches.", Idle: true}
	}
	var basis []string
	for _, e := range retry.Effects {
		basis = append(basis, e.Key, string(e.State))
	}
	plan := Plan{Summary: "Make " + prose.Plural(len(retry.Effects), "effect") + " due now.", Count: int64(len(retry.Effects)), basis: basis}
	if retry.More {
		plan.notef("These are the oldest; do this again for the rest.")
	}
	if plan.Destructive = retry.Unknown() > 0; plan.Destructive {
		plan.warnf("The provider is called again for %s. If an earlier call landed, or still does, it may act twice: ask it first.",
			prose.Plural(retry.Unknown(), "unknown effect"))
	}
	return plan
}

func (retryEffects) run(ctx context.Context, j *job, plan admin.RetryEffectsPlan) (effectsRetried, string, error) {
	count, err := j.admin.RetryEffects(ctx, j.by, plan, j.stage("effects retried"))
	return effectsRetried{count}, fmt.Sprintf("Made %s due now, for a runner to take.", prose.Plural(count, "effect")), err
}

type resolveEffect struct {
	Key    string  `json:"key"`
	As     string  `json:"as" doc:"succeeded if the provider acted, or declined if it did not and never will."`
	Answer *string `json:"answer" doc:"The answer's body, if the follow-up reads one."`
}

func (r resolveEffect) plan(ctx context.Context, p *planning) (admin.ResolvePlan, error) {
	as := admin.EffectState(strings.ToLower(strings.TrimSpace(r.As)))
	answer := admin.EffectAnswer{Declined: as == admin.EffectDeclined}
	if answer.State() != as {
		return admin.ResolvePlan{}, badRequestf("as must be succeeded or declined.")
	}
	if r.Answer != nil {
		answer.Body = []byte(*r.Answer)
	}
	return p.admin.PlanResolve(ctx, strings.TrimSpace(r.Key), answer)
}

func (resolveEffect) describe(resolve admin.ResolvePlan) Plan {
	e := resolve.Effect
	plan := Plan{Summary: fmt.Sprintf("Resolve the %s %s %s as %s.", e.State, e.Kind, e.Key, resolve.Answer.State()), Destructive: true, Count: 1, basis: e.State}
	if len(e.Payload) > 0 {
		plan.notef("Its payload begins: %s", safetext.Escape(string(e.Payload[:min(len(e.Payload), 200)])))
	}
	plan.warnf("Its follow-up then commits, and that cannot be undone.")
	return plan
}

func (resolveEffect) run(ctx context.Context, j *job, plan admin.ResolvePlan) (admin.Resolved, string, error) {
	done := admin.Resolved{Key: plan.Effect.Key, As: plan.Answer.State()}
	return done, fmt.Sprintf("Resolved %s as %s. A runner commits the follow-up.", done.Key, done.As), j.admin.Resolve(ctx, j.by, plan)
}

type pauseEffects struct {
	Restored bool `json:"restored" doc:"The database was restored from a backup, so calls may have been made that it does not know of."`
}

type effectsPaused struct {
	Paused bool `json:"paused"`
}

func (pauseEffects) plan(context.Context, *planning) (struct{}, error) { return struct{}{}, nil }

func (p pauseEffects) describe(struct{}) Plan {
	plan := Plan{Summary: "Stop runners from claiming effects."}
	plan.notef("Attempts under way run to their end. New effects are recorded, and wait.")
	if p.Restored {
		plan.warnf("As after a restore, resuming will take every unfinished effect as one that may have reached its provider.")
	}
	return plan
}

func (p pauseEffects) run(ctx context.Context, j *job, _ struct{}) (effectsPaused, string, error) {
	return effectsPaused{true}, "Effects are paused.", j.admin.PauseEffects(ctx, j.by, p.Restored)
}

type resumeEffects struct{}

func (resumeEffects) plan(ctx context.Context, p *planning) (admin.ResumeEffectsPlan, error) {
	return p.admin.PlanResumeEffects(ctx)
}

func (resumeEffects) describe(resume admin.ResumeEffectsPlan) Plan {
	pause := resume.Pause
	if pause == nil {
		return Plan{Summary: "Effects are running.", Idle: true}
	}
	plan := Plan{Summary: "Let runners claim effects again.", Destructive: pause.LostFrom != nil}
	plan.notef("They have been paused since %s: %s", formatTime(pause.Since), pause.Why())
	if pause.LostFrom != nil {
		plan.warnf("Calls made since %s may be missing from this database. So each unfinished effect, and each that an earlier message makes again, "+
			"is looked up or repeated under its key where that is safe, and otherwise stops as unknown.", formatTime(*pause.LostFrom))
		plan.warnf("Calls for lost HTTP requests are known only to the provider: compare with its records.")
	}
	return plan
}

func (resumeEffects) run(ctx context.Context, j *job, plan admin.ResumeEffectsPlan) (effectsPaused, string, error) {
	return effectsPaused{false}, "Effects are running.", j.admin.ResumeEffects(ctx, j.by, plan)
}
