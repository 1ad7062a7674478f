package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// lookups counts the calls for each message.
type lookups struct {
	mu    sync.Mutex
	calls map[string]int
}

func (l *lookups) counts() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.calls)
}

// lookUp gives the handler a lookup that runs code, with the number of this call for the message.
// The handler fails unless it gets its own message's result, unchanged by an earlier attempt.
func (f *fixture) lookUp(kind string, code func(ctx context.Context, m *message, call int) error) *lookups {
	l := &lookups{calls: map[string]int{}}
	lookUp := func(ctx context.Context, m *message) (*string, error) {
		l.mu.Lock()
		l.calls[m.ID]++
		call := l.calls[m.ID]
		l.mu.Unlock()
		return new("for " + m.ID), code(ctx, m, call)
	}
	handle := func(ctx context.Context, tx pgx.Tx, m *message, result *string) error {
		if *result != "for "+m.ID {
			f.t.Errorf("%s got the result %q", m.ID, *result)
		}
		*result = "used"
		return f.note(ctx, tx, m)
	}
	f.config.Handler = consumer.HandleWithLookup(f.decode, lookUp, handle)
	if kind == "batch" {
		f.config.Handler = consumer.HandleBatchWithLookup(f.decode, lookUp, func(ctx context.Context, tx pgx.Tx, batch []*message, results []*string) (err error) {
			for i := 0; i < len(batch) && err == nil; i++ {
				err = handle(ctx, tx, batch[i], results[i])
			}
			return err
		})
	}
	return l
}

func forBothKinds(t *testing.T, test func(t *testing.T, kind string)) {
	t.Parallel()
	for _, kind := range []string{"ordinary", "batch"} {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

func overKeys(count, keys int) (ids []string, records []*kgo.Record) {
	for i := range count {
		ids, records = append(ids, strconv.Itoa(i)), append(records, record(strconv.Itoa(i), strconv.Itoa(i%keys), "v"))
	}
	return ids, records
}

func await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestLookupsRunTogetherAndTheirMessagesApplyInOrder(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"ordinary", "batch", "unshared"} {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.LookupConcurrency = 20
			if kind == "unshared" {
				f.config.BatchSize = 1
			}
			var running, most atomic.Int32
			full := make(chan struct{})
			fill := sync.OnceFunc(func() { close(full) })
			calls := f.lookUp(kind, func(ctx context.Context, _ *message, _ int) error {
				defer running.Add(-1)
				if now := running.Add(1); now == 20 {
					fill()
				} else if now > 20 {
					most.Store(now)
				}
				<-time.After(rand.N(5 * time.Millisecond)) // so that they end out of order
				return await(ctx, full)
			})
			ids, records := overKeys(200, 3)
			f.send(records...)
			f.start()
			f.settle()
			require.Equal(t, ids, f.done())
			require.Zero(t, most.Load(), "more than LookupConcurrency ran at once")
			require.Equal(t, 1, slices.Max(slices.Collect(maps.Values(calls.counts()))))
		})
	}
}

func TestAWaitingLookupHoldsNoTransactionAndNoOtherPartition(t *testing.T) {
	f := newFixture(t, 2)
	f.config.Concurrency, f.config.Timeout = 1, time.Hour
	began := make(chan struct{})
	f.lookUp("ordinary", func(ctx context.Context, m *message, _ int) error {
		if m.Value != "hangs" {
			return nil
		}
		close(began)
		<-ctx.Done()
		return ctx.Err()
	})
	f.sendTo(0, record("before", "a", "v"), record("stuck", "a", "hangs"), record("behind", "b", "v"))
	stop := f.start()
	require.NoError(t, await(t.Context(), began))
	f.awaitDone(1)
	f.sendTo(1, record("elsewhere", "c", "v"))
	f.awaitDone(2)
	require.Equal(t, []string{"before", "elsewhere"}, f.done())

	stop() // it must cancel the lookup, at no cost to the message
	require.Empty(t, f.quarantine())
	f.lookUp("ordinary", func(context.Context, *message, int) error { return nil })
	f.start()
	f.settle()
	require.Equal(t, []string{"before", "elsewhere", "stuck", "behind"}, f.done())
}

