package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

func (f *fixture) await(what, condition string) {
	testenv.Eventually(f.t, what, func() bool { return one[bool](f, `select `+condition) })
}

func (f *fixture) awaitDone(count int) {
	f.await("the messages have applied", fmt.Sprintf(`count(*) >= %d from done`, count))
}

// keyed returns records with the IDs prefix0, prefix1 and so on, spread over so many keys.
func keyed(prefix string, count, keys int, value string) (records []*kgo.Record) {
	for i := range count {
		records = append(records, record(fmt.Sprint(prefix, i), fmt.Sprint(prefix, i%keys), value))
	}
	return records
}

// requireEachKeyInOrder is for records from keyed, with a prefix of one letter.
func (f *fixture) requireEachKeyInOrder() {
	require.Zero(f.t, one[int](f, `select count(*) from done early join done late using (key)
		where early.seq < late.seq and substr(early.id, 2)::int > substr(late.id, 2)::int`))
}

func TestMessagesThatFailedInAnOutageApplyByThemselvesInOrder(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"ordinary", "batch"} {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.RetryInterval = 200 * time.Millisecond
			if kind == "batch" {
				f.config.Handler = consumer.HandleBatch(f.decode, f.noteAll)
			}
			f.send(slices.Concat(keyed("a", 60, 20, "poison"), keyed("b", 90, 85, "poison"))...)
			f.start()
			f.awaitPause(positionstore.Failures)
			f.await("both kinds of probe have failed", `count(*) > 100 and max(attempts) > 2 from oncepost.quarantine where reason = 'failed'`)
			require.Empty(t, f.done())

			f.mended.Store(true)
			f.awaitDone(150)
			f.settle()
			require.Empty(t, f.quarantine())
			require.Equal(t, 150, one[int](f, `select count(distinct id) from done`))
			require.Len(t, f.done(), 150)
			f.requireEachKeyInOrder()
			require.True(t, one[bool](f, `select pause_reason is null from oncepost.consumer_position`))
		})
	}
}

func TestRetriesAreStoredGrowAndEnd(t *testing.T) {
	f := newFixture(t, 1)
	var calls atomic.Int32
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		if m.ID == "bad" {
			return fmt.Errorf("call %d failed", calls.Add(1))
		}
		return nil
	})
	f.config.BatchSize = 1 // so that every call is an attempt
	f.send(record("bad", "k", "v"), record("behind", "k", "v"))
	const wait = `round(extract(epoch from retry_at - (errors->0->>'at')::timestamptz) / 60)::int from oncepost.quarantine where reason = 'failed'`
	f.config.RetryInterval = time.Minute
	stop := f.start()
	f.settle()
	require.Equal(t, 1, one[int](f, `select `+wait))

	// Each round moves the first failure back, and is made by a new worker.
	for round, c := range []struct {
		age     string
		minutes int
	}{{"2 min", 2}, {"10 min", 6}, {"5 hours", 15}, {"71 hours", 15}} {
		stop()
		f.exec(`update oncepost.quarantine set retry_at = now(), failed_at = now() - interval '` + c.age + `' where reason = 'failed'`)
		stop = f.start()
		f.await("one more attempt", fmt.Sprintf(`attempts = %d from oncepost.quarantine where reason = 'failed'`, 3+round))
		require.Equal(t, c.minutes, one[int](f, `select `+wait), c.age)
	}
	stop()
	f.exec(`update oncepost.quarantine set retry_at = now(), failed_at = now() - interval '72 hours' where reason = 'failed'`)
	f.start()
	f.await("the last attempt", `attempts = 7 and retry_at is null from oncepost.quarantine where reason = 'failed'`)
	require.Equal(t, []string{"call 7 failed", "call 6 failed", "call 5 failed", "call 4 failed", "call 3 failed"},
		column[string](f, `select e->>'error' from oncepost.quarantine, jsonb_array_elements(errors) e`))
	require.Equal(t, []string{"bad:failed", "behind:held"}, f.quarantine())
	require.Empty(t, f.done())
}

func TestPermanentFailuresAndConflictsWaitForAPerson(t *testing.T) {
	f := newFixture(t, 1)
	f.config.RetryInterval = 10 * time.Millisecond
	var calls atomic.Int32
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		if m.ID == "permanent" && calls.Add(1) > 0 {
			return consumer.Permanent(errors.New("never"))
		}
		return nil
	})
	f.send(record("used", "a", "v"), record("used", "a", "other"), record("permanent", "b", "v"), record("plain", "c", "poison"))
	stop := f.start()
	f.settle()
	before := calls.Load()
	stop()
	f.start()
	f.await("many retries of the plain failure", `attempts > 6 from oncepost.quarantine where message_id = 'plain'`)
	f.mended.Store(true)
	f.awaitDone(2)
	require.Equal(t, before, calls.Load())
	require.Equal(t, []string{"used:conflict", "permanent:failed"}, f.quarantine())
}

