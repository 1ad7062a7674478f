package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
)

func TestOnlyTheMessageAtFaultIsQuarantined(t *testing.T) {
	t.Parallel()
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	exec := func(sql string) func(context.Context, pgx.Tx, *message) error {
		return func(ctx context.Context, tx pgx.Tx, _ *message) error {
			_, err := tx.Exec(ctx, sql)
			return err
		}
	}
	ignoring := func(sql string) func(context.Context, pgx.Tx, *message) error {
		return func(ctx context.Context, tx pgx.Tx, _ *message) error {
			_, _ = tx.Exec(ctx, sql)
			return nil
		}
	}
	for cause, misbehave := range map[string]func(context.Context, pgx.Tx, *message) error{
		`bad \x00\xff bytes`:         func(context.Context, pgx.Tx, *message) error { return errors.New("bad \x00\xff bytes") },
		"panic: oh no":               func(context.Context, pgx.Tx, *message) error { panic("oh no") },
		"division by zero":           exec(`select 1/0`),
		"deferred_n_key":             exec(`insert into deferred values (1), (1)`),
		"ignored a failed statement": ignoring(`select 1/0`),
		"must_not_commit":            exec(`commit`),
		"ended the transaction":      exec(`rollback`),
		"its own COMMIT or ROLLBACK": exec(`rollback; begin`),
		"return nil or an error":     func(ctx context.Context, tx pgx.Tx, _ *message) error { return tx.Commit(ctx) },
		"statement was cut off":      exec(`select pg_sleep(600)`),
		"passed its timeout":         func(ctx context.Context, _ pgx.Tx, _ *message) error { <-ctx.Done(); return ctx.Err() },
		"left rows": func(ctx context.Context, tx pgx.Tx, _ *message) error {
			_, err := tx.Query(ctx, `select generate_series(1, 3)`)
			return err
		},
		"aborted the transaction: ERROR: division by zero": func(ctx context.Context, tx pgx.Tx, _ *message) error {
			require.NoError(t, events.Enqueue(ctx, tx, outbox.Event{Type: "T", Topic: "t"}))
			_, _ = tx.Exec(ctx, `select 1/0`)
			return events.Flush(ctx, tx)
		},
		"over the limit": func(_ context.Context, _ pgx.Tx, m *message) error {
			m.SetResult(make([]byte, 1<<20+1))
			return nil
		},
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t, 1)
			f.exec(`create table deferred (n int unique deferrable initially deferred)`)
			f.config.Timeout = 2 * time.Second
			f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
				if err := f.note(ctx, tx, m); err != nil || m.ID != "bad" {
					return err
				}
				return misbehave(ctx, tx, m)
			})
			f.send(record("a", "1", "v"), record("bad", "2", "v"), record("b", "1", "v"))
			f.start()
			f.settle()
			require.Equal(t, []string{"a", "b"}, f.done())
			require.Equal(t, []string{"a", "b"}, column[string](f, `select message_id from oncepost.consumer_inbox order by 1`))
			require.Equal(t, []string{"bad:failed"}, f.quarantine())
			require.Contains(t, one[string](f, `select cause from oncepost.quarantine`), cause)
		})
	}
}

func TestAttemptsAreBoundedUnlessTheFaultIsElsewhere(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxAttempts, f.config.BatchSize = 3, 1
	calls := map[string]*atomic.Int32{"flaky": {}, "broken": {}, "permanent": {}, "transient": {}, "terminated": {}}
	f.before(func(ctx context.Context, tx pgx.Tx, m *message) (err error) {
		switch n := calls[m.ID].Add(1); {
		case m.ID == "broken", m.ID == "flaky" && n < 3:
			err = errors.New("no")
		case m.ID == "permanent":
			err = consumer.Permanent(errors.New("never"))
		case m.ID == "transient" && n < 5:
			err = consumer.Transient(errors.New("later"))
		case m.ID == "terminated" && n < 5:
			_, err = tx.Exec(ctx, `select pg_terminate_backend(pg_backend_pid())`)
			err = consumer.Permanent(err)
		}
		return err
	})
	for _, id := range []string{"flaky", "broken", "permanent", "transient", "terminated"} {
		f.send(record(id, id, "v"))
	}
	f.start()
	f.settle()
	require.Equal(t, []string{"flaky", "transient", "terminated"}, f.done())
	require.Equal(t, []string{"broken:failed", "permanent:failed"}, f.quarantine())
	require.Equal(t, []int{3, 1}, column[int](f, `select attempts from oncepost.quarantine order by id`))
	require.EqualValues(t, 3, calls["broken"].Load())
	require.EqualValues(t, 1, calls["permanent"].Load())
}

