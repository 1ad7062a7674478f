package relay_test

import (
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/testenv"
	"github.com/oncepost/oncepost/relay"
)

// BenchmarkDrain compares the relay with itself. Run it with -benchtime 1x.
func BenchmarkDrain(b *testing.B) {
	for _, c := range []struct {
		name         string
		events, size int
		prepare      func(*fixture)
	}{
		{"100k", 100_000, 200, func(*fixture) {}},
		{"1M", 1_000_000, 200, func(*fixture) {}},
		{"old-snapshot", 1_000_000, 200, holdSnapshot},
		{"transactional", 300_000, 200, func(f *fixture) { f.transactional = true }},
		{"1M-held", 300_000, 200, holdAMillion},
		{"900KB", 1000, 900_000, func(*fixture) {}},
	} {
		b.Run(c.name, func(b *testing.B) {
			f, topic := newFixture(b), testenv.Topic(b, 8)
			c.prepare(f)
			b.ResetTimer()
			var peak uint64
			for range b.N {
				b.StopTimer()
				f.fill(topic, c.events, c.size)
				b.StartTimer()
				stop := f.start(relay.Config{Logger: slog.New(slog.DiscardHandler)})
				last := f.count(`select last_value from oncepost.outbox_seq_seq`)
				for f.count(`select count(*) from oncepost.outbox where not held and seq = $1`, last) > 0 {
					var memory runtime.MemStats
					runtime.ReadMemStats(&memory)
					peak = max(peak, memory.HeapInuse)
					<-time.After(20 * time.Millisecond)
				}
				stop()
			}
			b.ReportMetric(float64(b.N*c.events)/b.Elapsed().Seconds(), "events/s")
			b.ReportMetric(float64(peak>>20), "peak-heap-MB")
			require.Equal(b, b.N*c.events, f.delivered())
		})
	}
}

func holdSnapshot(f *fixture) {
	_, err := f.open().Exec(f.t.Context(), `set transaction isolation level repeatable read; select from oncepost.outbox`)
	require.NoError(f.t, err)
}

func holdAMillion(f *fixture) {
	f.fill(testenv.Name(f.t, "missing"), 1_000_000, 200)
	started := time.Now()
	defer f.start(relay.Config{})()
	f.settle(1_000_000)
	f.t.Logf("holding them took %s", time.Since(started))
}
