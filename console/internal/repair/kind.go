// Package repair carries out repairs for the API and the pages, as plan, reason, run and result.
//
// No plan is kept. Its token has a digest of what was shown, and confirming plans again and compares,
// so any console can take the confirmation. The token also names the run, whose row in PostgreSQL only
// one submission can insert.
package repair

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/params"
)

// Kind is a repair, named as its command is.
type Kind string

// The kinds.
const (
	QuarantineRetry   Kind = "quarantine-retry"
	QuarantineDiscard Kind = "quarantine-discard"
	QuarantineEdit    Kind = "quarantine-edit"
	ConsumerSeek      Kind = "consumer-seek"
	ConsumerAcceptGap Kind = "consumer-accept-gap"
	ConsumerResume    Kind = "consumer-resume"
	ConsumerRename    Kind = "consumer-rename"
	ConsumerBind      Kind = "consumer-bind"
	ConsumerReset     Kind = "consumer-reset"
	ConsumerRemove    Kind = "consumer-remove"
	OutboxRetry       Kind = "outbox-retry"
	OutboxDiscard     Kind = "outbox-discard"
	OutboxVerify      Kind = "outbox-verify"
	OutboxRepublish   Kind = "outbox-republish"
	OutboxAcceptLoss  Kind = "outbox-accept-loss"
	TimerCancel       Kind = "timer-cancel"
	TimerFire         Kind = "timer-fire"
	EffectRetry       Kind = "effect-retry"
	EffectResolve     Kind = "effect-resolve"
	EffectPause       Kind = "effect-pause"
	EffectResume      Kind = "effect-resume"
	DatabaseReplace   Kind = "database-replace"
	DatabaseDetach    Kind = "database-detach"
	Prune             Kind = "prune"
	Erase             Kind = "erase"
)

// Definitions has every kind.
var Definitions = []Definition{
	define(QuarantineRetry, retryRecords{}),
	define(QuarantineDiscard, discardRecords{}),
	define(QuarantineEdit, editRecord{}),
	define(ConsumerSeek, seek{}),
	define(ConsumerAcceptGap, acceptGap{}),
	define(ConsumerResume, resume{}),
	define(ConsumerRename, rename{}),
	define(ConsumerBind, bind{}),
	define(ConsumerReset, resetConsumer{}),
	define(ConsumerRemove, removeConsumer{}),
	define(OutboxRetry, retryHolds{}),
	define(OutboxDiscard, discardEvents{}),
	define(OutboxVerify, verify{}),
	define(OutboxRepublish, republish{}),
	define(OutboxAcceptLoss, acceptLoss{}),
	define(TimerCancel, cancelTimer{}),
	define(TimerFire, fireTimer{}),
	define(EffectRetry, retryEffects{}),
	define(EffectResolve, resolveEffect{}),
	define(EffectPause, pauseEffects{}),
	define(EffectResume, resumeEffects{}),
	define(DatabaseReplace, replaceDatabase{}),
	define(DatabaseDetach, detachDatabase{}),
	define(Prune, prune{}),
	define(Erase, erase{}),
}

// Roles are those that a viewer needs, all together, to plan it and to start it.
func (k Kind) Roles() []access.Role {
	switch k {
	case OutboxVerify:
		return []access.Role{access.Read}
	case QuarantineEdit:
		return []access.Role{access.Repair, access.Payloads}
	}
	return []access.Role{access.Repair}
}

// ChangesNothing is true of a check that runs as a repair only because it is long. It needs no reason.
func (k Kind) ChangesNothing() bool { return k == OutboxVerify }

// steps are the methods of a repair's arguments.
type steps[AdminPlan, Result any] interface {
	plan(context.Context, *planning) (AdminPlan, error)
	// describe gets the plan as the viewer may see it.
	describe(AdminPlan) Plan
	// run also says what happened, in a sentence or two with no stored content.
	run(context.Context, *job, AdminPlan) (Result, string, error)
}

// Definition is what a kind takes and gives.
type Definition struct {
	Kind                         Kind
	Arguments, AdminPlan, Result reflect.Type

	prepare func(ctx context.Context, p *planning, arguments any) (prepared, error)
}

// prepared is a plan as it is shown, with the call that carries it out.
type prepared struct {
	Plan
	run func(context.Context, *job) (result any, summary string, err error)
}

func define[Arguments steps[AdminPlan, Result], AdminPlan, Result any](kind Kind, _ Arguments) Definition {
	prepare := func(ctx context.Context, p *planning, untyped any) (prepared, error) {
		arguments := *untyped.(*Arguments)
		plan, err := arguments.plan(ctx, p)
		if err != nil {
			return prepared{}, err
		}
		return prepared{arguments.describe(access.Redact(p.viewer, plan)), func(ctx context.Context, j *job) (any, string, error) {
			result, summary, err := arguments.run(ctx, j, plan)
			return access.Redact(access.Viewer{}, result), summary, err // it is stored, for any viewer
		}}, nil
	}
	return Definition{kind, reflect.TypeFor[Arguments](), reflect.TypeFor[AdminPlan](), reflect.TypeFor[Result](), prepare}
}

// Request is a kind of repair with its arguments.
type Request struct {
	definition Definition
	arguments  any
}

// Kind returns the request's.
func (r Request) Kind() Kind { return r.definition.Kind }

// NewRequest has fill set the arguments, given a pointer to their struct.
func NewRequest(kind Kind, fill func(arguments any) error) (Request, error) {
	i := slices.IndexFunc(Definitions, func(d Definition) bool { return d.Kind == kind })
	if i < 0 {
		return Request{}, access.Problemf(http.StatusNotFound, "There is no repair %.100q.", kind)
	}
	request := Request{Definitions[i], reflect.New(Definitions[i].Arguments).Interface()}
	return request, fill(request.arguments)
}

// FromForm reads the arguments from a form, apart from its reason and plan.
func FromForm(kind Kind, form url.Values) (Request, error) {
	arguments := maps.Clone(form)
	delete(arguments, "reason")
	delete(arguments, "plan")
	return NewRequest(kind, func(pointer any) error { return params.Decode(arguments, pointer) })
}

func badRequestf(format string, args ...any) error {
	return access.Problemf(http.StatusBadRequest, format, args...)
}
