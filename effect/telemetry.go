package effect

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	kindKey    = attribute.Key("kind")
	outcomeKey = attribute.Key("outcome")
)

type metrics struct {
	attempts, commits metric.Int64Counter
	requests          metric.Float64Histogram
	survey            atomic.Pointer[survey]
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	m := &metrics{}
	var errs [6]error
	m.attempts, errs[0] = meter.Int64Counter("oncepost.effect.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts at effects, by how they ended."))
	m.commits, errs[1] = meter.Int64Counter("oncepost.effect.commits", metric.WithUnit("{transaction}"),
		metric.WithDescription("Follow-up transactions: committed, rolled_back or unknown."))
	m.requests, errs[2] = meter.Float64Histogram("oncepost.effect.request.duration", metric.WithUnit("s"), telemetry.Seconds,
		metric.WithDescription("Time that the provider took over a call or a look-up."))
	_, errs[3] = meter.Int64ObservableGauge("oncepost.effect.open", metric.WithUnit("{effect}"),
		metric.WithDescription("Unfinished effects in the schema, by state, up to 100,000."),
		metric.WithInt64Callback(m.byState(func(c effectstore.Count) int64 { return c.Count })))
	_, errs[4] = meter.Int64ObservableGauge("oncepost.effect.oldest.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest unfinished effect, by state."),
		metric.WithInt64Callback(m.byState(age)))
	_, errs[5] = meter.Int64ObservableGauge("oncepost.effect.paused",
		metric.WithDescription("1 while effects are paused."), metric.WithInt64Callback(m.paused))
	return m, errors.Join(errs[:]...)
}

func age(c effectstore.Count) int64 {
	if c.Oldest == nil {
		return 0
	}
	return max(int64(time.Since(*c.Oldest).Seconds()), 0)
}

func (m *metrics) byState(value func(effectstore.Count) int64) metric.Int64Callback {
	return func(_ context.Context, observer metric.Int64Observer) error {
		if survey := m.survey.Load(); survey != nil {
			for _, count := range survey.counts {
				observer.Observe(value(count), metric.WithAttributes(attribute.String("state", string(count.State))))
			}
		}
		return nil
	}
}

func (m *metrics) paused(_ context.Context, observer metric.Int64Observer) error {
	if survey := m.survey.Load(); survey != nil && survey.pause != nil {
		observer.Observe(1)
	} else if survey != nil {
		observer.Observe(0)
	}
	return nil
}

func (m *metrics) attempted(ctx context.Context, kind string, outcome effectstore.Outcome) {
	m.attempts.Add(ctx, 1, metric.WithAttributes(kindKey.String(kind), outcomeKey.String(string(outcome))))
}

func (m *metrics) asked(ctx context.Context, kind, step string, took time.Duration) {
	m.requests.Record(ctx, took.Seconds(), metric.WithAttributes(kindKey.String(kind), attribute.String("request", step)))
}

func (m *metrics) committed(ctx context.Context, kind string, err error) {
	outcome := "committed"
	if errors.Is(err, txn.ErrUnknown) {
		outcome = "unknown"
	} else if err != nil {
		outcome = "rolled_back"
	}
	m.commits.Add(ctx, 1, metric.WithAttributes(kindKey.String(kind), outcomeKey.String(outcome)))
}
