package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/outbox"
)

var errNoOrder = errors.New("its order has not arrived")

// postponeEarly notes each message, and then postpones one with the value "early" until the message "order" has applied.
func (f *fixture) postponeEarly(kind string, wait time.Duration) (calls *atomic.Int64) {
	calls = new(atomic.Int64)
	handle := func(ctx context.Context, tx pgx.Tx, m *message) error {
		calls.Add(1)
		err, ready := f.note(ctx, tx, m), true
		if err == nil && m.Value == "early" {
			err = tx.QueryRow(ctx, `select exists (select from done where id = 'order')`).Scan(&ready)
		}
		if err == nil && !ready {
			return fmt.Errorf("payment %s: %w", m.ID, consumer.Postpone(wait, errNoOrder))
		}
		return err
	}
	f.config.Handler = consumer.Handle(f.decode, handle)
	if kind == "batch" {
		f.config.Handler = consumer.HandleBatch(f.decode, func(ctx context.Context, tx pgx.Tx, messages []*message) error {
			for _, m := range messages {
				if err := handle(ctx, tx, m); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return calls
}

// endWaits moves the clock past every postponement.
func (f *fixture) endWaits() {
	f.exec(`update oncepost.consumer_position set updated_at = now(); update oncepost.quarantine set retry_at = now() where reason = 'postponed'`)
}

func forBothHandlers(t *testing.T, test func(t *testing.T, f *fixture, kind string)) {
	t.Parallel()
	for _, kind := range []string{"ordinary", "batch"} {
		t.Run(kind, func(t *testing.T) { test(t, newFixture(t, 1), kind) })
	}
}

func TestAPostponedMessageWaitsWithItsKeyThroughARestart(t *testing.T) {
	forBothHandlers(t, func(t *testing.T, f *fixture, kind string) {
		f.postponeEarly(kind, time.Hour)
		keyless := record("keyless", "", "early")
		keyless.Key = nil
		f.send(record("before", "k", "v"), record("paid", "k", "early"), record("other", "o", "v"), keyless, record("behind", "k", "v"), record("paid", "k", "early"))
		stop := f.start()
		f.settle()
		require.Equal(t, []string{"before", "other"}, f.done())
		waiting := []string{"paid:postponed", "keyless:postponed", "behind:held", "paid:held"}
		require.Equal(t, waiting, f.quarantine())

		stop()
		f.start()
		f.send(record("order", "o", "v"))
		f.settle()
		require.Equal(t, waiting, f.quarantine())
		require.True(t, one[bool](f, `select bool_and(attempts = 0 and errors is null and cause = $1 and retry_at - postponed_at between '59 min' and '61 min')
			from oncepost.quarantine where reason = 'postponed'`, errNoOrder.Error()))

		f.endWaits()
		f.await("nothing waits", `not exists (select from oncepost.quarantine)`)
		require.Equal(t, []string{"before", "other", "order", "paid", "keyless", "behind"}, f.done())
	})
}

func TestAPostponedMessageFollowsItsPartitionToAnotherWorker(t *testing.T) {
	f := newFixture(t, 2)
	f.postponeEarly("ordinary", 0)
	f.sendTo(0, record("a0", "a", "early"), record("a1", "a", "v"))
	f.sendTo(1, record("b0", "b", "early"), record("b1", "b", "v"))
	f.start()
	f.settle()
	f.start()
	f.await("each worker has a partition", `count(distinct owner) = 2 from oncepost.consumer_owner`)
	f.exec(`insert into done (id) values ('order')`)
	f.awaitDone(5)
	require.ElementsMatch(t, []string{"order", "a0", "a1", "b0", "b1"}, f.done())
	f.exec(`delete from done where id = 'order'`)
	f.requireEachKeyInOrder()
}

func TestPostponingUndoesEventsTimersAndEffects(t *testing.T) {
	inEveryQueryMode(t, func(t *testing.T, f *fixture) {
		effects, err := effect.NewQueue(effect.QueueConfig{})
		require.NoError(t, err)
		var calls atomic.Int32
		f.before(func(ctx context.Context, tx pgx.Tx, m *message) error {
			if _, err := effects.Enqueue(ctx, tx, effect.Effect{Kind: "charge", Key: m.ID}); err != nil {
				return err
			}
			event := outbox.Event{Topic: "out", Type: "T", Key: []byte(m.ID)}
			if err := f.events.Enqueue(ctx, tx, event); err != nil {
				return err
			}
			if err := f.events.Schedule(ctx, tx, outbox.Timer{Name: m.ID, After: time.Hour, Event: event}); err != nil || m.ID != "paid" {
				return err
			}
			if calls.Add(1) == 1 {
				return consumer.Postpone(0, nil)
			}
			return consumer.Postpone(math.MaxInt64, nil)
		})
		f.send(record("before", "a", "v"), record("paid", "b", "v"), record("after", "c", "v"))
		f.start()
		f.settle()
		f.await("it is postponed again", `exists (select from oncepost.quarantine where retry_at - now() between '99 years' and '102 years')`)
		require.Equal(t, []string{"before", "after"}, column[string](f, `select convert_from(key, 'UTF8') from oncepost.outbox order by seq`))
		require.Equal(t, []string{"after", "before"}, column[string](f, `select name from oncepost.timer order by name`))
		require.Equal(t, []string{"after", "before"}, column[string](f, `select key from oncepost.effect order by key`))
		require.Equal(t, []string{"after", "before"}, column[string](f, `select message_id from oncepost.consumer_inbox order by 1`))
	})
}

func TestAPostponedMessageNeverRunsEarlyAndIsNoFailure(t *testing.T) {
	f := newFixture(t, 1)
	const wait, rounds, count = 150 * time.Millisecond, 3, 40
	f.config.MaxAttempts, f.config.MaxFailures, f.config.RetryPeriod = 1, 2, time.Millisecond
	log, reader, spans := f.recordLog(), sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
	f.config.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	f.config.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	var mu sync.Mutex
	calls := map[string][]time.Time{}
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		mu.Lock()
		defer mu.Unlock()
		if calls[m.ID] = append(calls[m.ID], time.Now()); len(calls[m.ID]) <= rounds {
			return consumer.Postpone(wait, errNoOrder)
		}
		return nil
	})
	f.send(keyed("a", count, count/2, "v")...)
	stop := f.start()
	f.awaitDone(count)
	stop()
	f.requireEachKeyInOrder()
	require.Len(t, f.done(), count)
	for id, times := range calls {
		for i := range rounds {
			require.GreaterOrEqual(t, times[i+1].Sub(times[i]), wait, id)
		}
	}

	require.NotRegexp(t, "level=(WARN|ERROR)", log.String())
	for _, span := range spans.Ended() {
		require.NotEqual(t, codes.Error, span.Status().Code)
	}
	require.Equal(t, map[string]int64{"applied": count, "postponed": rounds * count}, byOutcome(f, reader, "oncepost.consumer.messages", "held"))
	require.Equal(t, map[string]int64{"postponed": rounds * count}, byOutcome(f, reader, "oncepost.consumer.commits", "committed"))
}

func collect(f *fixture, reader sdkmetric.Reader, name string) metricdata.Aggregation {
	var collected metricdata.ResourceMetrics
	require.NoError(f.t, reader.Collect(f.t.Context(), &collected))
	metrics := collected.ScopeMetrics[0].Metrics
	return metrics[slices.IndexFunc(metrics, func(m metricdata.Metrics) bool { return m.Name == name })].Data
}

// byOutcome leaves out zeros, and the outcome whose count depends on timing.
func byOutcome(f *fixture, reader sdkmetric.Reader, name, except string) map[string]int64 {
	counts := map[string]int64{}
	for _, point := range collect(f, reader, name).(metricdata.Sum[int64]).DataPoints {
		if outcome, _ := point.Attributes.Value("outcome"); point.Value > 0 && outcome.AsString() != except {
			counts[outcome.AsString()] += point.Value
		}
	}
	return counts
}

func quarantineGauge(f *fixture, reader sdkmetric.Reader) map[string]int64 {
	counts := map[string]int64{}
	for _, point := range collect(f, reader, "oncepost.consumer.quarantine").(metricdata.Gauge[int64]).DataPoints {
		reason, _ := point.Attributes.Value("reason")
		counts[reason.AsString()] = point.Value
	}
	return counts
}

func TestPostponedMessagesHaveTheirOwnGauges(t *testing.T) {
	f := newFixture(t, 1)
	f.postponeEarly("ordinary", time.Hour)
	f.send(record("paid", "k", "early"))
	stop := f.start()
	f.settle()
	stop()
	f.exec(`update oncepost.quarantine set postponed_at = now() - interval '2 hours', retry_at = now()`)
	reader := sdkmetric.NewManualReader()
	f.config.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	f.start()
	f.await("it is postponed again", `retry_at > now() and postponed_at < now() - interval '2 hours' from oncepost.quarantine`)
	require.Equal(t, map[int64]int64{0: 1}, gaugeByPartition[int64](f, reader, "oncepost.consumer.postponed"))
	require.Greater(t, gaugeByPartition[float64](f, reader, "oncepost.consumer.postponed.age")[0], 7200.0)
	require.Equal(t, map[string]int64{"failed": 0, "held": 0}, quarantineGauge(f, reader))
	require.Empty(t, gaugeByPartition[int64](f, reader, "oncepost.consumer.retrying"))

	f.send(record("order", "o", "v"))
	f.settle()
	f.operate(f.store.Retry, "true")
	testenv.Eventually(t, "the gauge is back at zero", func() bool {
		return gaugeByPartition[float64](f, reader, "oncepost.consumer.postponed.age")[0] == 0
	})
	require.Equal(t, []string{"order", "paid"}, f.done())
}

// Some postponed message is always due here, and all wait for the partition's last record.
func TestPostponedMessagesLeaveTimeForWhatTheyWaitFor(t *testing.T) {
	forBothHandlers(t, func(t *testing.T, f *fixture, kind string) {
		f.postponeEarly(kind, -time.Second)
		f.send(slices.Concat(keyed("a", 400, 300, "early"), keyed("b", 50, 5, "v"), []*kgo.Record{record("order", "o", "v")})...)
		f.start()
		f.awaitDone(451)
		require.Len(t, f.done(), 451)
		require.Empty(t, f.quarantine())
		f.exec(`delete from done where id = 'order'`)
		f.requireEachKeyInOrder()
	})
}

func TestPostponingRepeatsLittleWork(t *testing.T) {
	f := newFixture(t, 1)
	calls := f.postponeEarly("ordinary", time.Hour)
	records := keyed("a", 300, 300, "v")
	for i := 0; i < len(records); i += 10 {
		records[i].Value = []byte("early")
	}
	f.send(slices.Concat(records, keyed("b", 100, 100, "early"))...)
	f.start()
	f.settle()
	require.Len(t, f.done(), 270)
	require.LessOrEqual(t, calls.Load(), int64(2*270+130))
}

func TestAPartitionFullOfPostponedMessagesGoesOnByItself(t *testing.T) {
	t.Parallel()
	for _, pause := range []positionstore.Pause{positionstore.TooManyHeld, positionstore.QuarantineFull} {
		t.Run(string(pause), func(t *testing.T) {
			f := newFixture(t, 1)
			if f.config.MaxHeld = 5; pause == positionstore.QuarantineFull {
				f.config.MaxHeld, f.config.MaxQuarantined = 0, 5
			}
			f.postponeEarly("ordinary", time.Hour)
			f.send(keyed("a", 80, 80, "early")...)
			f.start()
			f.awaitPause(pause)
			require.Less(t, len(f.quarantine()), 80)
			f.exec(`insert into done (id) values ('order')`)
			f.endWaits()
			f.awaitDone(81)
		})
	}
}

func TestAMessageThatWasPostponedKeepsItsAttemptsAndWaitsOutAnOutage(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxAttempts = 3
	var calls atomic.Int32
	var mended atomic.Bool
	f.before(func(context.Context, pgx.Tx, *message) error {
		switch {
		case calls.Add(1) == 1:
			return consumer.Postpone(0, consumer.Permanent(consumer.Transient(errNoOrder)))
		case !mended.Load():
			return consumer.Transient(errors.New("the registry is down"))
		}
		return errors.New("that is poison")
	})
	f.send(record("paid", "k", "v"))
	f.start()
	f.await("the stall is stored", `exists (select from oncepost.consumer_position where stalled_cause like '%the registry is down%')`)
	require.Equal(t, []string{"paid:postponed"}, f.quarantine())
	mended.Store(true)
	f.await("it has failed", `reason = 'failed' from oncepost.quarantine`)
	require.True(t, one[bool](f, `select attempts = 3 and retry_at is not null from oncepost.quarantine`))
}

func TestClosingTheBreakerEndsNoPostponement(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxFailures, f.config.RetryInterval = 2, 50*time.Millisecond
	f.postponeEarly("ordinary", time.Hour)
	f.send(record("order", "o", "poison"), record("paid", "k", "early"), record("bad", "b", "poison"))
	f.start()
	f.awaitPause(positionstore.Failures)
	f.mended.Store(true)
	f.awaitDone(2)
	f.send(record("marker", "m", "v"))
	f.settle()
	require.Equal(t, []string{"paid:postponed"}, f.quarantine())
	require.True(t, one[bool](f, `select retry_at > now() + interval '50 min' from oncepost.quarantine`))
}

func TestPostponeFromADecoderOrAfterAFailedStatement(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(`create table orders (id text primary key); create table payments (id text references orders)`)
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
		if string(r.Value) == "new schema" && !f.mended.Load() {
			return "", consumer.Postpone(time.Hour, errors.New("its schema is not registered yet"))
		}
		return f.decode(r)
	}, func(ctx context.Context, tx pgx.Tx, m *message) error {
		if m.Value == "permanent" {
			return consumer.Permanent(consumer.Postpone(time.Hour, nil))
		}
		if _, err := tx.Exec(ctx, `insert into payments values ('o-1')`); err != nil {
			return consumer.Postpone(time.Hour, err)
		}
		return f.note(ctx, tx, m)
	})
	f.send(record("a", "a", "v"), record("b", "b", "new schema"), record("c", "b", "new schema"), record("d", "d", "permanent"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a:postponed", "b:postponed", "c:held", "d:failed"}, f.quarantine())
	f.exec(`insert into orders values ('o-1')`)
	f.mended.Store(true)
	f.endWaits()
	f.awaitDone(3)
	require.Equal(t, []string{"a", "b", "c"}, f.done())
}
