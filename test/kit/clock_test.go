package kit_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
	"github.com/oncepost/oncepost/test/kit"
)

// orderIn is a timer whose event is an order for the consumer. Its type is its ID.
func orderIn(wait time.Duration, id string, total int) outbox.Timer {
	r := order(id, id, total)
	return outbox.Timer{Name: id, After: wait, Event: outbox.Event{Topic: "orders", Type: id, Key: r.Key, Value: r.Value}}
}

func schedule(t *testing.T, pool *pgxpool.Pool, events *outbox.Outbox, timers ...outbox.Timer) {
	require.NoError(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) (err error) {
		for _, timer := range timers {
			err = errors.Join(err, events.Schedule(t.Context(), tx, timer))
		}
		return err
	}))
}

func applied(result kit.Result) string {
	var ids []string
	for _, receipt := range result.Receipts {
		ids = append(ids, receipt.MessageID)
	}
	return strings.Join(ids, " ")
}

func TestWhatATimerSchedulesOrCancelsCountsWithinTheAdvance(t *testing.T) {
	t.Parallel()
	pool, events := setUp(t)
	k := kit.New(t, pool, with(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
		if m.ID != "at-10" {
			return nil
		}
		return errors.Join(events.Unschedule(ctx, tx, "at-20"),
			events.Schedule(ctx, tx, orderIn(20*time.Minute, "at-30", 1)), events.Schedule(ctx, tx, orderIn(70*time.Minute, "at-80", 1)))
	}))
	schedule(t, pool, events, orderIn(time.Hour, "at-60", 1), orderIn(20*time.Minute, "at-20", 1), orderIn(10*time.Minute, "at-10", 1))

	result := k.Advance(time.Hour)

	require.Equal(t, "at-10 at-30 at-60", applied(result))
	require.Len(t, result.Timers, 1)
	require.Equal(t, "at-80", result.Timers[0].Name)
	require.InDelta(t, 20, result.Timers[0].In.Minutes(), 2)
	require.Empty(t, k.Advance(15*time.Minute).Events)
	require.Equal(t, "at-80", applied(k.Advance(5*time.Minute)))
}

func TestTimersEffectsAndPostponedMessagesRunInOrderOfTime(t *testing.T) {
	t.Parallel()
	pool, events := setUp(t)
	queue, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	note := func(ctx context.Context, tx pgx.Tx, what string) error {
		return events.Enqueue(ctx, tx, outbox.Event{Topic: "notes", Type: what})
	}
	var calls atomic.Int64
	k := kit.New(t, pool, with(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
		switch {
		case m.ID == "start":
			_, now := queue.Enqueue(ctx, tx, effect.Effect{Kind: "job", Name: "job-0"})
			_, later := queue.Enqueue(ctx, tx, effect.Effect{Kind: "job", Name: "job-30", After: 30 * time.Minute})
			return errors.Join(now, later, events.Schedule(ctx, tx, orderIn(10*time.Minute, "timer-10", 1)), events.Schedule(ctx, tx, orderIn(40*time.Minute, "timer-40", 1)))
		case m.ID == "postponed-20" && calls.Add(1) == 1:
			return consumer.Postpone(20*time.Minute, errors.New("not yet"))
		case m.Value.Customer == "ada":
			return note(ctx, tx, m.ID)
		}
		return nil
	}))
	k.RunEffects(effect.Config{Kinds: []effect.Kind{{Name: "job", Work: func(ctx context.Context, tx pgx.Tx, job effect.Effect) error {
		return note(ctx, tx, job.Name)
	}}}})
	delivered := k.Deliver(order("start", "bob", 1), order("postponed-20", "ada", 1), order("held-20", "ada", 1))
	require.Empty(t, delivered.Events)
	require.Equal(t, []kit.Postponed{{MessageID: "postponed-20", Cause: "not yet"}}, delivered.Postponed)
	require.Len(t, delivered.Quarantined, 1)

	var happened []string
	for _, event := range k.Advance(time.Hour).Events {
		happened = append(happened, event.Type)
	}

	require.Equal(t, []string{"job-0", "timer-10", "postponed-20", "held-20", "job-30", "timer-40"}, happened)
}

func TestAdvanceRetriesAFailedMessageUntilItsPeriodEnds(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	var mended atomic.Bool
	config := with(func(context.Context, pgx.Tx, *consumer.Message[Order]) error {
		if mended.Load() {
			return nil
		}
		return errors.New("a bug")
	})
	config.MaxAttempts, config.RetryInterval, config.RetryPeriod = 1, 10*time.Minute, time.Hour
	k := kit.New(t, pool, config)
	require.Len(t, k.Deliver(order("given-up", "ada", 1)).Quarantined, 1)
	require.Empty(t, k.Advance(2*time.Hour).Receipts)
	require.Len(t, k.Deliver(order("retried", "bob", 1)).Quarantined, 1)

	mended.Store(true)

	require.Empty(t, k.Advance(5*time.Minute).Receipts)
	require.Equal(t, "retried", applied(k.Advance(time.Hour)))
}

