package relay_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/relay"
)

// holdAlone leaves one oversized event of key "k" in a hold that is not due.
func (f *fixture) holdAlone(topic string) outboxstore.Hold {
	f.t.Helper()
	f.enqueue(tooBig(event(topic, "k", "big")))
	stop := f.start(relay.Config{})
	f.settle(1)
	stop()
	f.exec(`update oncepost.outbox_hold set retry_at = now() + interval '1 hour'`)
	return f.holds()[0]
}

// lock takes a lock in a transaction that it leaves open.
func (f *fixture) lock(statement string) pgx.Tx {
	f.t.Helper()
	tx := f.open()
	_, err := tx.Exec(f.t.Context(), statement)
	require.NoError(f.t, err)
	return tx
}

func (f *fixture) waitingForLocks() int {
	return f.count(`select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`)
}

// discardFirst starts to discard a hold's first event. The channel gives the result.
func (f *fixture) discardFirst(hold outboxstore.Hold) chan error {
	result, operator := make(chan error, 1), outboxstore.New(testenv.Pool(f.t, f.url), f.schema)
	go func() {
		_, err := operator.Discard(f.t.Context(), hold, hold.FirstSeq, installstore.By{}, func(int64) {})
		result <- err
	}()
	return result
}

func (f *fixture) retryAll() {
	f.t.Helper()
	_, err := f.queue.Retry(f.t.Context(), outboxstore.HoldFilter{}, installstore.By{})
	require.NoError(f.t, err)
}

// requireNextEventsArrive checks that event 1 goes out, and before the next of its key.
func (f *fixture) requireNextEventsArrive(topic string) {
	f.t.Helper()
	f.enqueue(event(topic, "k", "2"))
	testenv.Eventually(f.t, "the last event", func() bool {
		f.retryAll()
		return f.count(`select count(*) from oncepost.outbox where id = '2'`) == 0
	})
	f.requireInOrder(numbers(1, 2), topic)
	f.settle(0)
}

func TestEventThatArrivesDuringADiscardIsPublishedInOrder(t *testing.T) {
	t.Parallel()
	// race enqueues event 1 while a discard has ended the hold and not yet committed.
	race := func(f *fixture, hold outboxstore.Hold, arrive func()) {
		beforeCommit := f.lock(`lock oncepost.audit`)
		discarded := f.discardFirst(hold)
		testenv.Eventually(f.t, "the discard to reach its audit row", func() bool { return f.waitingForLocks() == 1 })
		arrive()
		f.start(relay.Config{})
		testenv.Eventually(f.t, "the relay to meet the hold", func() bool {
			return f.waitingForLocks() == 2 || f.count(`select count(*) from oncepost.outbox where hold = $1`, hold.ID) == 2
		})
		require.NoError(f.t, beforeCommit.Rollback(f.t.Context()))
		require.NoError(f.t, <-discarded)
	}
	t.Run("a key's hold", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, f *fixture) {
			topic := testenv.Topic(t, 1, smallLimit)
			race(f, f.holdAlone(topic), func() { f.enqueue(event(topic, "k", "1")) })
			f.requireNextEventsArrive(topic)
		})
	})
	t.Run("a topic's hold", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, f *fixture) {
			topic := testenv.Name(t, "missing")
			hold := f.holdAlone(topic)
			createTopic(t, topic, 1)
			race(f, hold, func() { f.enqueue(event(topic, "k", "1")) })
			f.requireNextEventsArrive(topic)
		})
	})
	t.Run("from a topic's hold to a key's", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, f *fixture) {
			topic := testenv.Topic(t, 1, smallLimit)
			race(f, f.holdAlone(topic), func() {
				f.enqueue(event(topic, "k", "1"))
				f.exec(`with hold as (insert into oncepost.outbox_hold (topic, scope, reason, retry_at) values ($1, 'topic', '', now()) returning id)
					update oncepost.outbox set held = true, hold = (select id from hold) where id = '1'`, topic)
			})
			f.requireNextEventsArrive(topic)
		})
	})
}

