package relay_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/relay"
)

// requireInOrder allows a plain relay its repeats, and a transactional one none.
func (f *fixture) requireInOrder(want []string, topic string) {
	f.t.Helper()
	got := ids(published(f.t, topic))
	if !f.transactional {
		got = firstAppearances(got)
	}
	require.Equal(f.t, want, got)
}

func TestLateCommitIsPublishedAndARollbackNever(t *testing.T) {
	t.Parallel()
	f, topic, busy := newFixture(t), testenv.Topic(t, 1), testenv.Topic(t, 1)
	late, undone := f.open(event(topic, "k", "1")), f.open(event(topic, "other", "undone"))
	f.start(relay.Config{})
	// Enough passes the late events for the reader to try, many times, to raise its floor.
	for range 10 {
		f.fill(busy, 1000, 10)
		f.settle(0)
	}
	require.NoError(t, undone.Rollback(t.Context()))
	require.NoError(t, late.Commit(t.Context()))
	f.enqueue(event(topic, "k", "2"))
	f.settle(0)
	require.Equal(t, numbers(1, 2), ids(published(t, topic)))
}

func TestReadsBesideALongTransactionSkipTheRemovedRowsAndMissNothing(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	late := f.open(event(topic, "k", "1"))
	const removed = 30_000
	f.fill(topic, removed, 10)
	// With one connection, the reads that its backend has counted are the reader's.
	pool := testenv.Pool(t, f.url+"&pool_max_conns=1")
	lease := outboxstore.New(pool, f.schema).NewLease(time.Hour)
	_, err := lease.Acquire(t.Context(), "test", outboxstore.Settings{})
	require.NoError(t, err)
	reader := lease.NewReader()
	read := func() (ids []string) {
		events, reservation, err := reader.Read(t.Context(), outboxstore.Wait{})
		require.NoError(t, err)
		var delivery outboxstore.Delivery
		for _, event := range events {
			ids = append(ids, event.ID)
			delivery.Add(event, 0, 0)
		}
		if reservation != nil {
			require.NoError(t, lease.Remove(t.Context(), &delivery))
			reservation.Release()
		}
		return ids
	}
	entriesRead := func() int {
		testenv.Exec(t, pool, `select pg_stat_force_next_flush()`)
		return testenv.Value[int](t, pool, `select pg_stat_get_tuples_returned('oncepost.outbox_pkey'::regclass)`)
	}
	for len(read()) > 0 {
	}

	before := entriesRead()
	f.enqueue(event(topic, "other", "a"))
	require.Equal(t, []string{"a"}, read())
	require.Less(t, entriesRead()-before, removed/10)

	require.NoError(t, late.Commit(t.Context()))
	f.enqueue(event(topic, "k", "2"))
	require.Equal(t, numbers(1, 2), read())
	require.Empty(t, read())
}

func TestOpenWriterElsewhereDoesNotStallDelivery(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	_, err := f.open().Exec(t.Context(), `create table unrelated as select 1`)
	require.NoError(t, err)
	f.start(relay.Config{})
	for i := range 3 {
		f.enqueue(numbered(topic, "k", 1000*i+1, 1000*i+1000)...)
		f.settle(0)
	}
	require.Equal(t, numbers(1, 3000), ids(published(t, topic)))
}

func TestKeyKeepsItsOrderThroughAKafkaOutage(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic, w := testenv.Topic(t, 3), &wire{}
		f.start(relay.Config{KafkaOptions: w.options(), PublishTimeout: 2 * time.Second})
		f.enqueue(numbered(topic, "k", 1, 10)...)
		f.settle(0)

		fault := w.arm(kmsg.Produce, loseAnswer)
		for _, e := range numbered(topic, "k", 11, 20) {
			f.enqueue(e)
		}
		fault.await(t)
		testenv.Eventually(t, "the relay to give up its lease", func() bool { return f.status().Relay == nil })
		for i, e := range numbered(topic, "k", 21, 30) {
			if f.enqueue(e); i == 4 {
				w.mend()
			}
		}
		f.settle(0)
		f.requireInOrder(numbers(1, 30), topic)
		require.Equal(t, 30, f.delivered())
	})
}

func TestStopWithAProduceUnansweredLosesNothingAndRepeatsExactly(t *testing.T) {
	t.Parallel()
	f, topic, w := newFixture(t), testenv.Topic(t, 1), &wire{}
	fault := w.arm(kmsg.Produce, withholdAnswer)
	f.enqueue(event(topic, "k", "1"))
	// Only the stop can end this wait before the test does.
	stop := f.start(relay.Config{KafkaOptions: w.options(), PublishTimeout: time.Hour, Lease: time.Hour})
	fault.await(t)
	stop()
	require.EqualValues(t, 1, f.status().Pending)

	f.start(relay.Config{})
	f.settle(0)
	records := published(t, topic)
	require.Len(t, records, 2)
	require.Equal(t, records[0].Headers, records[1].Headers)
	require.Equal(t, records[0].Value, records[1].Value)
}

func TestCleanStopHandsOverAtOnceAndRepeatsNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		const backlog = 40_000
		topic := testenv.Topic(t, 4)
		f.fill(topic, backlog, 20)
		// With such a lease, only a release can let the next relay in.
		stop := f.start(relay.Config{Name: "first", Lease: time.Hour})
		testenv.Eventually(t, "the first events", func() bool { return f.delivered() > 0 })
		stop()
		require.Nil(t, f.status().Relay)

		stop = f.start(relay.Config{Name: "second", Lease: time.Hour})
		f.awaitActive("second")
		f.start(relay.Config{Name: "third"})
		f.exec(`insert into oncepost.outbox (id, type, topic, key, value) select i, 'T', $1, 'last', convert_to(i::text, 'UTF8') from generate_series(1, 5000) i`, topic)
		stop()
		f.awaitActive("third")
		f.settle(0)
		records := published(t, topic)
		require.Len(t, records, backlog+5000)
		requireFilledInOrder(t, records)
	})
}

