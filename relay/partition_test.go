package relay_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

func TestSickPartitionHoldsOnlyItselfThroughARestartAndIsReleasedInOrder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		start  func(*fakeKafka) (mend func())
		reason string
	}{
		"no leader":             {func(k *fakeKafka) func() { return k.refuse(kerr.LeaderNotAvailable, 1) }, "has no leader"},
		"too few replicas":      {func(k *fakeKafka) func() { return k.refuse(kerr.NotEnoughReplicas, 1) }, "too few in-sync replicas"},
		"stored but not copied": {func(k *fakeKafka) func() { return k.refuse(kerr.NotEnoughReplicasAfterAppend, 1) }, "too few in-sync replicas"},
		"a broken log":          {func(k *fakeKafka) func() { return k.refuse(kerr.UnknownServerError, 1) }, "UNKNOWN_SERVER_ERROR"},
		"a silent leader":       {func(k *fakeKafka) func() { return k.silence(1) }, "broker 1, does not answer"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, f *fixture) {
				k := newFakeKafka(t)
				f.coordinateOn(k, 0)
				stop := f.start(k.config())
				f.enqueueOnEach(1, 5)
				f.settle(0)

				mend := c.start(k)
				f.enqueueOnEach(6, 10)
				f.settle(5)
				f.enqueueOnEach(11, 15)
				f.settle(10)
				stop()
				f.start(k.config())
				f.enqueueOnEach(16, 20)
				f.settle(15)
				status := f.status()
				require.EqualValues(t, 15, status.Healing)
				require.Len(t, status.Partitions, 1)
				require.EqualValues(t, 1, status.Partitions[0].Partition)
				require.Contains(t, status.Partitions[0].Reason, c.reason)
				f.requireKey(numbers(1, 20), k.records("other"), "k")

				mend()
				f.enqueueOnEach(21, 25)
				f.settle(0)
				records := k.records("events")
				for partition := range 3 {
					f.requireKey(numbers(1, 25), records, keyOn(3, partition))
				}
			})
		})
	}
}

func TestEachOfTwoSickPartitionsIsReleasedWhenItMends(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		k := newFakeKafka(t)
		k.refuse(kerr.NotEnoughReplicas, 0)
		mend := k.refuse(kerr.LeaderNotAvailable, 2)
		f.enqueueOnEach(1, 5)
		f.start(k.config())
		f.settle(10)
		mend()
		f.settle(5)
		f.requireKey(numbers(1, 5), k.records("events"), keyOn(3, 2))
	})
}

func TestEventsWithNoKeyGoAroundASickPartitionAndWaitOnlyIfAllAre(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		k := newFakeKafka(t)
		mendTwo := k.refuse(kerr.NotEnoughReplicas, 0, 1)
		f.start(k.config())
		for i := range 10 {
			f.enqueue(keyless(numbered("events", "", 3*i+1, 3*i+3))...)
			f.settle(0)
		}
		mend := k.refuse(kerr.NotEnoughReplicas, 2)
		f.enqueue(keyless(numbered("events", "", 31, 35))...)
		f.enqueue(event("other", "k", "1"))
		f.settle(5)
		mend()
		mendTwo()
		f.settle(0)
		require.ElementsMatch(t, numbers(1, 35), ids(k.records("events")))
	})
}

func TestHeldKeysKeepTheirOrderWhenTheTopicGainsPartitions(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		k := newFakeKafka(t)
		leaves, stays, arrives := keyOn(3, 1, 4, 3), keyOn(3, 1, 4, 1), keyOn(3, 0, 4, 1)
		enqueue := func(first, last int) {
			for _, key := range []string{leaves, stays, arrives} {
				f.enqueue(numbered("events", key, first, last)...)
			}
		}
		mend := k.refuse(kerr.NotEnoughReplicas, 1)
		stop := f.start(k.config())
		enqueue(1, 5)
		f.settle(10)
		stop()

		_, err := kadm.NewClient(testenv.Cluster(k.ListenAddrs()).Client(t)).UpdatePartitions(t.Context(), 4, "events")
		require.NoError(t, err)
		enqueue(6, 10) // these are read before the hold is tried
		f.start(k.config())
		f.settle(15)
		f.requireKey(numbers(1, 10), k.records("events"), leaves)
		enqueue(11, 15)
		mend()
		f.settle(0)
		records := k.records("events")
		f.requireKey(numbers(1, 15), records, leaves)
		f.requireKey(numbers(1, 15), records, stays)
		require.ElementsMatch(t, numbers(1, 15), idsByKey(records)[arrives])
	})
}

