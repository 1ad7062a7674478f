// Package telemetry gives each component its logger, meter and tracer, and
// carries a trace through a table.
package telemetry

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

const scope = "github.com/oncepost/oncepost"

// TraceParentHeader is the W3C header that carries a trace.
const TraceParentHeader = "traceparent"

// Seconds are histogram bounds for durations, from the messaging conventions.
var Seconds = metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)

// Logger falls back to slog's default: a paused partition must be heard.
func Logger(logger *slog.Logger) *slog.Logger {
	if logger == nil {
		return slog.Default()
	}
	return logger
}

// Meter records nothing if provider is nil.
func Meter(provider metric.MeterProvider) metric.Meter {
	if provider == nil {
		provider = metricnoop.NewMeterProvider()
	}
	return provider.Meter(scope)
}

// Tracer records nothing if provider is nil, and still passes a caller's trace on.
func Tracer(provider trace.TracerProvider) trace.Tracer {
	if provider == nil {
		provider = tracenoop.NewTracerProvider()
	}
	return provider.Tracer(scope)
}

// TraceParent returns the W3C form of the span in ctx, or "" if there is none.
func TraceParent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier.Get(TraceParentHeader)
}

// WithTraceParent continues the trace that traceParent names, if it names one.
func WithTraceParent(ctx context.Context, traceParent string) context.Context {
	if traceParent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{TraceParentHeader: traceParent})
}