func TestALookupsErrorsCountAsTheHandlers(t *testing.T) {
	forBothKinds(t, func(t *testing.T, kind string) {
		f := newFixture(t, 1)
		f.config.Timeout, f.config.RetryInterval = 2*time.Second, time.Hour
		calls := f.lookUp(kind, func(ctx context.Context, m *message, call int) error {
			switch {
			case f.mended.Load():
			case m.ID == "flaky" && call == 1, m.ID == "broken":
				return errors.New("no price")
			case m.ID == "outage" && call <= 3:
				return consumer.Transient(errors.New("the service is down"))
			case m.ID == "permanent":
				return consumer.Permanent(errors.New("no such product"))
			case m.ID == "early":
				return consumer.Postpone(time.Hour, nil)
			case m.ID == "panics":
				panic("a bug")
			case m.ID == "refuses":
				m.Refuse(nil)
			case m.ID == "slow" && call == 1:
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		})
		var records []*kgo.Record
		for _, id := range strings.Fields("first flaky broken permanent early panics refuses slow outage last") {
			records = append(records, record(id, id, "v"))
		}
		f.send(append(records, record("behind", "broken", "v"))...)
		f.start()
		f.settle()
		require.Equal(t, []string{"first", "flaky", "slow", "outage", "last"}, f.done())
		require.Equal(t, []string{"broken:failed", "permanent:failed", "early:postponed", "panics:failed", "refuses:failed", "behind:held"}, f.quarantine())
		require.Equal(t, "lookup: no price", one[string](f, `select cause from oncepost.quarantine where message_id = 'broken'`))
		counts := calls.counts()
		require.Equal(t, []int{1, 2, 1, 1}, []int{counts["first"], counts["broken"], counts["permanent"], counts["early"]})

		f.mended.Store(true)
		f.operate(f.store.Retry, `true`)
		f.settle()
		require.Equal(t, []string{"broken", "permanent", "early", "panics", "refuses", "behind"}, f.done()[5:])
	})
}

func TestARollbackGivesNoHandlerAResultThatItHasChanged(t *testing.T) {
	forBothKinds(t, func(t *testing.T, kind string) {
		f := newFixture(t, 1)
		f.lookUp(kind, func(context.Context, *message, int) error { return nil })
		ids, records := overKeys(100, 100)
		records[70].Value = []byte("poison")
		f.send(records...)
		f.start()
		f.settle()
		require.Equal(t, slices.Delete(ids, 70, 71), f.done())
	})
}

func TestDuplicatesAndHeldMessagesAreNotLookedUp(t *testing.T) {
	f := newFixture(t, 1)
	calls := f.lookUp("ordinary", func(_ context.Context, m *message, call int) error {
		if m.ID == "twice" && call > 1 {
			return consumer.Permanent(errors.New("the product has gone"))
		}
		return nil
	})
	f.send(record("twice", "a", "v"), record("bad", "b", "garbage"))
	f.start()
	f.settle()
	f.send(record("twice", "a", "v"), record("held", "b", "v"), record("new", "c", "v"))
	f.settle()
	require.Equal(t, []string{"twice", "new"}, f.done())
	require.Equal(t, map[string]int{"twice": 1, "new": 1}, calls.counts())

	f.operate(f.store.Discard, `message_id = 'bad'`)
	f.settle()
	require.Equal(t, []string{"twice", "new", "held"}, f.done())
}

func TestAMessageThatStopsBeingADuplicateIsLookedUp(t *testing.T) {
	f := newFixture(t, 1)
	began, pruned := make(chan struct{}), make(chan struct{})
	calls := f.lookUp("ordinary", func(ctx context.Context, m *message, call int) error {
		if m.ID == "slow" && call == 1 {
			close(began)
			return await(ctx, pruned)
		}
		return nil
	})
	f.send(record("old", "a", "v"))
	f.start()
	f.settle()
	f.send(record("slow", "b", "v"), record("old", "a", "v"))
	require.NoError(t, await(t.Context(), began))
	f.exec(`delete from oncepost.consumer_inbox`)
	close(pruned)
	f.settle()
	require.Equal(t, []string{"old", "slow", "old"}, f.done())
	require.Equal(t, 2, calls.counts()["old"])
}

func TestALookupThatIgnoresItsContextIsAbandoned(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout, f.config.RetryInterval = time.Second, time.Hour
	f.lookUp("ordinary", func(_ context.Context, m *message, _ int) error {
		if m.ID == "stuck" {
			<-t.Context().Done()
		}
		return nil
	})
	f.send(record("stuck", "a", "v"), record("other", "b", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"other"}, f.done())
	require.Contains(t, one[string](f, `select cause from oncepost.quarantine`), "ignores its context")
}

func TestRoutesWithAndWithoutLookupsKeepTheirOrder(t *testing.T) {
	f := newFixture(t, 2)
	f.config.LookupConcurrency = 2
	f.lookUp("ordinary", func(context.Context, *message, int) error {
		<-time.After(rand.N(2 * time.Millisecond))
		return nil
	})
	routes := f.routes()
	routes["Priced"] = f.config.Handler
	f.config.Handler = consumer.Route(consumer.Header("type"), routes, consumer.Ignore("Noise"))
	random, want := rand.New(rand.NewPCG(1, 2)), [2][]string{}
	var records [2][]*kgo.Record
	for i := range 600 {
		kind, id, value := []string{"One", "Many", "Priced", "Noise"}[random.IntN(4)], fmt.Sprint(i), "v"
		if i%200 == 7 {
			kind, value = "Priced", strings.Repeat("large", 300_000)
		}
		if records[i%2] = append(records[i%2], typed(kind, id, fmt.Sprint(i%2), value)); kind != "Noise" {
			want[i%2] = append(want[i%2], id)
		}
	}
	client := testenv.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(8<<20))
	for partition := range records {
		for _, r := range records[partition] {
			r.Topic, r.Partition = f.topic, int32(partition)
		}
		require.NoError(t, client.ProduceSync(t.Context(), records[partition]...).FirstErr())
	}
	f.start()
	f.settle()
	for partition := range want {
		require.Equal(t, want[partition], column[string](f, `select id from done where key = $1 order by seq`, fmt.Append(nil, partition)))
	}
}

