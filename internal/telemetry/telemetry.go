// Package telemetry gives each component its logger, meter and tracer, and
// turns a trace into text that a table or a header can carry.
package telemetry

import (
	"log/slog"

	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

const scope = "github.com/oncepost/oncepost"

// Seconds are histogram bounds for durations, from the messaging conventions.
var Seconds = metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)

// Logger falls back to slog's default, not to silence, so that a warning such as
// a paused partition is seen without any set-up.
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
