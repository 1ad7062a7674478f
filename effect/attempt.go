package effect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

// attempt is one try at a claimed effect: get the provider's answer, then record what happened.
type attempt struct {
	runner  *Runner
	kind    *kind
	claimed effectstore.ClaimedEffect
	// claimedAt is just before the claim was sent, on this process's clock.
	claimedAt time.Time
	lease     *lease
	// calling ends ShutdownGrace after Run's context does.
	calling context.Context
	// steps is what happened, for the effect's history.
	steps []string
	// late gets the reply of a request that was abandoned. It is nil if none was.
	late <-chan reply
}

func (r *Runner) newAttempt(calling context.Context, claimed effectstore.ClaimedEffect, claimedAt time.Time) *attempt {
	a := &attempt{
		runner: r, kind: r.kinds[claimed.Kind], claimed: claimed, claimedAt: claimedAt, calling: calling,
		lease: newLease(calling, claimed.Token, claimedAt.Add(r.config.Lease)),
	}
	a.kind.busy.Add(1)
	r.leases.add(claimed.Key, a.lease)
	return a
}

// run calls the provider under the lease's context, but records under ctx, which
// lasts longer: an answer is worth storing even after the lease is lost.
func (a *attempt) run(ctx context.Context) {
	defer a.freeSlot()
	ctx, span := a.runner.instruments.startAttempt(ctx, a.claimed)
	defer span.End()

	end := effectstore.AttemptEnd{Answer: a.claimed.Answer}
	switch {
	case end.Answer != nil:
	case a.hasWork():
		end.Answer = &effectstore.Answer{} // it is stored only if the work commits
	case a.kind.isLocal():
		end = a.declineCancelled()
	default:
		end = a.getAnswer(trace.ContextWithSpan(a.lease.ctx, span))
	}
	outcome := a.record(ctx, end)
	if a.late != nil && end.Answer == nil {
		go a.keepLateAnswer(ctx)
	}

	detail := a.detail()
	a.runner.instruments.endAttempt(ctx, a.claimed, outcome, detail, end.Answer != nil && outcome == finished(*end.Answer))
	a.runner.instruments.logAttempt(ctx, a.claimed, outcome, detail)
}

func (a *attempt) freeSlot() {
	a.runner.leases.drop(a.claimed.Key)
	a.kind.busy.Add(-1)
	if a.kind.saturated.Load() {
		select {
		case a.runner.slotFreed <- struct{}{}:
		default:
		}
	}
}

// getAnswer calls the provider if no earlier call can have reached it, or if it will
// recognise the key. Otherwise it only looks the key up, or gives up.
func (a *attempt) getAnswer(ctx context.Context) effectstore.AttemptEnd {
	provider := a.kind.Provider
	if a.claimed.AmbiguousFor == nil {
		if a.claimed.AfterRestore && provider.Lookup != nil {
			// No call from before the restore can still be on its way, so this once "not found" is proof.
			switch answer, err := a.request(asRepeat(ctx), "lookup", provider.Lookup); {
			case err == nil:
				return a.endAfter(answer, nil)
			case !errors.Is(err, ErrNotFound):
				return a.endAfter(answer, NotSent(err))
			}
		}
		if a.claimed.Cancelled {
			return a.declineCancelled()
		}
		return a.endAfter(a.request(ctx, "call", provider.Call))
	}
	ctx = asRepeat(ctx)
	if a.claimed.Tries > a.kind.MaxAttempts {
		return a.giveUp("the last attempt that is allowed has no recorded end")
	}
	if provider.Lookup != nil {
		answer, err := a.request(ctx, "lookup", provider.Lookup)
		if err == nil || requestedWait(err) > 0 || !a.keyHonoured() {
			return a.endAfter(answer, err)
		}
	} else if !a.keyHonoured() {
		return a.giveUp("an earlier call may have landed, and it is not safe to repeat")
	}
	return a.endAfter(a.request(ctx, "call", provider.Call))
}