func TestWaitingForALockCostsNoAttempt(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxAttempts, f.config.Timeout = 1, 2*time.Second
	var calls atomic.Int32
	f.before(func(context.Context, pgx.Tx, *message) error { calls.Add(1); return nil })
	blocker, err := f.pool.Begin(t.Context())
	require.NoError(t, err)
	defer blocker.Rollback(context.Background())
	_, err = blocker.Exec(t.Context(), `lock table done`)
	require.NoError(t, err)
	f.send(record("a", "k", "v"))
	f.start()
	testenv.Eventually(t, "the handler has given up on the lock twice", func() bool { return calls.Load() >= 3 })
	require.NoError(t, blocker.Rollback(t.Context()))
	f.settle()
	require.Equal(t, []string{"a"}, f.done())
	require.Empty(t, f.quarantine())
}

func TestDeadlockingBatchesAllApplyAndCostNoAttempt(t *testing.T) {
	f := newFixture(t, 2)
	f.config.MaxAttempts, f.config.BatchTime = 1, time.Hour
	f.exec(`create table counter as select name, 0 n from unnest(array['x', 'y']) name`)
	var bothHoldOne sync.WaitGroup
	bothHoldOne.Add(2)
	var once [2]sync.Once
	var deadlocks atomic.Int32
	f.before(func(ctx context.Context, tx pgx.Tx, m *message) error {
		if _, err := tx.Exec(ctx, `update counter set n = n + 1 where name = $1`, m.Value); err != nil {
			deadlocks.Add(1)
			return err
		}
		once[m.Record.Partition].Do(func() { bothHoldOne.Done(); bothHoldOne.Wait() })
		return nil
	})
	for p := range 2 {
		var records []*kgo.Record
		for i := range 100 {
			records = append(records, record(fmt.Sprint(p, "-", i), "k", []string{"x", "y"}[(i+p)%2]))
		}
		f.sendTo(int32(p), records...)
	}
	f.start()
	f.settle()
	require.Positive(t, deadlocks.Load())
	require.Equal(t, []int{100, 100}, column[int](f, `select n from counter`))
	require.Empty(t, f.quarantine())
}

func TestLosingAPartitionCancelsItsHandlerAndCostsNoAttempt(t *testing.T) {
	f := newFixture(t, 2)
	f.config.MaxAttempts, f.config.Timeout = 1, time.Hour
	var waiting, cancelled atomic.Int32
	working := f.config.Handler
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
		require.NoError(t, f.note(ctx, tx, m))
		waiting.Add(1)
		<-ctx.Done()
		cancelled.Add(1)
		return consumer.Permanent(ctx.Err())
	})
	f.sendTo(0, record("a", "k", "v"))
	f.sendTo(1, record("b", "k", "v"))
	stopFirst := f.start()
	testenv.Eventually(t, "both handlers are running", func() bool { return waiting.Load() == 2 })

	f.config.Handler = working
	f.start()
	testenv.Eventually(t, "the second member applies the partition that moved", func() bool { return len(f.done()) == 1 })
	require.EqualValues(t, 1, cancelled.Load())
	stopFirst()
	f.settle()
	require.ElementsMatch(t, []string{"a", "b"}, f.done())
	require.Empty(t, f.quarantine())
}
