package effect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	kindKey    = attribute.Key("kind")
	outcomeKey = attribute.Key("outcome")
)

// instruments are the runner's logs, metrics and traces.
type instruments struct {
	schema pg.Schema
	logger *slog.Logger
	tracer trace.Tracer
	meter  metric.Meter
	// failures has a log for each kind's failed attempts.
	failures map[string]*outage.Log

	attempts, commits metric.Int64Counter
	requests          metric.Float64Histogram
	gauges            atomic.Pointer[gaugeValues] // nil while the runner is not running
}

// gaugeValues are read from the database at intervals, so that a scrape costs it nothing.
type gaugeValues struct {
	counts    []effectstore.Count
	scheduled int64
	pause     *effectstore.Pause
}

func newInstruments(config Config, schema pg.Schema) (*instruments, error) {
	in := &instruments{
		schema: schema, logger: telemetry.Logger(config.Logger).With("component", "effect"),
		tracer: telemetry.Tracer(config.TracerProvider), failures: map[string]*outage.Log{},
	}
	for _, k := range config.Kinds {
		in.failures[k.Name] = outage.NewLog(in.logger, "effects of kind "+k.Name)
	}
	meter := telemetry.Meter(config.MeterProvider)
	in.meter = meter
	var errs [7]error
	in.attempts, errs[0] = meter.Int64Counter("oncepost.effect.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts at effects, by how they ended."))
	in.commits, errs[1] = meter.Int64Counter("oncepost.effect.commits", metric.WithUnit("{transaction}"),
		metric.WithDescription("Follow-up transactions: committed, rolled_back or unknown."))
	in.requests, errs[2] = meter.Float64Histogram("oncepost.effect.request.duration", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Time that the provider took over a call or a look-up."))
	_, errs[3] = meter.Int64ObservableGauge("oncepost.effect.open", metric.WithUnit("{effect}"),
		metric.WithDescription("Unfinished effects in the schema whose time has come, by state, up to 100,000."),
		metric.WithInt64Callback(in.byState(func(c effectstore.Count) int64 { return c.Count })))
	_, errs[4] = meter.Int64ObservableGauge("oncepost.effect.oldest.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest unfinished effect, by state."),
		metric.WithInt64Callback(in.byState(oldestAge)))
	_, errs[5] = meter.Int64ObservableGauge("oncepost.effect.paused",
		metric.WithDescription("1 while effects are paused."), metric.WithInt64Callback(in.paused))
	_, errs[6] = meter.Int64ObservableGauge("oncepost.effect.scheduled", metric.WithUnit("{effect}"),
		metric.WithDescription("Effects in the schema that wait for their time, up to 100,000."), metric.WithInt64Callback(in.scheduled))
	return in, errors.Join(errs[:]...)
}

func (in *instruments) newWatchdog(kind, code string) (*txn.Watchdog, error) {
	return txn.NewWatchdog(txn.WatchdogConfig{Code: code, Owner: kindKey.String(kind), Logger: in.logger.With("kind", kind), Meter: in.meter})
}

func oldestAge(c effectstore.Count) int64 {
	if c.Oldest == nil {
		return 0
	}
	return max(int64(time.Since(*c.Oldest).Seconds()), 0)
}

func (in *instruments) byState(value func(effectstore.Count) int64) metric.Int64Callback {
	return func(_ context.Context, observer metric.Int64Observer) error {
		if values := in.gauges.Load(); values != nil {
			for _, count := range values.counts {
				observer.Observe(value(count), metric.WithAttributes(attribute.String("state", string(count.State))))
			}
		}
		return nil
	}
}

func (in *instruments) scheduled(_ context.Context, observer metric.Int64Observer) error {
	if values := in.gauges.Load(); values != nil {
		observer.Observe(values.scheduled)
	}
	return nil
}

func (in *instruments) paused(_ context.Context, observer metric.Int64Observer) error {
	if values := in.gauges.Load(); values != nil && values.pause != nil {
		observer.Observe(1)
	} else if values != nil {
		observer.Observe(0)
	}
	return nil
}

// setGauges also logs the start and the end of a pause.
func (in *instruments) setGauges(now gaugeValues) {
	before := in.gauges.Swap(&now)
	switch wasPaused := before != nil && before.pause != nil; {
	case now.pause != nil && !wasPaused:
		in.logger.Warn("effects are paused; see "+in.schema.Command("effect resume"), "reason", safetext.Escape(now.pause.Reason))
	case now.pause == nil && wasPaused:
		in.logger.Info("effects are running again")
	}
}

func (in *instruments) clearGauges() { in.gauges.Store(nil) }

// startAttempt continues the trace that the effect was enqueued in.
func (in *instruments) startAttempt(ctx context.Context, e effectstore.ClaimedEffect) (context.Context, trace.Span) {
	return in.tracer.Start(telemetry.WithTrace(ctx, e.Trace), "effect "+e.Kind,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(kindKey.String(e.Kind),
			attribute.String("oncepost.effect.key", e.Key), attribute.Int("oncepost.effect.attempt", e.Number)))
}

// endAttempt counts the attempt, and gives its outcome to the span in ctx.
func (in *instruments) endAttempt(ctx context.Context, e effectstore.ClaimedEffect, outcome effectstore.Outcome, detail string, effectFinished bool) {
	in.attempts.Add(ctx, 1, metric.WithAttributes(kindKey.String(e.Kind), outcomeKey.String(string(outcome))))
	span := trace.SpanFromContext(ctx)
	span.SetAttributes(outcomeKey.String(string(outcome)))
	if !effectFinished {
		span.SetStatus(codes.Error, detail)
	}
}

func (in *instruments) logAttempt(ctx context.Context, e effectstore.ClaimedEffect, outcome effectstore.Outcome, detail string) {
	about := []any{"kind", e.Kind, "key", e.Key, "attempt", e.Number, "outcome", outcome, "detail", detail}
	switch outcome {
	case effectstore.GaveUp:
		in.logger.ErrorContext(ctx, "an effect is unknown and needs an operator; see "+effectstore.New(in.schema).ShowCommand(e.Key), about...)
		return
	case fenced, unrecorded:
		in.logger.WarnContext(ctx, "an attempt could not record its end", about...)
		return
	case effectstore.NotSent, effectstore.Ambiguous, effectstore.NotFound, effectstore.FollowUpFailed, effectstore.WorkFailed:
		// An outage brings thousands of these, so only a few are logged. Each is in its effect's history.
		in.failures[e.Kind].Failed(fmt.Errorf("effect %s: %s", e.Key, detail))
	default:
		in.failures[e.Kind].Succeeded()
	}
	in.logger.DebugContext(ctx, "an attempt ended", about...)
}

func (in *instruments) logLostAttempt(key string) {
	in.logger.Warn("the database went back in time and has lost an attempt; effects are paused until: "+in.schema.Command("effect resume"), "key", key)
}

func (in *instruments) timeRequest(ctx context.Context, kind, step string, took time.Duration) {
	in.requests.Record(ctx, took.Seconds(), metric.WithAttributes(kindKey.String(kind), attribute.String("request", step)))
}

func (in *instruments) countCommit(ctx context.Context, kind string, err error) {
	outcome := "committed"
	if errors.Is(err, txn.ErrUnknown) {
		outcome = "unknown"
	} else if err != nil {
		outcome = "rolled_back"
	}
	in.commits.Add(ctx, 1, metric.WithAttributes(kindKey.String(kind), outcomeKey.String(outcome)))
}
