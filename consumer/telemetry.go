package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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
	name            metric.MeasurementOption
	meter           metric.Meter
	tracer          trace.Tracer
	tracing         bool

	messages, commits, consumed, pruned, restores metric.Int64Counter
	duration                                      metric.Float64Histogram
}

func newInstruments(config Config, schema pg.Schema, logger *slog.Logger) (*instruments, error) {
	in := &instruments{
		schema: schema, logger: logger, warnings: rate.NewLimiter(1, 200), consumer: config.Name, group: config.Group,
		name:  metric.WithAttributes(attribute.String("consumer", config.Name)),
		meter: telemetry.Meter(config.MeterProvider), tracer: telemetry.Tracer(config.TracerProvider), tracing: config.TracerProvider != nil,
	}
	var errs error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := in.meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = errors.Join(errs, err)
		return c
	}
	in.messages = counter("oncepost.consumer.messages", "{message}", "Records by outcome.")
	in.commits = counter("oncepost.consumer.commits", "{transaction}", "Transactions by outcome: committed, rolled_back or unknown.")
	in.pruned = counter("oncepost.consumer.pruned", "{receipt}", "Expired receipts removed.")
	in.restores = counter("oncepost.consumer.restores", "{partition}", "Times that a stored position was found to have gone back.")
	in.consumed = counter("messaging.client.consumed.messages", "{message}", "Records that were given an outcome.")
	var err error
	in.duration, err = in.meter.Float64Histogram("messaging.process.duration", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Duration of a batch's transaction."))
	// A series that starts at zero shows its first increase.
	in.restores.Add(context.Background(), 0, in.name)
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
func (in *instruments) begin(ctx context.Context, key positionstore.Key, b *batch) (report func(error)) {
	started, items, attributes := time.Now(), b.items, in.messaging(key)
	for i := range items {
		it := &items[i]
		// Without a tracer of our own, a record's trace is still passed on to its events.
		if parent := optionalHeader(it.record, telemetry.TraceParentHeader); it.message != nil && (in.tracing || parent != "") {
			traced := telemetry.WithTrace(context.Background(), telemetry.Trace{Parent: parent, State: traceState(it.record)})
			_, it.message.state().span = in.tracer.Start(traced, "process "+key.Topic,
				trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attributes...), trace.WithAttributes(
					attribute.String("messaging.message.id", it.entry.Identity.MessageID), attribute.Int64("messaging.kafka.offset", it.record.Offset)))
		}
	}
	return func(err error) {
		commit := "committed"
		if errors.Is(err, txn.ErrUnknown) {
			commit = "unknown"
		} else if err != nil {
			commit = "rolled_back"
		}
		in.commits.Add(ctx, 1, in.withOutcome(key.Topic, commit))
		if err != nil {
			attributes = append(attributes, attribute.String("error.type", commit))
		} else {
			in.consumed.Add(ctx, int64(len(b.items)), metric.WithAttributes(attributes...))
			in.committed(ctx, key, b)
		}
		in.duration.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(attributes...))
		for i := range items {
			switch {
			case err != nil:
				items[i].endSpan(commit, true)
			case i >= len(b.items):
				items[i].endSpan("deferred", false)
			default:
				items[i].endSpan(items[i].outcome().String(), items[i].aside != nil)
			}
		}
	}
}

// traceState joins repeated headers, as W3C asks.
func traceState(r *kgo.Record) string {
	var parts []string
	for _, h := range r.Headers {
		if strings.EqualFold(h.Key, telemetry.TraceStateHeader) {
			parts = append(parts, string(h.Value))
		}
	}
	return strings.Join(parts, ",")
}

func (it *item) endSpan(outcome string, failed bool) {
	if it.message == nil || it.message.state().span == nil {
		return
	}
	span := it.message.state().span
	span.SetAttributes(attribute.String("oncepost.outcome", outcome))
	if failed {
		span.SetStatus(codes.Error, outcome)
	}
	span.End()
}

func (in *instruments) committed(ctx context.Context, key positionstore.Key, b *batch) {
	var counts [outcomes]int64
	debug := in.logger.Enabled(ctx, slog.LevelDebug)
	for i := range b.items {
		it := &b.items[i]
		outcome := it.outcome()
		counts[outcome]++
		if (outcome == quarantined || outcome == conflict) && in.warnings.Allow() {
			in.logger.LogAttrs(ctx, slog.LevelWarn, "record quarantined", it.logAttributes(in.schema)...)
		} else if debug {
			in.logger.LogAttrs(ctx, slog.LevelDebug, "record handled", it.logAttributes(in.schema)...)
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

func (it *item) logAttributes(schema pg.Schema) []slog.Attr {
	attributes := []slog.Attr{
		slog.String("record", place(it.record)), slog.String("tenant", safetext.Escape(it.entry.Identity.Tenant)),
		slog.String("message_id", safetext.Escape(it.entry.Identity.MessageID)), slog.String("outcome", it.outcome().String()),
	}
	if it.aside == nil {
		return attributes
	}
	attributes = append(attributes, slog.String("reason", string(it.aside.Reason)))
	// A decoder's error tends to quote the payload.
	if it.aside.Reason != positionstore.Undecodable {
		attributes = append(attributes, slog.String("cause", it.aside.Cause))
	}
	return append(attributes, slog.String("see", schema.Command(fmt.Sprint("quarantine show ", it.aside.ID))))
}

func place(r *kgo.Record) string { return fmt.Sprintf("%s/%d@%d", r.Topic, r.Partition, r.Offset) }

// summarize logs the outcomes since it last did, if there were any.
func (in *instruments) summarize() {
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
