package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
)

type (
	// Effect is an effect without its bytes.
	Effect = effectstore.Summary
	// EffectDetail is all that is known of one.
	EffectDetail = effectstore.Story
	// EffectState is where an effect stands.
	EffectState = effectstore.State
	// EffectCount is the effects in one state.
	EffectCount = effectstore.Count
	// EffectAnswer is what an operator learnt from the provider.
	EffectAnswer = effectstore.Answer
	// EffectsPause is why no effect is being claimed.
	EffectsPause = effectstore.Pause
)

// The states that an operator takes an effect from or to.
const (
	EffectUnknown   = effectstore.Unknown
	EffectSucceeded = effectstore.Succeeded
	EffectDeclined  = effectstore.Declined
)

// EffectStates are all of them, the most urgent first.
var EffectStates = effectstore.States

const (
	// EffectLimit is where counting and listing effects stop.
	EffectLimit = effectstore.CountLimit
	// effectRetryLimit is how many effects one retry takes by filter.
	effectRetryLimit = 10_000
	// effectRetryFailures is how many failures end a retry.
	effectRetryFailures = 10
)

// EffectFilter chooses effects.
type EffectFilter struct {
	// States are by default those of unfinished effects.
	States []EffectState
	// Kind matches all if it is empty.
	Kind string
}

func (f EffectFilter) stored(limit int) effectstore.Filter {
	if len(f.States) == 0 {
		f.States = append(slices.Clone(effectstore.OpenStates), effectstore.Scheduled)
	}
	return effectstore.Filter{States: f.States, Kind: f.Kind, Limit: limit}
}

// Effects passes up to limit effects to visit, oldest first, and reports whether there are more.
func (a *Admin) Effects(ctx context.Context, filter EffectFilter, limit int, visit func(Effect) error) (more bool, err error) {
	if limit < 1 || limit > EffectLimit {
		return false, invalidf("--limit must be 1 to %d", EffectLimit)
	}
	return a.effects.List(ctx, a.pool, filter.stored(limit), visit)
}

// Effect returns an effect with its bytes and the history of its attempts.
func (a *Admin) Effect(ctx context.Context, key string) (EffectDetail, error) {
	effect, err := a.effects.Story(ctx, a.pool, key)
	if errors.Is(err, effectstore.ErrMissing) {
		err = notFoundf("%w", err)
	}
	return effect, err
}

// RetryEffectsPlan is the effects that would be made due, in the states that they were seen in.
type RetryEffectsPlan struct {
	Effects []Effect
	// More says that these are only the oldest of the matches.
	More bool
}

// Unknown counts the effects for which the provider may have acted already, and so may act twice.
func (p RetryEffectsPlan) Unknown() (count int) {
	for _, e := range p.Effects {
		if e.State == EffectUnknown {
			count++
		}
	}
	return count
}

// PlanRetryEffects takes either keys, or a filter that names its states.
func (a *Admin) PlanRetryEffects(ctx context.Context, keys []string, filter EffectFilter) (plan RetryEffectsPlan, err error) {
	byKeys := len(keys) > 0 && len(filter.States) == 0 && filter.Kind == ""
	byFilter := len(keys) == 0 && len(filter.States) > 0
	if !byKeys && !byFilter {
		return plan, invalidf("say which effects: give either their keys, or --state (and --kind, to narrow it)")
	}
	if byFilter {
		plan.More, err = a.Effects(ctx, filter, effectRetryLimit, func(e Effect) error {
			e.Detail = "" // it can be long, and a retry has no use for it
			plan.Effects = append(plan.Effects, e)
			return nil
		})
		return plan, err
	}
	for _, key := range distinct(keys) {
		effect, err := a.Effect(ctx, key)
		if err != nil {
			return RetryEffectsPlan{}, fmt.Errorf("nothing was changed: %w", err)
		}
		plan.Effects = append(plan.Effects, effect.Summary)
	}
	return plan, nil
}

// RetryEffects makes the effects due now, each in its own transaction, and counts
// them. One that is no longer in the state that was seen is left alone, as a failure.
func (a *Admin) RetryEffects(ctx context.Context, by By, plan RetryEffectsPlan, progress Progress) (retried int64, err error) {
	var failures []error
	for _, e := range plan.Effects {
		err := txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) error { return a.effects.Retry(ctx, tx, by, e.Key, e.State) })
		if err == nil {
			retried++
			progress.report(retried)
		} else if failures = append(failures, err); len(failures) == effectRetryFailures {
			break
		}
	}
	if len(failures) > 0 {
		return retried, fmt.Errorf("retried %d of %d: %w", retried, len(plan.Effects), errors.Join(failures...))
	}
	return retried, nil
}

// ResolvePlan is an effect with the answer that it would be given.
type ResolvePlan struct {
	Effect EffectDetail
	Answer EffectAnswer
}

// Resolved reports an effect that was given its answer.
type Resolved struct {
	Key string      `json:"key"`
	As  EffectState `json:"resolved_as"`
}

// PlanResolve reads the effect.
func (a *Admin) PlanResolve(ctx context.Context, key string, answer EffectAnswer) (ResolvePlan, error) {
	effect, err := a.Effect(ctx, key)
	return ResolvePlan{Effect: effect, Answer: answer}, err
}

// Resolve stores the answer, for a runner to commit its follow-up. It refuses an
// effect that has an answer, or that a runner is working on.
func (a *Admin) Resolve(ctx context.Context, by By, plan ResolvePlan) error {
	return txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) error {
		return a.effects.Resolve(ctx, tx, by, plan.Effect.Key, plan.Answer)
	})
}

// EffectsPaused returns nil while effects run.
func (a *Admin) EffectsPaused(ctx context.Context) (*EffectsPause, error) {
	return a.effects.Paused(ctx, a.pool)
}

// PauseEffects stops runners from claiming effects. Set restored if the database
// came from a backup, and so may not know of every call that was made.
func (a *Admin) PauseEffects(ctx context.Context, by By, restored bool) error {
	return txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) error { return a.effects.Pause(ctx, tx, by, restored) })
}

// ResumeEffectsPlan is the pause that would end.
type ResumeEffectsPlan struct {
	// Pause is nil if effects are running. Its LostFrom is set after a restore.
	Pause *EffectsPause
}

// PlanResumeEffects reads the pause.
func (a *Admin) PlanResumeEffects(ctx context.Context) (ResumeEffectsPlan, error) {
	pause, err := a.EffectsPaused(ctx)
	return ResumeEffectsPlan{Pause: pause}, err
}

// ResumeEffects changes nothing if a restore was detected after the plan was made.
func (a *Admin) ResumeEffects(ctx context.Context, by By, plan ResumeEffectsPlan) error {
	if plan.Pause == nil {
		return nil
	}
	return txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) error { return a.effects.Resume(ctx, tx, by, *plan.Pause) })
}
