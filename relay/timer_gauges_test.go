package relay_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/oncepost/oncepost/relay"
)

func TestGaugesShowATimerThatCannotFire(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`insert into oncepost.timer (name, due_at, scheduled_at, id, type, topic)
		select n, now() + n * interval '1 hour', now() - interval '1 day', n, 'T', 't' from unnest(array[-1, 1]) n`)
	_, err := f.open().Exec(t.Context(), `select oncepost.cancel('-1')`)
	require.NoError(t, err)
	reader := sdkmetric.NewManualReader()
	f.start(relay.Config{Name: "only", MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	f.awaitActive("only")

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	gauges := map[string]float64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch gauge := m.Data.(type) {
		case metricdata.Gauge[int64]:
			gauges[m.Name] = float64(gauge.DataPoints[0].Value)
		case metricdata.Gauge[float64]:
			gauges[m.Name] = gauge.DataPoints[0].Value
		}
	}
	require.InDeltaSlice(t, []float64{2, 1}, []float64{gauges["oncepost.timers.waiting"], gauges["oncepost.timers.overdue"]}, 0)
	require.InDelta(t, 3600, gauges["oncepost.timers.overdue.age"], 600)
}