// hasWork reports whether this is a local job that is still wanted, and that no operator has resolved.
func (a *attempt) hasWork() bool {
	return a.kind.isLocal() && a.claimed.Answer == nil && !a.claimed.Cancelled
}

// declineCancelled ends an effect whose cancel came too late to be sure, and for which no call turns out to have been sent.
func (a *attempt) declineCancelled() effectstore.AttemptEnd {
	a.note("not made: it was cancelled")
	return effectstore.AttemptEnd{Answer: &effectstore.Answer{Declined: true}, OnlyIfLeased: true}
}

// keyHonoured reports whether a call made now would end while the provider
// still remembers the earliest one that it may have got.
func (a *attempt) keyHonoured() bool {
	age := time.Since(a.claimedAt)
	if a.claimed.AmbiguousFor != nil {
		age += max(*a.claimed.AmbiguousFor, 0)
	}
	return age < a.kind.Provider.usableLifetime()-a.kind.Timeout
}

// request makes one call or look-up, within the kind's timeout, and notes its result.
func (a *attempt) request(ctx context.Context, step string, send func(context.Context, Effect) (Answer, error)) (answer Answer, err error) {
	if err := a.lease.err(); err != nil {
		a.note("%s not made: %s", step, err)
		return answer, NotSent(err)
	}
	effect := a.effect()
	if failpoint.Sabotaged(failpoint.FreshEffectKey) {
		effect.Key = uuid.NewString()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, a.kind.Timeout, fmt.Errorf("no answer within %s", a.kind.Timeout))
	defer cancel()
	started := time.Now()
	answer, err = a.watchRequest(ctx, step, func() (Answer, error) { return send(ctx, effect) })
	a.runner.instruments.timeRequest(ctx, a.kind.Name, step, time.Since(started))
	if err == nil {
		failpoint.Reach(failpoint.EffectAfterReply)
		a.note("%s: %s", step, effectstore.Answer(answer).State())
		return answer, nil
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	a.note("%s: %s", step, safetext.Error(err))
	return answer, err
}

// endAfter decides how the attempt ends, from the result of its last request.
func (a *attempt) endAfter(answer Answer, err error) effectstore.AttemptEnd {
	if err == nil {
		if len(answer.Body) > maxAnswer {
			a.note("the answer's body of %d bytes is over the limit of %d, and was left out", len(answer.Body), maxAnswer)
			answer.Body = nil
		}
		// If the lease was lost, another runner may have called again and succeeded. A decline is then out of date.
		return effectstore.AttemptEnd{Answer: (*effectstore.Answer)(&answer), OnlyIfLeased: answer.Declined && a.kind.Provider.KeyLifetime > 0}
	}
	end := effectstore.AttemptEnd{Outcome: effectstore.Ambiguous, Wait: max(a.kind.backoff(a.claimed.Number), requestedWait(err))}
	switch {
	case wasNotSent(err):
		// An earlier attempt may still have reached the provider; the store remembers that.
		end.Outcome = effectstore.NotSent
	case a.kind.Provider.Lookup == nil && !a.keyHonoured():
		return a.giveUp("the call may have landed, and it is not safe to repeat")
	case a.claimed.Tries >= a.kind.MaxAttempts:
		return a.giveUp(fmt.Sprintf("no final answer in %d attempts", a.claimed.Tries))
	case errors.Is(err, ErrNotFound):
		end.Outcome = effectstore.NotFound
	}
	return end
}

func (a *attempt) giveUp(why string) effectstore.AttemptEnd {
	a.note("%s", why)
	return effectstore.AttemptEnd{Outcome: effectstore.GaveUp}
}

// effect is a copy, so that the call cannot change what the follow-up sees.
func (a *attempt) effect() Effect {
	return Effect{Kind: a.claimed.Kind, Key: a.claimed.Key, Name: a.claimed.Name, Payload: bytes.Clone(a.claimed.Payload)}
}

func (a *attempt) note(format string, args ...any) {
	a.steps = append(a.steps, fmt.Sprintf(format, args...))
}

func (a *attempt) detail() string { return strings.Join(a.steps, "; ") }