func TestOversizedEventBehindASickPartitionGoesOnToHoldItsKey(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		k, key := newFakeKafka(t), keyOn(3, 1)
		mend := k.refuse(kerr.NotEnoughReplicas, 1)
		f.enqueue(event("events", key, "1"), withRandomValue(event("events", key, "2"), 2<<20), event("events", key, "3"))
		f.start(k.config())
		f.settle(3)
		mend()
		f.settle(2)
		testenv.Eventually(t, "a hold that needs a person", func() bool { return f.status().Healing == 0 })
		require.Equal(t, outboxstore.ScopeKey, f.holds()[0].Scope)
		require.Equal(t, []string{"1"}, ids(k.records("events")))
	})
}

func TestChangeOfLeaderRepeatsNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		k := newFakeKafka(t)
		f.start(k.config())
		for i := range 6 {
			require.NoError(t, k.MoveTopicPartition("events", 1, int32(i%3)))
			f.enqueueOnEach(5*i+1, 5*i+5)
			f.settle(0)
		}
		require.Equal(t, numbers(1, 30), idsByKey(k.records("events"))[keyOn(3, 1)])
	})
}

func TestOutageOfEveryBrokerHoldsNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		k, w := newFakeKafka(t), &wire{}
		config := k.config()
		config.KafkaOptions, config.PublishTimeout = w.options(), 2*time.Second
		f.start(config)
		f.enqueueOnEach(1, 5)
		f.settle(0)
		w.cut()
		f.enqueueOnEach(6, 10)
		testenv.Eventually(t, "the relay to give up its lease", func() bool { return f.status().Relay == nil })
		require.Zero(t, f.status().Holds)
		w.mend()
		f.settle(0)
	})
}

// Kafka keeps an ID busy until it has ended the transaction on every partition. The fake must be told to.
func TestTransactionalRelayGoesOnUnderASpareIDAndItsSuccessorFindsTheMarker(t *testing.T) {
	t.Parallel()
	f, k, w := newFixture(t), newFakeKafka(t), &wire{}
	f.transactional = true
	config := k.config()
	config.KafkaOptions = w.options()
	stop := f.start(config)
	f.enqueueOnEach(1, 5)
	f.settle(0)

	id, err := f.queue.InstallationID(t.Context())
	require.NoError(t, err)
	k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, TxnID: "oncepost-relay-" + id, Err: kerr.ConcurrentTransactions, Count: -1})
	mend := k.refuse(kerr.NotEnoughReplicas, 1)
	f.enqueue(numbered("events", keyOn(3, 1), 6, 10)...)
	f.settle(5)
	f.enqueue(numbered("other", "k", 6, 10)...)
	f.settle(5)

	fault := w.arm(kmsg.EndTxn, loseAnswer)
	f.enqueue(numbered("other", "k", 11, 15)...)
	fault.await(t)
	stop()
	require.Equal(t, 1, f.count(`select count(*) from oncepost.relay_unsettled, oncepost.relay_lease where transactional_id like '%-1'`))
	f.start(k.config())
	mend()
	f.settle(0)
	f.requireKey(numbers(1, 10), k.records("events"), keyOn(3, 1))
	f.requireKey(numbers(1, 15), k.records("other"), "k")
}

func TestTransactionalRelayGoesAroundASilentCoordinator(t *testing.T) {
	t.Parallel()
	f, k := newFixture(t), newFakeKafka(t)
	f.transactional = true
	f.coordinateOn(k, 1)
	f.start(k.config())
	f.enqueueOnEach(1, 5)
	f.settle(0)
	k.silence(1)
	f.enqueue(numbered("events", keyOn(3, 1), 6, 10)...)
	f.settle(5)
	f.enqueue(numbered("other", "k", 6, 10)...)
	f.settle(5)
	f.requireKey(numbers(1, 10), k.records("other"), "k")
}

func TestRelayOfSchemaVersion1CannotPassAPartitionsHold(t *testing.T) {
	t.Parallel()
	const acquire = `update oncepost.relay_lease set token = gen_random_uuid() where token is null`
	f, k := newFixture(t), newFakeKafka(t)
	mend := k.refuse(kerr.NotEnoughReplicas, 1)
	f.enqueueOnEach(1, 1)
	stop := f.start(k.config())
	f.settle(1)
	stop()
	_, err := f.pool.Exec(t.Context(), acquire)
	require.ErrorContains(t, err, "run a newer relay")

	mend()
	stop = f.start(k.config())
	f.settle(0)
	stop()
	f.exec(acquire)
}
