package relay_test

import (
	"log/slog"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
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

// BenchmarkTrickle times an event from the start of its transaction to a reader, at about 300 a second.
// It then counts the round trips of the idle relay.
func BenchmarkTrickle(b *testing.B) {
	f, topic := newFixture(b), testenv.Topic(b, 8)
	proxy, pool := testenv.ProxiedPool(b, f.url)
	reader := testenv.Client(b, kgo.ConsumeTopics(topic))
	stop := f.start(relay.Config{})
	var took []time.Duration
	for range 1000 * b.N {
		next, started := time.After(3*time.Millisecond), time.Now()
		f.exec(`select oncepost.enqueue($1, 'T', 'k', 'v')`, topic)
		require.NoError(b, reader.PollRecords(b.Context(), 1).Err())
		took = append(took, time.Since(started))
		<-next
	}
	stop()
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")

	f.startOn(pool, relay.Config{})
	<-time.After(2 * time.Second)
	before := proxy.Counts().RoundTrips
	<-time.After(4 * time.Second)
	b.ReportMetric(float64(proxy.Counts().RoundTrips-before)/4, "idle-trips/s")
}
