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

// instruments are the relay's logs, metrics and traces.
type instruments struct {
	schema pg.Schema
	logger *slog.Logger
	meter  metric.Meter
	tracer trace.Tracer // nil if nothing is traced
	active atomic.Bool

	// There can be thousands of holds, each retried for as long as it lasts, so these thin out the log.
	holdLogs, holdEndLogs rate.Sometimes

	events, commits, transactions, messages metric.Int64Counter
	duration, delay                         metric.Float64Histogram

	timersFired   metric.Int64Counter
	timerLateness metric.Float64Histogram
}

func newInstruments(config Config, schema pg.Schema) (*instruments, error) {
	in := &instruments{
		schema: schema, logger: config.Logger, meter: telemetry.Meter(config.MeterProvider),
		holdLogs: rate.Sometimes{First: 3, Interval: holdLogInterval}, holdEndLogs: rate.Sometimes{First: 3, Interval: holdLogInterval},
	}
	if config.TracerProvider != nil {
		in.tracer = telemetry.Tracer(config.TracerProvider)
	}
	var errs [8]error
	in.events, errs[0] = in.meter.Int64Counter("oncepost.relay.events", metric.WithUnit("{event}"),
		metric.WithDescription("Events published, held, or failed and left to be sent again."))
	in.commits, errs[1] = in.meter.Int64Counter("oncepost.relay.commits", metric.WithUnit("{commit}"),
		metric.WithDescription("PostgreSQL transactions that remove published events."))
	in.transactions, errs[2] = in.meter.Int64Counter("oncepost.relay.transactions", metric.WithUnit("{transaction}"),
		metric.WithDescription("Kafka transactions of a transactional relay."))
	in.messages, errs[3] = in.meter.Int64Counter("messaging.client.sent.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Number of messages producer attempted to send to the broker."))
	in.duration, errs[4] = in.meter.Float64Histogram("messaging.client.operation.duration", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Duration of messaging operation initiated by a producer or consumer client."))
	in.delay, errs[5] = in.meter.Float64Histogram("oncepost.relay.delay", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Time from enqueue to acknowledgement, for the oldest event of each batch."))
	in.timersFired, errs[6] = in.meter.Int64Counter("oncepost.timers.fired", metric.WithUnit("{timer}"),
		metric.WithDescription("Timers that became events."))
	in.timerLateness, errs[7] = in.meter.Float64Histogram("oncepost.timers.lateness", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Time from being due to firing, for the latest timer of each batch."))
	return in, errors.Join(errs[:]...)
}

// registerGauges has standbys report the backlog too, so that it is seen when no relay is active.
func (in *instruments) registerGauges(q *outboxstore.Queue) (metric.Registration, error) {
	active, err1 := in.meter.Int64ObservableGauge("oncepost.relay.active", metric.WithDescription("1 for the active relay, 0 for a standby."))
	pending, err2 := in.meter.Int64ObservableGauge("oncepost.outbox.pending", metric.WithUnit("{event}"), metric.WithDescription("Events to be sent, held ones aside."))
	held, err3 := in.meter.Int64ObservableGauge("oncepost.outbox.held", metric.WithUnit("{event}"), metric.WithDescription("Events held because Kafka refused one, which needs a person."))
	healing, err5 := in.meter.Int64ObservableGauge("oncepost.outbox.healing", metric.WithUnit("{event}"), metric.WithDescription("Events held until their partition recovers."))
	healingAge, err6 := in.meter.Float64ObservableGauge("oncepost.outbox.healing.age", metric.WithUnit("s"), metric.WithDescription("How long a partition's events have been held."))
	age, err4 := in.meter.Float64ObservableGauge("oncepost.outbox.age", metric.WithUnit("s"), metric.WithDescription("Age of the first pending event."))
	lost, err7 := in.meter.Int64ObservableGauge("oncepost.outbox.lost", metric.WithUnit("{partition}"), metric.WithDescription("Partitions that no longer have events that were delivered to them."))
	archiveAge, err8 := in.meter.Float64ObservableGauge("oncepost.outbox.archive.age", metric.WithUnit("s"), metric.WithDescription("How far back the archive of delivered events reaches."))
	archiveSize, err9 := in.meter.Int64ObservableGauge("oncepost.outbox.archive.size", metric.WithUnit("By"), metric.WithDescription("Size of the archive of delivered events."))
	if err := errors.Join(err1, err2, err3, err4, err5, err6, err7, err8, err9); err != nil {
		return nil, err
	}
	return in.meter.RegisterCallback(func(ctx context.Context, gauges metric.Observer) error {
		var isActive int64
		if in.active.Load() {
			isActive = 1
		}
		gauges.ObserveInt64(active, isActive)
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		// In an outage the backlog is left out, and the other metrics still get through.
		if status, err := q.Status(ctx); err == nil {
			gauges.ObserveInt64(pending, status.Pending)
			gauges.ObserveInt64(held, status.Refused())
			gauges.ObserveInt64(healing, status.Healing)
			for _, p := range status.Partitions {
				gauges.ObserveFloat64(healingAge, p.Seconds, metric.WithAttributes(attribute.String("topic", p.Topic), attribute.Int("partition", int(p.Partition))))
			}
			if len(status.Partitions) == 0 {
				gauges.ObserveFloat64(healingAge, 0)
			}
			gauges.ObserveFloat64(age, status.OldestSeconds)
			for _, loss := range status.Losses {
				gauges.ObserveInt64(lost, int64(len(loss.Partitions)), metric.WithAttributes(attribute.String("topic", loss.Topic)))
			}
			if len(status.Losses) == 0 {
				gauges.ObserveInt64(lost, 0)
			}
			var reach time.Duration
			if since := status.Archive.Since; since != nil {
				reach = max(time.Since(*since), 0)
			}
			gauges.ObserveFloat64(archiveAge, reach.Seconds())
			gauges.ObserveInt64(archiveSize, status.Archive.Bytes)
		}
		return nil
	}, active, pending, held, healing, healingAge, age, lost, archiveAge, archiveSize)
}

func (in *instruments) countEvents(ctx context.Context, result outcome, events int) {
	if events > 0 {
		in.events.Add(ctx, int64(events), result.attribute())
	}
}

func (in *instruments) countTransaction(ctx context.Context, result outcome) {
	in.transactions.Add(ctx, 1, result.attribute())
}

func (in *instruments) countRemoval(ctx context.Context, err error) {
	result := outcomeUnknown
	if err == nil {
		result = outcomeCommitted
	} else if errors.Is(err, outboxstore.ErrDeposed) {
		result = outcomeDeposed
	}
	in.commits.Add(ctx, 1, result.attribute())
}

func (in *instruments) logHold(refusal outboxstore.Refusal) {
	in.holdLogs.Do(func() {
		first := refusal.Events[0]
		if refusal.Scope == outboxstore.ScopePartition {
			in.logger.Warn("a partition's events are held until it recovers", "outcome", outcomeHeld, "topic", safetext.Escape(first.Topic),
				"partition", refusal.Partition, "error", safetext.Error(refusal.Cause))
			return
		}
		in.logger.Warn("events are held; see: "+in.schema.Command("outbox list"), "outcome", outcomeHeld, "topic", safetext.Escape(first.Topic),
			"scope", refusal.Scope, "event_id", safetext.Escape(first.ID), "error", safetext.Error(refusal.Cause))
	})
}

func (in *instruments) logHoldEnded(topic string) {
	in.holdEndLogs.Do(func() { in.logger.Info("a hold has ended", "topic", safetext.Escape(topic)) })
}

// logLosses logs a line for each topic that has a lost mark. The marks are in the order of their topics.
func (in *instruments) logLosses(marks []outboxstore.Mark) {
	logged := ""
	for _, mark := range marks {
		if mark.Loss != "" && mark.Topic != logged {
			logged = mark.Topic
			in.logger.Error("Kafka may have lost delivered events; see: "+in.schema.Command("outbox verify --topic "+safetext.ShellWord(mark.Topic)),
				"topic", safetext.Escape(mark.Topic), "cause", mark.Loss)
		}
	}
}

func (in *instruments) observeRound(ctx context.Context, queues []*topicQueue, started time.Time) {
	for _, q := range queues {
		var failure error
		failed := 0
		for i, out := range q.round {
			if out.err != nil {
				failure, failed = out.err, failed+1
			}
			if in.tracer != nil && q.events[i].TraceParent != nil {
				in.traceSend(q.events[i], out, started)
			}
		}
		in.countEvents(ctx, outcomePublished, len(q.round)-failed)
		in.countEvents(ctx, outcomeFailed, failed)
		attributes := sendAttributes(q.topic)
		if failed < len(q.round) {
			in.messages.Add(ctx, int64(len(q.round)-failed), metric.WithAttributes(attributes...))
			in.delay.Record(ctx, max(time.Since(q.events[0].CreatedAt).Seconds(), 0))
		}
		if failure != nil {
			attributes = append(attributes, errorType(failure))
			in.messages.Add(ctx, int64(failed), metric.WithAttributes(attributes...))
		}
		in.duration.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(attributes...))
	}
}

// traceSend records a child of the span that enqueued the event. The record's
// header names that parent and not this span, so that a repeat has the same headers.
func (in *instruments) traceSend(event *outboxstore.Event, out outgoing, started time.Time) {
	parent := telemetry.WithTrace(context.Background(), traceOf(event))
	_, span := in.tracer.Start(parent, "send "+event.Topic, trace.WithSpanKind(trace.SpanKindProducer), trace.WithTimestamp(started))
	defer span.End()
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(append(sendAttributes(event.Topic), attribute.String("messaging.message.id", event.ID))...)
	if out.err != nil {
		span.SetAttributes(errorType(out.err))
		span.SetStatus(codes.Error, safetext.Error(out.err))
		return
	}
	span.SetAttributes(
		attribute.String("messaging.destination.partition.id", strconv.Itoa(int(out.record.Partition))),
		attribute.Int64("messaging.kafka.offset", out.record.Offset))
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
