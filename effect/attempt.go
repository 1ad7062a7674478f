package effect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

// attempt is the work on one claim: find the answer, then record what happened.
type attempt struct {
	*Runner
	kind    *kind
	claimed effectstore.Claim
	// asked is just before the claim, on this process's clock.
	asked time.Time
	lease *lease
	// calling ends when a shutdown's grace does.
	calling context.Context
	// steps is what happened, for the effect's history.
	steps []string
}

func (r *Runner) begin(calling context.Context, claim effectstore.Claim, asked time.Time) *attempt {
	a := &attempt{
		Runner: r, kind: r.kinds[claim.Kind], claimed: claim, asked: asked, calling: calling,
		lease: newLease(calling, claim.Token, asked.Add(r.config.Lease)),
	}
	a.kind.busy.Add(1)
	r.leases.add(claim.Key, a.lease)
	return a
}

// run records under ctx, which outlasts the lease: an answer is worth keeping however late.
func (a *attempt) run(ctx context.Context) {
	defer a.free()
	ctx, span := a.tracer.Start(telemetry.WithTrace(ctx, a.claimed.Trace), "effect "+a.kind.Name,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(kindKey.String(a.kind.Name),
			attribute.String("oncepost.effect.key", a.claimed.Key), attribute.Int("oncepost.effect.attempt", a.claimed.Number)))
	defer span.End()

	end := effectstore.Ending{Answer: a.claimed.Answer}
	if end.Answer == nil {
		end = a.seekAnswer(trace.ContextWithSpan(a.lease.ctx, span))
	}
	outcome := a.record(ctx, end)

	a.metrics.attempted(ctx, a.kind.Name, outcome)
	span.SetAttributes(outcomeKey.String(string(outcome)))
	if end.Answer == nil || outcome != finished(*end.Answer) {
		span.SetStatus(codes.Error, a.detail())
	}
	a.log(ctx, outcome)
}

func (a *attempt) free() {
	a.leases.drop(a.claimed.Key)
	a.kind.busy.Add(-1)
	if a.kind.backlog.Load() {
		select {
		case a.freed <- struct{}{}:
		default:
		}
	}
}

// seekAnswer calls the provider only if it cannot then act twice.
func (a *attempt) seekAnswer(ctx context.Context) effectstore.Ending {
	provider := a.kind.Provider
	if a.claimed.Ambiguous == nil {
		return a.ending(a.ask(ctx, "call", provider.Call))
	}
	ctx = asRepeat(ctx)
	if a.claimed.Tries > a.kind.MaxAttempts {
		return a.giveUp("the last attempt that is allowed has no recorded end")
	}
	if provider.Lookup != nil {
		answer, err := a.ask(ctx, "lookup", provider.Lookup)
		if err == nil || askedWait(err) > 0 || !a.keyHonoured() {
			return a.ending(answer, err)
		}
	} else if !a.keyHonoured() {
		return a.giveUp("an earlier call may have landed, and it is not safe to repeat")
	}
	return a.ending(a.ask(ctx, "call", provider.Call))
}

// keyHonoured reports whether a call made now would end while the provider
// still remembers the earliest one that it may have got.
func (a *attempt) keyHonoured() bool {
	age := time.Since(a.asked)
	if a.claimed.Ambiguous != nil {
		age += max(*a.claimed.Ambiguous, 0)
	}
	return age < a.kind.Provider.usableLifetime()-a.kind.Timeout
}

func (a *attempt) ask(ctx context.Context, step string, send func(context.Context, Effect) (Answer, error)) (answer Answer, err error) {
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
	err = txn.Protect(func() (err error) {
		answer, err = send(ctx, effect)
		return err
	})
	a.metrics.asked(ctx, a.kind.Name, step, time.Since(started))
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

// ending decides what follows the attempt's last request.
func (a *attempt) ending(answer Answer, err error) effectstore.Ending {
	if err == nil {
		// Whoever took over may have called again and been paid, which a late decline does not know.
		return effectstore.Ending{Answer: (*effectstore.Answer)(&answer), OnlyIfLeased: answer.Declined && a.kind.Provider.KeyLifetime > 0}
	}
	end := effectstore.Ending{Outcome: effectstore.Ambiguous, Wait: max(a.kind.backoff(a.claimed.Number), askedWait(err))}
	switch {
	case wasNotSent(err):
		// This says nothing of earlier attempts: the store keeps their ambiguity.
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

func (a *attempt) giveUp(why string) effectstore.Ending {
	a.note("%s", why)
	return effectstore.Ending{Outcome: effectstore.GaveUp}
}

// effect is a copy, so that the call cannot change what the follow-up sees.
func (a *attempt) effect() Effect {
	return Effect{Kind: a.claimed.Kind, Key: a.claimed.Key, Payload: bytes.Clone(a.claimed.Payload)}
}

func (a *attempt) note(format string, args ...any) {
	a.steps = append(a.steps, fmt.Sprintf(format, args...))
}

func (a *attempt) detail() string { return strings.Join(a.steps, "; ") }

func (a *attempt) log(ctx context.Context, outcome effectstore.Outcome) {
	about := []any{"kind", a.kind.Name, "key", a.claimed.Key, "attempt", a.claimed.Number, "outcome", outcome, "detail", a.detail()}
	switch outcome {
	case effectstore.GaveUp:
		a.logger.ErrorContext(ctx, "an effect is unknown and needs an operator; see "+a.store.ShowCommand(a.claimed.Key), about...)
		return
	case fenced, unrecorded:
		a.logger.WarnContext(ctx, "an attempt could not record its end", about...)
		return
	case effectstore.NotSent, effectstore.Ambiguous, effectstore.NotFound, effectstore.FollowUpFailed:
		// These come by the thousand in an outage, and each is in its effect's history.
		a.kind.failures.Failed(fmt.Errorf("effect %s: %s", a.claimed.Key, a.detail()))
	default:
		a.kind.failures.Succeeded()
	}
	a.logger.DebugContext(ctx, "an attempt ended", about...)
}
