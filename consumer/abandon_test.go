package consumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/txn"
	"github.com/oncepost/oncepost/outbox"
)

// trap holds its callers, whatever their context says, until it is opened or the test ends.
type trap struct {
	caught atomic.Int32
	opened chan struct{}
	open   func()
}

func newTrap(t *testing.T) *trap {
	tr := &trap{opened: make(chan struct{})}
	tr.open = sync.OnceFunc(func() { close(tr.opened) })
	t.Cleanup(tr.open)
	return tr
}

func (tr *trap) ignoreContext() {
	tr.caught.Add(1)
	<-tr.opened
}

// meterAbandoned returns a function that reads the sum of a metric.
func (f *fixture) meterAbandoned() func(name string) int64 {
	reader := sdkmetric.NewManualReader()
	f.config.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	return func(name string) (total int64) {
		var read metricdata.ResourceMetrics
		require.NoError(f.t, reader.Collect(f.t.Context(), &read))
		for _, m := range read.ScopeMetrics[0].Metrics {
			if sum, is := m.Data.(metricdata.Sum[int64]); is && m.Name == "oncepost.abandoned."+name {
				for _, point := range sum.DataPoints {
					total += point.Value
				}
			}
		}
		return total
	}
}

func TestHandlerThatIgnoresItsContextLosesItsConnectionAndItsTurn(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(`create table counter as select 0 n`)
	var log testenv.LogBuffer
	f.config.Timeout, f.config.Logger = time.Second, slog.New(slog.NewTextHandler(&log, nil))
	metric, trap := f.meterAbandoned(), newTrap(t)
	effects, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	f.before(func(ctx context.Context, tx pgx.Tx, m *message) error {
		if _, err := tx.Exec(ctx, `update counter set n = n + 1`); err != nil || m.ID != "stuck" {
			return err
		}
		trap.ignoreContext()
		ctx = context.WithoutCancel(ctx)
		m.Refuse([]byte("late"))
		_, effectErr := effects.Enqueue(ctx, tx, effect.Effect{Kind: "k"})
		event := outbox.Event{Type: "T", Topic: "t"}
		late := []error{effectErr, f.note(ctx, tx, m), f.events.Enqueue(ctx, tx, event), f.events.Enqueue(ctx, struct{ pgx.Tx }{tx}, event)}
		_, connErr := tx.Conn().Exec(ctx, `rollback; update counter set n = 100`)
		assert.NotContains(t, append(late, connErr), nil)
		return nil
	})
	f.send(record("a", "1", "v"), record("stuck", "2", "v"), record("behind", "2", "v"), record("b", "1", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a", "b"}, f.done())
	require.Equal(t, []string{"stuck:failed", "behind:held"}, f.quarantine())
	require.Contains(t, one[string](f, `select cause from oncepost.quarantine where reason = 'failed'`), "ignoreContext")
	require.Contains(t, log.String(), "ignoreContext")
	require.Equal(t, int64(trap.caught.Load()), metric("running"))
	require.True(t, txn.AnyAbandoned())

	trap.open()
	testenv.Eventually(t, "the call has returned", func() bool { return metric("running") == 0 })
	require.Equal(t, int64(trap.caught.Load()), metric("calls"))
	require.Equal(t, 2, one[int](f, `select n from counter`))
	require.Zero(t, one[int](f, `select (select count(*) from oncepost.outbox) + (select count(*) from oncepost.effect)`))
}

func TestStatementThatIgnoresItsContextIsCancelled(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(`create table counter as select 0 n`)
	f.config.Timeout, f.config.MaxAttempts, f.config.BatchSize = 500*time.Millisecond, 1, 1
	f.before(func(_ context.Context, tx pgx.Tx, m *message) error {
		_, err := tx.Exec(context.Background(), `update counter set n = n + 1; select pg_sleep(`+m.Value+`)`)
		return err
	})
	f.send(record("stuck", "1", "600"), record("a", "2", "0"))
	f.start()
	f.settle()
	require.Equal(t, []string{"stuck:failed"}, f.quarantine())
	require.Equal(t, 1, one[int](f, `select n from counter`))
}

func TestStuckBatchHandlerIsNarrowedDownWithoutUsingUpTheBound(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout = time.Second
	trap := newTrap(t)
	f.config.Handler = consumer.HandleBatch(f.decode, func(ctx context.Context, tx pgx.Tx, messages []*message) error {
		for _, m := range messages {
			if m.ID == "20" {
				trap.ignoreContext()
			}
		}
		return f.noteAll(ctx, tx, messages)
	})
	var records []*kgo.Record
	for i := range 64 {
		records = append(records, record(fmt.Sprint(i), fmt.Sprint(i), "v"))
	}
	f.send(append(records, record("behind", "20", "v"))...)
	f.start()
	f.settle()
	require.Len(t, f.done(), 63)
	require.Less(t, one[int](f, `select count(distinct xid::text) from done`), 30, "batches grow again")
	calls := trap.caught.Load()
	require.LessOrEqual(t, calls, int32(4))

	f.operate(f.store.Retry, `reason = 'failed'`)
	f.settle()
	require.Equal(t, []string{"20:failed", "behind:held"}, f.quarantine())
	require.Equal(t, calls, trap.caught.Load(), "a retry makes no call while the earlier one runs")
}

func TestAtTheBoundOfAbandonedCallsMessagesWaitUntilOneReturns(t *testing.T) {
	const partitions = 16
	f := newFixture(t, partitions)
	f.config.Timeout, f.config.MaxAttempts, f.config.BatchSize, f.config.Concurrency = 500*time.Millisecond, 1, 1, partitions
	metric, trap := f.meterAbandoned(), newTrap(t)
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
		if m.ID != "healthy" {
			trap.ignoreContext()
			return nil
		}
		return f.note(context.WithoutCancel(ctx), tx, m)
	})
	for p := range int32(partitions) {
		var records []*kgo.Record
		for i := range txn.MaxAbandoned / partitions {
			records = append(records, record(fmt.Sprint(p, "-", i), fmt.Sprint(i), "v"))
		}
		f.sendTo(p, records...)
	}
	f.start()
	testenv.Eventually(t, "the bound is reached", func() bool { return metric("running") >= txn.MaxAbandoned })
	f.sendTo(0, record("healthy", "k", "v"))
	testenv.Eventually(t, "the partition says why it waits", func() bool {
		return strings.Contains(fmt.Sprint(column[string](f, `select s::text from oncepost.consumer_position s`)), "abandoned calls are still running")
	})
	require.Empty(t, f.done())

	trap.open()
	testenv.Eventually(t, "the healthy message applies", func() bool { return len(f.done()) == 1 })
}

func TestShutdownLeavesAStuckHandlerBehindAndCostsNoAttempt(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout, f.config.MaxAttempts = time.Hour, 1
	working, trap := f.config.Handler, newTrap(t)
	f.before(func(context.Context, pgx.Tx, *message) error { trap.ignoreContext(); return nil })
	f.send(record("a", "k", "v"))
	stop := f.start()
	testenv.Eventually(t, "the handler is stuck", func() bool { return trap.caught.Load() == 1 })
	stop()

	f.config.Handler = working
	f.start()
	f.settle()
	require.Equal(t, []string{"a"}, f.done())
	require.Empty(t, f.quarantine())
}

func TestHandlerThatEndsItsGoroutineFailsOnlyItsMessage(t *testing.T) {
	f := newFixture(t, 1)
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		if m.ID == "bad" {
			runtime.Goexit()
		}
		return nil
	})
	f.send(record("a", "1", "v"), record("bad", "2", "v"), record("b", "1", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a", "b"}, f.done())
	require.Contains(t, one[string](f, `select cause from oncepost.quarantine`), "Goexit")
}