func TestAProbeOfAPausedPartitionLooksUpNoBacklog(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxFailures, f.config.MaxAttempts, f.config.RetryInterval = 2, 1, 50*time.Millisecond
	calls := f.lookUp("ordinary", func(context.Context, *message, int) error {
		if f.mended.Load() {
			return nil
		}
		return errors.New("no price")
	})
	f.send(keyed("a", 2, 2, "v")...)
	stop := f.start()
	f.awaitPause(positionstore.Failures)
	f.send(keyed("b", 300, 300, "v")...)
	f.await("live probes have failed", `count(*) >= 4 from oncepost.quarantine`)
	stop()
	require.LessOrEqual(t, len(calls.counts()), len(f.quarantine())+2, "more were looked up than the probe in hand and the next")

	f.mended.Store(true)
	f.start()
	f.awaitDone(302)
}

func TestASlowLookupInAReplayDoesNotKeepEarlierResultsWaiting(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout, f.config.BatchTime = time.Hour, 10*time.Millisecond
	answered := make(chan struct{})
	f.lookUp("ordinary", func(ctx context.Context, m *message, _ int) error {
		if m.ID == "slow" {
			return await(ctx, answered)
		}
		return nil
	})
	f.send(record("quick", "a", "garbage"), record("slow", "b", "garbage"))
	f.start()
	f.settle()
	f.mended.Store(true)
	f.operate(f.store.Retry, `true`)
	f.awaitDone(1)
	close(answered)
	f.settle()
	require.Equal(t, []string{"quick", "slow"}, f.done())
}