func TestAdvanceDeliversAnEventAsTheRelayDoes(t *testing.T) {
	t.Parallel()
	for _, format := range []relay.Format{relay.CloudEvents, relay.Debezium} {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			pool, _ := setUp(t)
			topic, got := testenv.Topic(t, 1), make(chan []kgo.RecordHeader, 1)
			config := with(func(_ context.Context, _ pgx.Tx, m *consumer.Message[Order]) error {
				var headers []kgo.RecordHeader
				for _, h := range m.Record.Headers {
					headers = append(headers, kgo.RecordHeader{Key: strings.Clone(h.Key), Value: []byte(string(h.Value))})
				}
				got <- headers
				return nil
			})
			config.Topics = []string{topic}
			k := kit.New(t, pool, config)
			k.RelayFormat = format
			testenv.Exec(t, pool, `select oncepost.schedule('t', now() + '1 hour', $1, 'Due', 'k', '{"id": "o-1", "total": 1}'::text,
				headers => array['a', '1'], trace_parent => '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01')`, topic)

			require.Equal(t, "o-1", applied(k.Advance(time.Hour)))

			publisher, err := relay.New(pool, relay.Config{Brokers: testenv.Brokers(t), Format: format, Logger: testenv.Logger(t)})
			require.NoError(t, err)
			testenv.Background(t, publisher.Run)
			require.Equal(t, testenv.Consume(t, topic, 1)[0].Headers, <-got)
		})
	}
}

func TestOneTestsTimersDoNotFireInTheNext(t *testing.T) {
	pool, events := setUp(t)
	t.Run("first", func(t *testing.T) {
		kit.New(t, pool, billing(events))
		schedule(t, pool, events, orderIn(time.Minute, "left-over", 1))
	})
	schedule(t, pool, events, orderIn(time.Minute, "set-up", 1))

	require.Equal(t, "set-up", applied(kit.New(t, pool, billing(events)).Advance(time.Hour)))
}

func TestKitPutsATimersMessageThroughEachFault(t *testing.T) {
	t.Parallel()
	pool, events := setUp(t)
	config := with(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
		customer, isDue := strings.CutSuffix(m.ID, "-due")
		if !isDue {
			return events.Schedule(ctx, tx, orderIn(15*time.Minute, m.ID+"-due", 30))
		}
		_, err := pool.Exec(ctx, addInvoice, customer, m.Value.Total) // the bug
		return err
	})
	var lastOffset atomic.Int64
	config.Fingerprint = func(r *kgo.Record) ([]byte, error) {
		lastOffset.Store(r.Offset)
		return r.Value, nil
	}
	k, trials := kit.New(t, pool, config), 0

	err := k.Withstand(func(unique string) kit.Trial {
		trials++
		trial := billedOnce(t, pool)(unique)
		trial.Advance = 15 * time.Minute
		return trial
	})

	require.Error(t, err)
	for finding := range strings.Lines(err.Error()) {
		require.Regexp(t, `^with the connection lost before statement \d.*: billed 60, want 30`, finding)
	}
	// No fault, two kinds of repeat, and for each of two transactions two statements and a lost reply. Two more find no further fault.
	require.Equal(t, 11, trials)
	require.EqualValues(t, 2*trials+2*2, lastOffset.Load()+1, "two trials repeat both messages")
}

func TestKitPutsAPostponedMessageThroughEachFault(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	k := kit.New(t, pool, with(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
		customer, isEarly := strings.CutSuffix(m.ID, "-early")
		if !isEarly {
			_, err := tx.Exec(ctx, addInvoice, customer, 10)
			return err
		}
		raised, err := tx.Exec(ctx, `update invoice set total = total + 20 where customer = $1`, customer)
		if err == nil && raised.RowsAffected() == 0 {
			return consumer.Postpone(time.Minute, nil)
		}
		return err
	}))

	require.NoError(t, k.Withstand(func(unique string) kit.Trial {
		trial := billedOnce(t, pool)(unique)
		trial.Records, trial.Advance = append([]*kgo.Record{order(unique+"-early", unique+"-early", 20)}, trial.Records...), time.Minute
		return trial
	}))
}

func TestKitCatchesATimerThatIsScheduledOutsideTheTransaction(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	k := kit.New(t, pool, with(func(ctx context.Context, _ pgx.Tx, _ *consumer.Message[Order]) error {
		_, err := pool.Exec(ctx, `select oncepost.schedule(gen_random_uuid()::text, now() + '1 hour', 'notes', 'Due', 'k', '{}'::text)`)
		return err
	}))

	err := k.Withstand(func(unique string) kit.Trial {
		return kit.Trial{Records: []*kgo.Record{order(unique, unique, 30)}, Invariant: func(result kit.Result) error {
			if len(result.Timers) != 1 {
				return fmt.Errorf("%d timers", len(result.Timers))
			}
			return nil
		}}
	})

	require.ErrorContains(t, err, `"commit": 2 timers`)
	require.NotContains(t, err.Error(), "no fault")
}

func TestTheClockCannotGoBack(t *testing.T) {
	t.Parallel()
	pool, events := setUp(t)

	err := kit.New(t, pool, billing(events)).Withstand(func(unique string) kit.Trial {
		trial := billedOnce(t, pool)(unique)
		trial.Advance = -time.Second
		return trial
	})

	require.ErrorContains(t, err, "the clock cannot go back")
}
