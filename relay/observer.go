package relay

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/internal/telemetry"
)

type outcome string

const (
	outcomePublished outcome = "published"
	outcomeHeld      outcome = "held"
	outcomeFailed    outcome = "failed"
	outcomeCommitted outcome = "committed"
	outcomeAborted   outcome = "aborted"
	outcomeDeposed   outcome = "deposed"
	outcomeUnknown   outcome = "unknown"
)

func (o outcome) attribute() metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("outcome", string(o)))
}

const (
	holdLogInterval = 30 * time.Second
	statusTimeout   = 2 * time.Second
)

// observer is the relay's logs, metrics and traces.
type observer struct {
	schema pg.Schema
	logger *slog.Logger
	meter  metric.Meter
	tracer trace.Tracer // nil if nothing is traced
	active atomic.Bool

	refusals, releases rate.Sometimes

	events, records, transactions, messages metric.Int64Counter
	duration, delay                         metric.Float64Histogram
}

func newObserver(config Config, schema pg.Schema) (*observer, error) {
	o := &observer{
		schema: schema, logger: config.Logger, meter: telemetry.Meter(config.MeterProvider),
		refusals: rate.Sometimes{First: 3, Interval: holdLogInterval}, releases: rate.Sometimes{First: 3, Interval: holdLogInterval},
	}
	if config.TracerProvider != nil {
		o.tracer = telemetry.Tracer(config.TracerProvider)
	}
	var errs [6]error
	o.events, errs[0] = o.meter.Int64Counter("oncepost.relay.events", metric.WithUnit("{event}"),
		metric.WithDescription("Events published, held, or failed and left to be sent again."))
	o.records, errs[1] = o.meter.Int64Counter("oncepost.relay.commits", metric.WithUnit("{commit}"),
		metric.WithDescription("PostgreSQL transactions that remove published events."))
	o.transactions, errs[2] = o.meter.Int64Counter("oncepost.relay.transactions", metric.WithUnit("{transaction}"),
		metric.WithDescription("Kafka transactions of a transactional relay."))
	o.messages, errs[3] = o.meter.Int64Counter("messaging.client.sent.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Number of messages producer attempted to send to the broker."))
	o.duration, errs[4] = o.meter.Float64Histogram("messaging.client.operation.duration", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Duration of messaging operation initiated by a producer or consumer client."))
	o.delay, errs[5] = o.meter.Float64Histogram("oncepost.relay.delay", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Time from enqueue to acknowledgement, for the oldest event of each batch."))
	return o, errors.Join(errs[:]...)
}

// watch reports the backlog from every relay, so that it is seen when none is active.
func (o *observer) watch(q *outboxstore.Queue) (metric.Registration, error) {
	active, err1 := o.meter.Int64ObservableGauge("oncepost.relay.active", metric.WithDescription("1 for the active relay, 0 for a standby."))
	pending, err2 := o.meter.Int64ObservableGauge("oncepost.outbox.pending", metric.WithUnit("{event}"), metric.WithDescription("Events to be sent, held ones aside."))
	held, err3 := o.meter.Int64ObservableGauge("oncepost.outbox.held", metric.WithUnit("{event}"), metric.WithDescription("Events held because Kafka refused one."))
	age, err4 := o.meter.Float64ObservableGauge("oncepost.outbox.age", metric.WithUnit("s"), metric.WithDescription("Age of the first pending event."))
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	return o.meter.RegisterCallback(func(ctx context.Context, gauges metric.Observer) error {
		var isActive int64
		if o.active.Load() {
			isActive = 1
		}
		gauges.ObserveInt64(active, isActive)
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		// In an outage the backlog is left out, and the other metrics still get through.
		if status, err := q.Status(ctx); err == nil {
			gauges.ObserveInt64(pending, status.Pending)
			gauges.ObserveInt64(held, status.Held)
			gauges.ObserveFloat64(age, status.OldestSeconds)
		}
		return nil
	}, active, pending, held, age)
}

func (o *observer) count(ctx context.Context, result outcome, events int) {
	if events > 0 {
		o.events.Add(ctx, int64(events), result.attribute())
	}
}

func (o *observer) transacted(ctx context.Context, result outcome) {
	o.transactions.Add(ctx, 1, result.attribute())
}

func (o *observer) recorded(ctx context.Context, err error) {
	result := outcomeUnknown
	if err == nil {
		result = outcomeCommitted
	} else if errors.Is(err, outboxstore.ErrDeposed) {
		result = outcomeDeposed
	}
	o.records.Add(ctx, 1, result.attribute())
}

func (o *observer) refused(refusal outboxstore.Refusal) {
	o.refusals.Do(func() {
		first := refusal.Events[0]
		o.logger.Warn("events are held; see: "+o.schema.Command("outbox list"), "outcome", outcomeHeld, "topic", safetext.Escape(first.Topic),
			"scope", refusal.Scope, "event_id", safetext.Escape(first.ID), "error", safetext.Error(refusal.Cause))
	})
}

func (o *observer) released(topic string) {
	o.releases.Do(func() { o.logger.Info("a hold has ended", "topic", safetext.Escape(topic)) })
}

func (o *observer) sent(ctx context.Context, lanes []*lane, started time.Time) {
	for _, l := range lanes {
		var failure error
		failed := 0
		for i, f := range l.flight {
			if f.err != nil {
				failure, failed = f.err, failed+1
			}
			if o.tracer != nil && l.events[i].TraceParent != nil {
				o.span(l.events[i], f, started)
			}
		}
		o.count(ctx, outcomePublished, len(l.flight)-failed)
		o.count(ctx, outcomeFailed, failed)
		attributes := sendAttributes(l.topic)
		if failed < len(l.flight) {
			o.messages.Add(ctx, int64(len(l.flight)-failed), metric.WithAttributes(attributes...))
			o.delay.Record(ctx, max(time.Since(l.events[0].CreatedAt).Seconds(), 0))
		}
		if failure != nil {
			attributes = append(attributes, errorType(failure))
			o.messages.Add(ctx, int64(failed), metric.WithAttributes(attributes...))
		}
		o.duration.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(attributes...))
	}
}

// span is a child of the span that enqueued the event. The record names that
// parent and not this span, so that a repeat has the same headers.
func (o *observer) span(event *outboxstore.Event, f flight, started time.Time) {
	parent := telemetry.WithTrace(context.Background(), traceOf(event))
	_, span := o.tracer.Start(parent, "send "+event.Topic, trace.WithSpanKind(trace.SpanKindProducer), trace.WithTimestamp(started))
	defer span.End()
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(append(sendAttributes(event.Topic), attribute.String("messaging.message.id", event.ID))...)
	if f.err != nil {
		span.SetAttributes(errorType(f.err))
		span.SetStatus(codes.Error, safetext.Error(f.err))
		return
	}
	span.SetAttributes(
		attribute.String("messaging.destination.partition.id", strconv.Itoa(int(f.record.Partition))),
		attribute.Int64("messaging.kafka.offset", f.record.Offset))
}

func sendAttributes(topic string) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("messaging.system", "kafka"), attribute.String("messaging.destination.name", topic),
		attribute.String("messaging.operation.name", "send"), attribute.String("messaging.operation.type", "send"),
	}
}

func errorType(err error) attribute.KeyValue {
	if broker, ok := errors.AsType[*kerr.Error](err); ok {
		return attribute.String("error.type", broker.Message)
	}
	return attribute.String("error.type", "_OTHER")
}
