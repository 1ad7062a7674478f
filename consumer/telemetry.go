package consumer

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// instruments are the metrics of partitions and of background work. Package apply has those of batches.
type instruments struct {
	meter metric.Meter
	// consumer is the attribute that the counters carry.
	consumer                      metric.MeasurementOption
	pruned, restores, truncations metric.Int64Counter
}

func newInstruments(config *Config) (*instruments, error) {
	in := &instruments{meter: telemetry.Meter(config.MeterProvider), consumer: metric.WithAttributes(attribute.String("consumer", config.Name))}
	var prunedErr, restoresErr, truncationsErr error
	in.pruned, prunedErr = in.meter.Int64Counter("oncepost.consumer.pruned", metric.WithUnit("{receipt}"),
		metric.WithDescription("Expired receipts removed."))
	in.restores, restoresErr = in.meter.Int64Counter("oncepost.consumer.restores", metric.WithUnit("{partition}"),
		metric.WithDescription("Times that a stored position was found to have gone back."))
	in.truncations, truncationsErr = in.meter.Int64Counter("oncepost.consumer.truncations", metric.WithUnit("{partition}"),
		metric.WithDescription("Times that Kafka's log was found cut back under a position."))
	// These series start at zero, or an alert on an increase would miss the first.
	in.truncations.Add(context.Background(), 0, in.consumer)
	in.restores.Add(context.Background(), 0, in.consumer)
	return in, errors.Join(prunedErr, restoresErr, truncationsErr)
}

// observeTimeout keeps a scrape quick while a server is down. Its gauges are then left out.
const observeTimeout = time.Second

type gauges struct {
	lag, position, paused, quarantine, retrying, postponed metric.Int64ObservableGauge
	stalled, postponedAge                                  metric.Float64ObservableGauge
}

// registerGauges reports on the partitions that this process owns, so sums over processes are right.
func (in *instruments) registerGauges(currentSession func() *session) (metric.Registration, error) {
	var errs error
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := in.meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = errors.Join(errs, err)
		return g
	}
	g := gauges{
		lag:        gauge("oncepost.consumer.lag", "{offset}", "Offsets between the stored position and the partition's end."),
		position:   gauge("oncepost.consumer.position", "{offset}", "The stored position: the next offset to handle."),
		paused:     gauge("oncepost.consumer.paused", "{partition}", "1 for a paused partition, with the reason; else 0."),
		quarantine: gauge("oncepost.consumer.quarantine", "{record}", "Records in quarantine by reason, held ones included."),
		retrying:   gauge("oncepost.consumer.retrying", "{record}", "Failed records in quarantine that will be tried again with no operator."),
		postponed:  gauge("oncepost.consumer.postponed", "{message}", "Messages that the handler has postponed."),
	}
	var err error
	g.stalled, err = in.meter.Float64ObservableGauge("oncepost.consumer.stalled", metric.WithUnit("s"),
		metric.WithDescription("How long the partition has waited on a record that is retried without limit; else 0."))
	errs = errors.Join(errs, err)
	g.postponedAge, err = in.meter.Float64ObservableGauge("oncepost.consumer.postponed.age", metric.WithUnit("s"),
		metric.WithDescription("How long ago the oldest postponed message was first postponed; else 0."))
	if errs = errors.Join(errs, err); errs != nil {
		return nil, errs
	}
	return in.meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		if s := currentSession(); s != nil {
			g.observePositions(ctx, s, observer)
			g.observeQuarantine(s, observer)
		}
		return nil
	}, g.lag, g.position, g.paused, g.quarantine, g.retrying, g.postponed, g.stalled, g.postponedAge)
}

func (g gauges) observePositions(ctx context.Context, s *session, observer metric.Observer) {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	ends, _ := s.cluster.admin.ListCommittedOffsets(ctx, s.config.Topics...)
	for _, w := range s.allWorkers() {
		p := w.position.Load()
		if p == nil {
			continue
		}
		if end, found := ends.Lookup(p.Topic, p.Partition); found && end.Err == nil {
			observer.ObserveInt64(g.lag, max(end.Offset-p.NextOffset, 0), partitionAttributes(p.Key))
		}
		observer.ObserveInt64(g.position, p.NextOffset, partitionAttributes(p.Key))
		var stalled time.Duration
		if stall := w.stallSummary.Load(); stall != nil && stall.onRecord {
			stalled = time.Since(stall.since)
		}
		observer.ObserveFloat64(g.stalled, stalled.Seconds(), partitionAttributes(p.Key))
		if p.Pause == "" {
			observer.ObserveInt64(g.paused, 0, partitionAttributes(p.Key))
		} else {
			observer.ObserveInt64(g.paused, 1, partitionAttributes(p.Key, attribute.String("reason", string(p.Pause))))
		}
	}
}

func (g gauges) observeQuarantine(s *session, observer metric.Observer) {
	for _, w := range s.allWorkers() {
		usage := w.usage.Load()
		if usage == nil {
			continue
		}
		observer.ObserveInt64(g.retrying, usage.Retrying, partitionAttributes(w.key))
		var postponedFor time.Duration
		if !usage.PostponedSince.IsZero() {
			postponedFor = time.Since(usage.PostponedSince)
		}
		observer.ObserveInt64(g.postponed, usage.Of(positionstore.Postponed), partitionAttributes(w.key))
		observer.ObserveFloat64(g.postponedAge, postponedFor.Seconds(), partitionAttributes(w.key))
		for _, reason := range positionstore.Reasons {
			if reason == positionstore.Postponed {
				continue // alerts take this gauge's records for failures
			}
			if n := usage.Of(reason); n > 0 || reason == positionstore.Failed || reason == positionstore.Held {
				observer.ObserveInt64(g.quarantine, n, partitionAttributes(w.key, attribute.String("reason", string(reason))))
			}
		}
	}
}

func partitionAttributes(key positionstore.Key, more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(more,
		attribute.String("consumer", key.Consumer), attribute.String("topic", key.Topic), attribute.Int("partition", int(key.Partition)))...)
}