func TestDiscardWhileAnEventJoinsTheHoldLeavesThatEventInOrder(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1, smallLimit)
		hold := f.holdAlone(topic)
		f.enqueue(event(topic, "k", "1"))
		joining := f.lock(`select from oncepost.outbox where id = '1' for update`)
		f.start(relay.Config{})
		testenv.Eventually(t, "the relay to move the event", func() bool { return f.waitingForLocks() == 1 })
		discarded := f.discardFirst(hold)
		testenv.Eventually(t, "the discard to end or wait", func() bool { return len(discarded) == 1 || f.waitingForLocks() == 2 })
		require.NoError(t, joining.Rollback(t.Context()))
		require.NoError(t, <-discarded)
		f.requireNextEventsArrive(topic)
	})
}

func TestDiscardSparesAnOlderEventThatCommittedAfterThePlan(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1, smallLimit)
		late := f.open(event(topic, "k", "1"))
		plan := f.holdAlone(topic)
		require.NoError(t, late.Commit(t.Context()))
		f.start(relay.Config{})
		f.settle(2)
		require.NoError(t, <-f.discardFirst(plan))
		f.requireNextEventsArrive(topic)
	})
}

func TestRetryDuringADiscardSendsOnlyWhatIsLeft(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1, smallLimit)
		hold := f.holdAlone(topic)
		f.enqueue(event(topic, "k", "1"))
		stop := f.start(relay.Config{})
		f.settle(2)
		stop()
		raiseLimit(t, topic)
		f.retryAll()

		beforeCommit := f.lock(`lock oncepost.audit`)
		discarded := f.discardFirst(hold)
		testenv.Eventually(t, "the discard to reach its audit row", func() bool { return f.waitingForLocks() == 1 })
		f.start(relay.Config{})
		testenv.Eventually(t, "the relay to retry the hold", func() bool { return f.waitingForLocks() == 2 })
		require.NoError(t, beforeCommit.Rollback(t.Context()))
		require.NoError(t, <-discarded)
		f.requireNextEventsArrive(topic)
	})
}

// stall is a produce hook that stops the relay at its first record.
type stall struct {
	reached atomic.Bool
	resumed context.Context
	once    sync.Once
}

func (s *stall) OnProduceRecordBuffered(*kgo.Record) {
	s.once.Do(func() {
		s.reached.Store(true)
		<-s.resumed.Done()
	})
}

func TestTransactionalRelayThatStalledPastItsLeaseCommitsNoDiscardedEvent(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.transactional = true
	f.enqueue(event(topic, "k", "unwanted"), event(topic, "k", "1"))
	f.exec(`with hold as (insert into oncepost.outbox_hold (topic, scope, reason, retry_at) values ($1, 'topic', '', now()) returning id)
		update oncepost.outbox set held = true, hold = (select id from hold)`, topic)
	resumed, resume := context.WithCancel(t.Context())
	defer resume()
	hook := &stall{resumed: resumed}
	f.start(relay.Config{KafkaOptions: []kgo.Opt{kgo.WithHooks(hook)}, Lease: time.Hour})
	testenv.Eventually(t, "the relay to send the held event", hook.reached.Load)
	f.exec(`update oncepost.relay_lease set expires_at = now()`)
	require.NoError(t, <-f.discardFirst(f.holds()[0]))
	resume()
	f.requireNextEventsArrive(topic)
}

func TestEventWhoseHoldIsGoneIsPublishedInOrder(t *testing.T) {
	t.Parallel()
	// Each case is the hold, if any, that the key's next event has got into since.
	for name, hold := range map[string]string{"no hold": "", "a key's hold": `'key', sha256('k')`, "a topic's hold": `'topic', null`} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, f *fixture) {
				topic := testenv.Topic(t, 1)
				f.enqueue(numbered(topic, "k", 1, 3)...)
				f.exec(`update oncepost.outbox set held = true, hold = 1000 + seq where id in ('1', '2')`)
				if hold != "" {
					f.exec(`with hold as (insert into oncepost.outbox_hold (topic, scope, key_hash, reason, retry_at) values ($1, `+hold+`, '', now()) returning id)
						update oncepost.outbox set held = true, hold = (select id from hold) where id = '3'`, topic)
				}
				f.start(relay.Config{})
				testenv.Eventually(t, "the last event", func() bool { return f.count(`select count(*) from oncepost.outbox where id = '3'`) == 0 })
				f.requireInOrder(numbers(1, 3), topic)
				f.settle(0)
			})
		})
	}
}