func TestARetryThatMeetsAnOutageStopsNothingElse(t *testing.T) {
	f := newFixture(t, 1)
	f.config.RetryInterval = 10 * time.Millisecond
	var down atomic.Bool
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		if m.ID == "first" && down.Load() {
			return consumer.Transient(errors.New("the service is down"))
		}
		return nil
	})
	f.send(record("first", "a", "poison"), record("second", "b", "poison"))
	f.start()
	f.settle()
	down.Store(true)
	f.await("a retry has met the outage", `cause like '%is down' from oncepost.quarantine where message_id = 'first'`)
	attempts := one[int](f, `select attempts from oncepost.quarantine where message_id = 'first'`)
	f.mended.Store(true)
	f.send(record("live", "c", "v"))
	f.awaitDone(2)
	require.ElementsMatch(t, []string{"second", "live"}, f.done())
	require.Equal(t, attempts, one[int](f, `select attempts from oncepost.quarantine where message_id = 'first'`))
	down.Store(false)
	f.awaitDone(3)
}

func TestAMessageHealsThoughItsFirstCallIsStuckForGood(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout, f.config.RetryInterval = 2*time.Second, time.Second
	var calls atomic.Int32
	f.before(func(context.Context, pgx.Tx, *message) error {
		if calls.Add(1) == 1 {
			<-t.Context().Done()
		}
		return nil
	})
	f.send(record("stuck", "k", "v"))
	f.start()
	f.awaitDone(1)
	require.Empty(t, f.quarantine())
}

func TestTheBreakerClosesWhenARunOfBadRecordsEnds(t *testing.T) {
	f := newFixture(t, 1)
	f.config.RetryInterval, f.config.MaxFailures = 100*time.Millisecond, 5
	f.send(keyed("bad", 5, 5, "garbage")...)
	f.start()
	f.awaitPause(positionstore.Failures)
	f.send(slices.Concat(keyed("worse", 3000, 3000, "garbage"), keyed("good", 20, 3, "v"))...)
	f.awaitDone(20)
	require.Len(t, f.quarantine(), 3005)
}

func TestAWorkerThatStartsReadsUnreadableRecordsAgain(t *testing.T) {
	f := newFixture(t, 1)
	f.config.BatchSize = 3
	var decoded sync.Map
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
		decoded.Store(string(r.Key), true)
		if strings.HasPrefix(string(r.Value), "never") {
			return "", errors.New("no version reads this")
		}
		return f.decode(r)
	}, f.note)
	nameless := &kgo.Record{Key: []byte("n"), Value: []byte("v"), Headers: []kgo.RecordHeader{{Key: "old-id", Value: []byte("nameless")}}}
	f.send(slices.Concat(keyed("never", 7, 7, "never"), []*kgo.Record{record("one", "k", "garbage"), record("two", "k", "v"), nameless})...)
	stop := f.start()
	f.settle()
	stop()
	require.Len(t, f.quarantine(), 10)
	const versions = `select xmin::text from oncepost.quarantine where message_id like 'never%' order by id`
	before := column[string](f, versions)

	decoded.Clear()
	f.mended.Store(true)
	f.config.Identity = consumer.Func(func(r *kgo.Record) (string, error) { return string(r.Headers[0].Value), nil })
	f.start()
	f.awaitDone(3)
	f.settle()
	require.Equal(t, []string{"one", "two", "nameless"}, f.done())
	_, tried := decoded.Load("never6")
	require.True(t, tried)
	require.Equal(t, before, column[string](f, versions), "rows that still cannot be read were rewritten")
}

func TestAFullQuarantinePausesAndDropsNothing(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*consumer.Config){
		"records": func(c *consumer.Config) { c.MaxQuarantined = 10 },
		"bytes":   func(c *consumer.Config) { c.MaxQuarantineBytes = 10_000 },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.BatchSize = 2
			limit(&f.config)
			// Conflicts hold no key and are no run of failures, so no other limit stops them.
			f.send(record("used", "k", "v"))
			for i := range 15 {
				f.send(record("used", "k", strings.Repeat("x", 1000)), record(fmt.Sprint("good", i), "k", "v"))
			}
			stop := f.start()
			f.awaitPause(positionstore.QuarantineFull)
			stop()
			f.start()
			f.await("the new worker has the partition", `owner is not null from oncepost.consumer_owner`)
			require.Len(t, f.quarantine(), 10)
			require.Less(t, len(f.done()), 12)

			f.operate(f.store.Discard, "true")
			f.settle()
			require.Len(t, f.done(), 16)
			require.Len(t, f.quarantine(), 5)
		})
	}
}
