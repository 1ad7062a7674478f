package inbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

// instruments are the inbox's metrics, spans and log lines.
type instruments struct {
	logger   *slog.Logger
	tracer   trace.Tracer
	watchdog *txn.Watchdog

	operations, unknownCommits, pruned metric.Int64Counter
	duration                           metric.Float64Histogram

	consumer  metric.MeasurementOption
	byOutcome [outcomes]metric.MeasurementOption
}

func newInstruments(config Config) (*instruments, error) {
	name := attribute.String("consumer", config.Consumer)
	i := &instruments{logger: config.Logger, tracer: telemetry.Tracer(config.TracerProvider), consumer: metric.WithAttributes(name)}
	meter := telemetry.Meter(config.MeterProvider)
	var errs [5]error
	i.watchdog, errs[4] = txn.NewWatchdog(txn.WatchdogConfig{
		Code: "request", Owner: name, Logger: config.Logger.With("consumer", config.Consumer), Meter: meter,
	})
	i.operations, errs[0] = meter.Int64Counter("oncepost.inbox.operations", metric.WithUnit("{operation}"),
		metric.WithDescription("Calls that run an operation once, by outcome."))
	i.unknownCommits, errs[1] = meter.Int64Counter("oncepost.inbox.unknown_commits", metric.WithUnit("{commit}"),
		metric.WithDescription("Commits whose outcome was unknown, whether or not they were then settled."))
	i.pruned, errs[2] = meter.Int64Counter("oncepost.inbox.pruned", metric.WithUnit("{receipt}"),
		metric.WithDescription("Expired receipts removed."))
	i.duration, errs[3] = meter.Float64Histogram("oncepost.inbox.duration", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Time to run an operation once, waits and retries included."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	// Series start at zero, so that an alert sees the first unknown outcome as a rise.
	i.unknownCommits.Add(context.Background(), 0, i.consumer)
	for outcome := range Outcome(outcomes) {
		i.byOutcome[outcome] = metric.WithAttributes(name, attribute.Stringer("outcome", outcome))
		i.operations.Add(context.Background(), 0, i.byOutcome[outcome])
	}
	return i, nil
}

// startOperation starts the span of one Do. The function that it returns records the outcome and ends the span.
func (i *instruments) startOperation(ctx context.Context, id identity.Identity) (context.Context, func(Report)) {
	started := time.Now()
	ctx, span := i.tracer.Start(ctx, "inbox "+id.Consumer)
	return ctx, func(report Report) {
		i.operations.Add(ctx, 1, i.byOutcome[report.Outcome])
		i.duration.Record(ctx, time.Since(started).Seconds(), i.byOutcome[report.Outcome])
		if span.IsRecording() {
			span.SetAttributes(attribute.Stringer("oncepost.outcome", report.Outcome))
			if !errors.Is(report.Cause, ErrInvalid) {
				span.SetAttributes(attribute.String("oncepost.tenant", id.Tenant), attribute.String("messaging.message.id", id.MessageID))
			}
			if report.Cause != nil {
				span.SetStatus(codes.Error, safetext.Error(report.Cause))
			}
		}
		span.End()
	}
}

func (i *instruments) recordUnknownCommit(ctx context.Context, id identity.Identity, cause error) {
	i.unknownCommits.Add(ctx, 1, i.consumer)
	trace.SpanFromContext(ctx).AddEvent("unknown commit")
	i.logger.WarnContext(ctx, "a commit's outcome is unknown; claiming its identity again to settle it",
		"consumer", id.Consumer, "tenant", id.Tenant, "message_id", id.MessageID, "error", safetext.Error(cause))
}
