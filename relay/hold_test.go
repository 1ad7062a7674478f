package relay_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

func TestOversizedEventHoldsOnlyItsKeyUntilTheLimitIsRaised(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic, other := testenv.Topic(t, 1, smallLimit), testenv.Topic(t, 1)
		events := []outbox.Event{event(topic, "k", "1"), tooBig(event(topic, "k", "2")), event(topic, "k", "3"), event(other, "k", "elsewhere")}
		for _, id := range numbers(100, 149) {
			events = append(events, event(topic, "key-"+id, id))
		}
		f.enqueue(events...)
		stop := f.start(relay.Config{})
		f.settle(2)
		stop()

		f.start(relay.Config{})
		f.enqueue(event(topic, "k", "4"), event(topic, "free", "150"))
		f.settle(3)
		require.Equal(t, append([]string{"1"}, numbers(100, 150)...), ids(published(t, topic)))
		require.Equal(t, []string{"elsewhere"}, ids(published(t, other)))
		holds := f.holds()
		require.Len(t, holds, 1)
		require.Equal(t, "2", holds[0].FirstEvent)
		require.Contains(t, holds[0].Reason, "max.message.bytes")

		raiseLimit(t, topic)
		f.settle(0)
		f.enqueue(event(topic, "k", "5"))
		f.settle(0)
		require.Equal(t, numbers(1, 5), idsByKey(published(t, topic))["k"])
	})
}

func TestSmallEventsFitATopicWithASmallLimit(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1, smallLimit)
		events := numbered(topic, "k", 1, 100)
		for i := range events {
			events[i] = withRandomValue(events[i], 2000)
		}
		f.enqueue(events...)
		f.start(relay.Config{})
		f.settle(0)
		require.Equal(t, numbers(1, 100), ids(published(t, topic)))
		require.Zero(t, f.count(`select count(*) from oncepost.outbox_hold_id_seq where is_called`), "an event was held")
	})
}

func TestEventOverAMegabyteGoesToATopicThatTakesIt(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1, "max.message.bytes=5000000")
	large := withRandomValue(event(topic, "k", "2"), 3<<20)
	f.enqueue(event(topic, "k", "1"), large, event(topic, "k", "3"))
	f.start(relay.Config{})
	records := testenv.Consume(t, topic, 3)
	require.Equal(t, numbers(1, 3), ids(records))
	require.True(t, bytes.Equal(large.Value, records[1].Value))
}

func TestRefusedEventWithNoKeyHoldsNothingElse(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1, smallLimit)
		events := []outbox.Event{tooBig(event(topic, "", "big")), event(topic, "", "1"), event(topic, "", "2")}
		events[0].Key, events[1].Key = nil, nil
		f.enqueue(events...)
		f.start(relay.Config{})
		f.settle(1)
		f.enqueue(events[1:]...)
		f.settle(1)
		require.Equal(t, []string{"1", "2", "1", "2"}, ids(published(t, topic)))
	})
}

func TestCompactedTopicHoldsAnEventWithNoKey(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1, "cleanup.policy=compact")
		events := []outbox.Event{event(topic, "a", "1"), event(topic, "b", "2"), event(topic, "", "keyless"), event(topic, "c", "3")}
		events[2].Key = nil
		f.enqueue(events...)
		f.start(relay.Config{})
		f.settle(1)
		require.Equal(t, numbers(1, 3), ids(published(t, topic)))
		require.Contains(t, f.holds()[0].Reason, "INVALID_RECORD")
	})
}

func TestMissingTopicHoldsQuietlyAndDrainsOnceCreated(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		const backlog = 22_000
		missing, good := testenv.Name(t, "missing"), testenv.Topic(t, 1)
		f.fill(missing, backlog, 20)
		f.enqueue(event(good, "k", "1"))
		var log bytes.Buffer
		stop := f.start(relay.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.Equal(t, []string{"1"}, ids(testenv.Consume(t, good, 1)))
		f.settle(backlog)
		holds := f.holds()
		require.Len(t, holds, 1)
		require.Equal(t, outboxstore.ScopeTopic, holds[0].Scope)
		require.Contains(t, holds[0].Reason, "create it")

		createTopic(t, missing, 3)
		f.settle(0)
		stop()
		records := published(t, missing)
		require.Len(t, records, backlog)
		requireFilledInOrder(t, records)
		require.Less(t, strings.Count(log.String(), "\n"), 10, log.String())
	})
}

func TestOversizedEventInAMissingTopicKeepsItsKeyInOrder(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Name(t, "missing")
		f.enqueue(tooBig(event(topic, "k", "1")), event(topic, "k", "2"), event(topic, "free", "a"))
		f.start(relay.Config{})
		f.settle(3)
		createTopic(t, topic, 1, smallLimit)
		f.enqueue(event(topic, "k", "3"), event(topic, "free", "b"))
		f.settle(3)
		require.Equal(t, []string{"a", "b"}, ids(published(t, topic)))
		raiseLimit(t, topic)
		f.settle(0)
		require.Equal(t, numbers(1, 3), idsByKey(published(t, topic))["k"])
	})
}

func TestLateCommitForAHeldKeyWaitsInTheHold(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1, smallLimit)
	late := f.open(event(topic, "k", "late"))
	f.enqueue(tooBig(event(topic, "k", "big")))
	f.start(relay.Config{})
	f.settle(1)
	require.NoError(t, late.Commit(t.Context()))
	raiseLimit(t, topic)
	f.settle(0)
	require.ElementsMatch(t, []string{"late", "big"}, ids(published(t, topic)))
}

func TestDiscardReleasesTheRestOfTheKeyAndIsAudited(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1, smallLimit)
		f.enqueue(append([]outbox.Event{tooBig(event(topic, "k", "big"))}, numbered(topic, "k", 1, 3)...)...)
		f.start(relay.Config{})
		f.settle(4)
		hold := f.holds()[0]
		discarded, err := f.queue.Discard(t.Context(), hold, hold.FirstSeq, installstore.By{Actor: "ann", Reason: "junk"}, func(int64) {})
		require.NoError(t, err)
		require.EqualValues(t, 1, discarded)
		f.settle(0)
		require.Equal(t, numbers(1, 3), ids(published(t, topic)))
		require.Equal(t, 1, f.count(`select count(*) from oncepost.audit where actor = 'ann' and subject like 'event big %'`))
	})
}

func TestRecreatedTopicGetsEveryNewEvent(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic, admin := testenv.Topic(t, 3), kadm.NewClient(testenv.Client(t))
		remove := func() {
			_, err := admin.DeleteTopic(t.Context(), topic)
			require.NoError(t, err)
			testenv.Eventually(t, "the topic to go", func() bool {
				topics, err := admin.ListTopics(t.Context())
				return err == nil && !topics.Has(topic)
			})
		}
		f.start(relay.Config{})
		f.enqueue(numbered(topic, "k", 1, 5)...)
		f.settle(0)

		remove()
		createTopic(t, topic, 2)
		f.enqueue(numbered(topic, "k", 6, 10)...)
		f.settle(0)
		require.Equal(t, numbers(6, 10), firstAppearances(ids(published(t, topic))))

		remove()
		f.enqueue(numbered(topic, "k", 11, 15)...)
		f.settle(5)
		createTopic(t, topic, 5)
		f.settle(0)
		require.Equal(t, numbers(11, 15), firstAppearances(ids(published(t, topic))))
	})
}
