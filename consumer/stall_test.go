package consumer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// gaugeByPartition leaves out the partitions at zero.
func gaugeByPartition[N int64 | float64](f *fixture, reader sdkmetric.Reader, name string) map[int64]N {
	var collected metricdata.ResourceMetrics
	require.NoError(f.t, reader.Collect(f.t.Context(), &collected))
	values := map[int64]N{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if gauge, is := m.Data.(metricdata.Gauge[N]); is && m.Name == name {
			for _, point := range gauge.DataPoints {
				if partition, _ := point.Attributes.Value("partition"); point.Value != 0 {
					values[partition.AsInt64()] = point.Value
				}
			}
		}
	}
	return values
}

func TestWhateverIsRetriedWithoutLimitShowsAsItsPartitionsStall(t *testing.T) {
	t.Parallel()
	for cause, arrange := range map[string]func(*fixture){
		"the registry is down": func(f *fixture) {
			f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
				if string(r.Value) == "wait" && !f.mended.Load() {
					return "", consumer.Transient(errors.New("the registry is down"))
				}
				return "", nil
			}, f.note)
		},
		"always a conflict": func(f *fixture) {
			f.before(func(ctx context.Context, tx pgx.Tx, m *message) (err error) {
				if m.Value == "wait" && !f.mended.Load() {
					_, err = tx.Exec(ctx, `do $$ begin raise serialization_failure using message = 'always a conflict'; end $$`)
				}
				return err
			})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t, 2)
			reader := sdkmetric.NewManualReader()
			f.config.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
			arrange(f)
			f.sendTo(0, record("before", "k", "v"), record("stuck", "k", "wait"), record("after", "k", "v"))
			f.sendTo(1, record("other", "k", "v"))
			f.start()
			testenv.Eventually(t, "the stall is stored, and all else has applied", func() bool {
				return len(f.done()) == 2 && one[bool](f, `select exists (select from oncepost.consumer_position
					where (partition, next_offset, stalled_offset, stalled_message_id) = (0, 1, 1, 'stuck') and strpos(stalled_cause, $1) > 0)`, cause)
			})
			stalled := func() map[int64]float64 { return gaugeByPartition[float64](f, reader, "oncepost.consumer.stalled") }
			require.Positive(t, stalled()[0])
			testenv.Eventually(t, "only one partition is stalled", func() bool { return len(stalled()) == 1 })

			f.mended.Store(true)
			testenv.Eventually(t, "the gauges show both partitions at their ends", func() bool {
				positions := gaugeByPartition[int64](f, reader, "oncepost.consumer.position")
				return len(stalled()) == 0 && positions[0] == 3 && positions[1] == 1
			})
			require.Empty(t, f.quarantine())
		})
	}
}