func TestRelayCutOffFromPostgreSQLIsReplacedAndStandsBy(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1)
		proxy, pool := testenv.ProxiedPool(t, f.url)
		f.startOn(pool, relay.Config{Name: "first", Lease: time.Second})
		f.awaitActive("first")
		stop := f.start(relay.Config{Name: "second"})
		proxy.Refuse(true)
		require.Positive(t, proxy.CutAll())
		f.enqueue(numbered(topic, "k", 1, 5)...)
		f.awaitActive("second")
		proxy.Refuse(false)
		f.settle(0)
		stop()
		f.enqueue(numbered(topic, "k", 6, 10)...)
		f.settle(0)
		f.awaitActive("first")
		f.requireInOrder(numbers(1, 10), topic)
	})
}

func TestDeliveryIsRecordedOnceWhateverHappensToItsCommit(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1)
		proxy, pool := testenv.ProxiedPool(t, f.url)
		f.startOn(pool, relay.Config{Lease: 2 * time.Second})
		for i, arm := range []func(string) *pgproxy.Fault{proxy.LoseCommitReply, proxy.TerminateBeforeCommit, proxy.CutBeforeCommit} {
			fault := arm(`insert into "oncepost".outbox_delivery`)
			f.enqueue(numbered(topic, "k", 10*i+1, 10*i+10)...)
			testenv.Eventually(t, "the fault", fault.Fired)
			f.settle(0)
		}
		f.enqueue(event(topic, "k", "31"))
		f.settle(0)
		require.Equal(t, numbers(1, 31), ids(published(t, topic)))
		require.Equal(t, 31, f.delivered())
	})
}

func TestTransactionalRelaySettlesACommitItDidNotSeeThrough(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind    faultKind
		written int // by both relays, committed or not
	}{"the answer is lost": {loseAnswer, 10}, "the request is lost": {loseRequest, 20}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, topic, w := newFixture(t), testenv.Topic(t, 1), &wire{}
			f.transactional = true
			f.enqueue(numbered(topic, "k", 1, 10)...)
			fault := w.arm(kmsg.EndTxn, c.kind)
			stop := f.start(relay.Config{KafkaOptions: w.options()})
			fault.await(t)
			stop()
			require.EqualValues(t, 10, f.status().Pending)
			require.Equal(t, 1, f.count(`select count(*) from oncepost.relay_unsettled`))

			f.start(relay.Config{})
			f.settle(0)
			records := published(t, topic)
			require.Equal(t, numbers(1, 10), ids(records))
			require.EqualValues(t, c.written/10, 1+records[0].Offset/10, "only an aborted batch is written again")
			require.EqualValues(t, records[9].Offset, f.count(`select offsets[10] from oncepost.outbox_delivery`))
			require.Equal(t, numbers(1, 10), ids(f.archived(topic)))
		})
	}
}

func TestTransactionalRelaysOfTwoOutboxesDoNotFenceEachOther(t *testing.T) {
	t.Parallel()
	topic, a, b := testenv.Topic(t, 1), newFixture(t), newFixture(t)
	a.transactional, b.transactional = true, true
	a.start(relay.Config{})
	b.start(relay.Config{})
	for _, id := range numbers(1, 3) {
		for key, f := range map[string]*fixture{"a": a, "b": b} {
			f.enqueue(event(topic, key, id))
			f.settle(0)
		}
	}
	producers := map[string]int64{}
	for _, record := range published(t, topic) {
		producers[string(record.Key)] = record.ProducerID
	}
	require.Len(t, producers, 2)
	require.NotEqual(t, producers["a"], producers["b"])
}

func TestRelayNeedsNoPreparedStatementsOrSecondConnection(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		f.exec(`do $$ begin execute format('alter database %I set default_transaction_isolation = serializable', current_database()); end $$`)
		for _, mode := range []string{"cache_describe", "exec"} {
			topic := testenv.Topic(t, 1, smallLimit)
			stop := f.startOn(testenv.Pool(t, f.url+"&pool_max_conns=1&default_query_exec_mode="+mode), relay.Config{})
			f.enqueue(event(topic, "k", "1"), tooBig(event(topic, "k", "2")))
			f.settle(1)
			f.enqueue(event(topic, "k", "3"))
			f.settle(2)
			raiseLimit(t, topic)
			f.settle(0)
			stop()
			require.Equal(t, numbers(1, 3), ids(published(t, topic)), mode)
		}
	})
}

func TestRelayStartsAfreshOnAServerThatReusesSequenceNumbers(t *testing.T) {
	t.Parallel()
	f, topic, busy := newFixture(t), testenv.Topic(t, 1), testenv.Topic(t, 1)
	f.start(relay.Config{})
	for range 5 {
		f.fill(busy, 1000, 10)
		f.settle(0)
	}
	// What a failover leaves: a lease taken on another server, and a sequence that went back.
	f.exec(`update oncepost.relay_lease set server_started_at = '2000-01-01'; alter table oncepost.outbox alter seq restart`)
	f.enqueue(numbered(topic, "k", 1, 3)...)
	f.settle(0)
	require.Equal(t, numbers(1, 3), ids(published(t, topic)))
}
