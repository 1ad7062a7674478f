package apply

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

// instruments report what transactions did, as metrics, spans and log lines.
type instruments struct {
	schema pg.Schema
	logger *slog.Logger
	// warnings keeps a flood of conflicts out of the log. Quarantine has them all.
	warnings *rate.Limiter
	// totals are the outcomes since the last summary.
	totals [outcomes]atomic.Int64

	consumer, group string
	tracer          trace.Tracer
	tracing         bool

	messages, commits, consumed metric.Int64Counter
	duration                    metric.Float64Histogram
	watchdog                    *txn.Watchdog
}

func newInstruments(config *Config) (*instruments, error) {
	in := &instruments{
		schema: config.Schema, logger: config.Logger, warnings: rate.NewLimiter(1, 200), consumer: config.Name, group: config.Group,
		tracer: telemetry.Tracer(config.TracerProvider), tracing: config.TracerProvider != nil,
	}
	meter := telemetry.Meter(config.MeterProvider)
	var errs error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = errors.Join(errs, err)
		return c
	}
	in.messages = counter("oncepost.consumer.messages", "{message}", "Records by outcome.")
	in.commits = counter("oncepost.consumer.commits", "{transaction}", "Transactions by outcome: committed, rolled_back, postponed or unknown.")
	in.consumed = counter("messaging.client.consumed.messages", "{message}", "Records that were given an outcome.")
	var err error
	in.watchdog, err = txn.NewWatchdog(txn.WatchdogConfig{
		Code: "handler", Owner: attribute.String("consumer", config.Name), PerOperation: abandonedPerMessage, Logger: config.Logger, Meter: meter,
	})
	errs = errors.Join(errs, err)
	in.duration, err = meter.Float64Histogram("messaging.process.duration", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Duration of a batch's transaction."))
	// Each series starts at zero, or a rate over it would miss its first increase.
	for _, topic := range config.Topics {
		in.count(context.Background(), topic, [outcomes]int64{}, true)
		in.commits.Add(context.Background(), 0, in.withOutcome(topic, "unknown"))
	}
	return in, errors.Join(errs, err)
}

func (in *instruments) withOutcome(topic, outcome string) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("consumer", in.consumer), attribute.String("topic", topic), attribute.String("outcome", outcome))
}

func (in *instruments) messaging(key positionstore.Key) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("messaging.system", "kafka"), attribute.String("messaging.operation.name", "process"),
		attribute.String("messaging.operation.type", "process"), attribute.String("messaging.consumer.group.name", in.group),
		attribute.String("messaging.destination.name", key.Topic),
		attribute.String("messaging.destination.partition.id", strconv.Itoa(int(key.Partition))),
	}
}

// begin starts a span for each message, and returns what reports the transaction's end.
func (in *instruments) begin(ctx context.Context, b *Batch) (report func(error)) {
	key := b.Position.Key
	started, items, attributes := time.Now(), b.Items, in.messaging(key)
	for i := range items {
		it := &items[i]
		// Even with no TracerProvider, a span carries the record's trace on to its events.
		if parent := it.Record.Trace(); it.Message != nil && (in.tracing || parent.Parent != "") {
			traced := telemetry.WithTrace(context.Background(), parent)
			_, it.Message.Attempt().span = in.tracer.Start(traced, "process "+key.Topic,
				trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attributes...), trace.WithAttributes(
					attribute.String("messaging.message.id", it.Entry.Identity.MessageID), attribute.Int64("messaging.kafka.offset", it.Record.Offset())))
		}
	}
	return func(err error) {
		commit := "committed"
		_, postpones := postponementIn(err)
		switch {
		case postpones: // rolled back, but not for a failure
			commit = "postponed"
		case errors.Is(err, txn.ErrUnknown):
			commit = "unknown"
		case err != nil:
			commit = "rolled_back"
		}
		in.commits.Add(ctx, 1, in.withOutcome(key.Topic, commit))
		if err == nil {
			in.consumed.Add(ctx, int64(len(b.Items)), metric.WithAttributes(attributes...))
			in.committed(ctx, b)
		} else if !postpones {
			attributes = append(attributes, attribute.String("error.type", commit))
		}
		in.duration.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(attributes...))
		for i := range items {
			switch {
			case err != nil && !postpones:
				items[i].endSpan(commit, true)
			case postpones, i >= len(b.Items):
				items[i].endSpan("deferred", false)
			default:
				outcome := items[i].outcome()
				items[i].endSpan(outcome.String(), outcome == quarantined || outcome == conflict)
			}
		}
	}
}

