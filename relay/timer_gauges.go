package relay

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/oncepost/oncepost/internal/pg"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
)

// registerTimerGauges has standbys report too, so that overdue timers are seen when no relay is active.
func (in *instruments) registerTimerGauges(db pg.Querier) (metric.Registration, error) {
	waiting, err1 := in.meter.Int64ObservableGauge("oncepost.timers.waiting", metric.WithUnit("{timer}"), metric.WithDescription("Timers that have not fired."))
	overdue, err2 := in.meter.Int64ObservableGauge("oncepost.timers.overdue", metric.WithUnit("{timer}"), metric.WithDescription("Timers whose time has come."))
	age, err3 := in.meter.Float64ObservableGauge("oncepost.timers.overdue.age", metric.WithUnit("s"), metric.WithDescription("The longest that a waiting timer has been due."))
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	timers := timerstore.New(in.schema)
	return in.meter.RegisterCallback(func(ctx context.Context, gauges metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		// In an outage they are left out, and the other metrics still get through.
		if status, err := timers.Status(ctx, db); err == nil {
			gauges.ObserveInt64(waiting, status.Waiting)
			gauges.ObserveInt64(overdue, status.Overdue)
			gauges.ObserveFloat64(age, status.LatenessSeconds)
		}
		return nil
	}, waiting, overdue, age)
}
