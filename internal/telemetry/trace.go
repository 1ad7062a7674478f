package telemetry

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// The W3C headers that carry a trace.
const (
	TraceParentHeader = "traceparent"
	TraceStateHeader  = "tracestate"
)

// W3C asks that this much of a tracestate is passed on, and that members over
// the second size are the first to go.
const (
	maxTraceState    = 512
	largeStateMember = 128
)

// Trace is a place in a trace, as the values of the two headers. Either can be empty.
type Trace struct{ Parent, State string }

// TraceOf returns the span in ctx, or the zero value if there is none.
func TraceOf(ctx context.Context) Trace {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return Trace{}
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return Trace{Parent: carrier.Get(TraceParentHeader), State: truncateState(carrier.Get(TraceStateHeader))}
}

// HTTPTrace reads a request's trace. Its state can be spread over several headers.
func HTTPTrace(header http.Header) Trace {
	return Trace{Parent: header.Get(TraceParentHeader), State: strings.Join(header.Values(TraceStateHeader), ",")}
}

// WithTrace continues the trace, if Parent names one. A malformed State is left out.
func WithTrace(ctx context.Context, t Trace) context.Context {
	if t.Parent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{TraceParentHeader: t.Parent, TraceStateHeader: t.State})
}

// truncateState drops whole members from the end, large ones first, until the rest fit.
func truncateState(state string) string {
	if len(state) <= maxTraceState {
		return state
	}
	members, size := strings.Split(state, ","), len(state)
	for _, over := range []int{largeStateMember, 0} {
		for i := len(members) - 1; i >= 0 && size > maxTraceState; i-- {
			if len(members[i]) > over {
				size -= len(members[i]) + len(",")
				members = slices.Delete(members, i, i+1)
			}
		}
	}
	return strings.Join(members, ",")
}