func (it *Item) endSpan(outcome string, failed bool) {
	if it.Message == nil || it.Message.Attempt().span == nil {
		return
	}
	span := it.Message.Attempt().span
	span.SetAttributes(attribute.String("oncepost.outcome", outcome))
	if failed {
		span.SetStatus(codes.Error, outcome)
	}
	span.End()
}

func (in *instruments) committed(ctx context.Context, b *Batch) {
	key := b.Position.Key
	var counts [outcomes]int64
	debug := in.logger.Enabled(ctx, slog.LevelDebug)
	for i := range b.Items {
		it := &b.Items[i]
		outcome := it.outcome()
		counts[outcome]++
		if (outcome == quarantined || outcome == conflict) && in.warnings.Allow() {
			in.logger.LogAttrs(ctx, slog.LevelWarn, "record quarantined", in.logAttributes(key, it)...)
		} else if debug {
			in.logger.LogAttrs(ctx, slog.LevelDebug, "record handled", in.logAttributes(key, it)...)
		}
	}
	in.count(ctx, key.Topic, counts, false)
}

func (in *instruments) count(ctx context.Context, topic string, counts [outcomes]int64, zeros bool) {
	for o, n := range counts {
		if n > 0 || zeros {
			in.totals[o].Add(n)
			in.messages.Add(ctx, n, in.withOutcome(topic, outcome(o).String()))
		}
	}
}

func (in *instruments) logAttributes(key positionstore.Key, it *Item) []slog.Attr {
	attributes := []slog.Attr{
		slog.String("record", describe(key, it)), slog.String("tenant", safetext.Escape(it.Entry.Identity.Tenant)),
		slog.String("message_id", safetext.Escape(it.Entry.Identity.MessageID)), slog.String("outcome", it.outcome().String()),
	}
	if it.quarantine == nil {
		return attributes
	}
	attributes = append(attributes, slog.String("reason", string(it.quarantine.Reason)))
	if it.quarantine.Reason == positionstore.Failed {
		attributes = append(attributes, slog.Bool("permanent", it.quarantine.Retry.Interval == 0))
	}
	// A decoder's error is left out, since it tends to quote the payload.
	if it.quarantine.Reason != positionstore.Undecodable {
		attributes = append(attributes, slog.String("cause", it.quarantine.Cause))
	}
	return append(attributes, slog.String("see", in.schema.Command(fmt.Sprint("quarantine show ", it.quarantine.ID))))
}

func describe(key positionstore.Key, it *Item) string {
	return fmt.Sprintf("%s@%d", key, it.Record.Offset())
}

// attemptFailed reports on a batch of one message.
func (in *instruments) attemptFailed(b *Batch, err error) {
	it := &b.Items[0]
	in.logger.Debug("attempt failed", "record", describe(b.Position.Key, it), "message_id", safetext.Escape(it.Entry.Identity.MessageID),
		"attempts", b.Bisector.attempts, "error", safetext.Error(err))
}

func (in *instruments) logSummary() {
	var counts []slog.Attr
	for o := range outcomes {
		if n := in.totals[o].Swap(0); n > 0 {
			counts = append(counts, slog.Int64(o.String(), n))
		}
	}
	if len(counts) > 0 {
		in.logger.LogAttrs(context.Background(), slog.LevelInfo, "records handled", counts...)
	}
}
