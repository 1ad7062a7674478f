package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/relay"
)

// relayed is an outbox whose events go to one topic. Each key has a partition to itself.
type relayed struct {
	t             *testing.T
	cluster       cluster
	pool          *pgxpool.Pool
	topic         string
	keys          []string // by partition
	transactional bool
	enqueued      int // for each key
	stop          func()
}

// relaysInBothModes lets one fault serve a plain relay and a transactional one.
func relaysInBothModes(t *testing.T, c cluster, partitions []testenv.Replicas) (both []*relayed) {
	t.Helper()
	partitioner, keys := kgo.StickyKeyPartitioner(nil).ForTopic(""), make([]string, len(partitions))
	for i := 0; slices.Contains(keys, ""); i++ {
		keys[partitioner.Partition(&kgo.Record{Key: []byte(strconv.Itoa(i))}, len(keys))] = strconv.Itoa(i)
	}
	for _, transactional := range []bool{false, true} {
		r := &relayed{
			t: t, cluster: c, pool: testenv.Pool(t, testenv.DatabaseURL(t)), topic: c.unevenTopic(t, partitions),
			keys: keys, transactional: transactional, stop: func() {},
		}
		require.NoError(t, migrations.Apply(t.Context(), r.pool, ""))
		r.restart()
		r.enqueue()
		r.await(0, "outbox")
		both = append(both, r)
	}
	return both
}

// unevenTopic gets round Kafka's rule that a new topic's partitions have equally many replicas.
func (c cluster) unevenTopic(t *testing.T, partitions []testenv.Replicas) string {
	t.Helper()
	full := make([]testenv.Replicas, len(partitions))
	for i, replicas := range partitions {
		others := slices.DeleteFunc(testenv.Replicas{1, 2, 3}, func(id int32) bool { return slices.Contains(replicas, id) })
		full[i] = slices.Concat(replicas, others)
	}
	topic := c.topic(t, full)
	for i, replicas := range partitions {
		if len(replicas) < len(full[i]) {
			c.Reassign(t, topic, int32(i), replicas)
		}
	}
	return topic
}

func (r *relayed) restart() {
	r.stop()
	running, err := relay.New(r.pool, relay.Config{
		Brokers: r.cluster.ProxiedBrokers(), Transactional: r.transactional, Logger: testenv.Logger(r.t).With("topic", r.topic),
	})
	require.NoError(r.t, err)
	r.stop = testenv.Background(r.t, running.Run)
}

// enqueue adds ten events to each key.
func (r *relayed) enqueue() {
	testenv.Exec(r.t, r.pool, `select oncepost.enqueue($1, 'Counted', key, i::text) from generate_series($3::int + 1, $3::int + 10) i, unnest($2::text[]) key order by i`,
		r.topic, r.keys, r.enqueued)
	r.enqueued += 10
}

func (r *relayed) await(n int, from string) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("%d rows in %s (transactional: %t)", n, from, r.transactional), func() bool {
		return testenv.Value[int](r.t, r.pool, `select count(*) from oncepost.`+from) == n
	})
}

// requireInOrder reads as a read_committed reader does. It allows a plain relay its repeats.
func (r *relayed) requireInOrder(partitions ...int32) {
	r.t.Helper()
	for _, partition := range partitions {
		reader, err := kgo.NewClient(kgo.SeedBrokers(r.cluster.Broker(1).Addr(), r.cluster.Broker(2).Addr()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.topic: {partition: kgo.NewOffset().AtStart()}}))
		require.NoError(r.t, err)
		ctx, cancel := context.WithTimeout(r.t.Context(), 90*time.Second)
		for highest := 0; highest < r.enqueued; {
			fetches := reader.PollFetches(ctx)
			require.NoError(r.t, ctx.Err(), "partition %d ends at event %d (transactional: %t)", partition, highest, r.transactional)
			for record := range fetches.RecordsAll() {
				if n, _ := strconv.Atoi(string(record.Value)); n > highest || r.transactional {
					highest++
					require.Equal(r.t, highest, n)
				}
			}
		}
		cancel()
		reader.Close()
	}
}

func TestRelayHoldsOnlyThePartitionsThatAStoppedBrokerLeavesSick(t *testing.T) {
	c := useCluster(t)
	both := relaysInBothModes(t, c, []testenv.Replicas{{1, 2, 3}, {3}, {1, 3}, {3, 2, 1}})
	transactionalID := func() string {
		return testenv.Value[string](t, both[1].pool, `select coalesce(transactional_id, '') from oncepost.relay_lease`)
	}
	before := transactionalID()
	require.NoError(t, c.Broker(3).Stop())
	for _, r := range both {
		r.enqueue()
		r.await(0, "outbox where not held")
		r.await(20, "outbox")
		r.restart()
		r.enqueue()
		r.await(0, "outbox where not held")
		r.await(40, "outbox")
		r.await(1, "outbox_hold where healing and partition = 1 and failures > 1 and reason like '%has no leader%'")
		r.await(1, "outbox_hold where healing and partition = 2 and failures > 1 and reason like '%too few in-sync replicas, 1 of 2%'")
		r.requireInOrder(0, 3)
	}
	require.NotEqual(t, before, transactionalID(), "the refused write did not block the ID")
	c.restore(t)
	for _, r := range both {
		r.enqueue()
		r.await(0, "outbox")
		r.requireInOrder(0, 1, 2, 3)
	}
}

func TestRelayHoldsOnlyThePartitionOfASilentLeader(t *testing.T) {
	c := useCluster(t)
	both := relaysInBothModes(t, c, []testenv.Replicas{{1, 2, 3}, {3, 1, 2}, {2, 3, 1}})
	c.Broker(3).Proxy.Partition()
	for _, r := range both {
		r.enqueue()
	}
	// All of this cluster's groups have one coordinator, and all its transactions one. With either cut off, no transaction commits.
	for _, r := range both {
		if r.transactional && (c.GroupCoordinator(t, "any") == 3 || c.TransactionCoordinator(t, "any") == 3) {
			continue
		}
		r.await(1, "outbox_hold where healing and partition = 1 and reason like '%broker 3, does not answer%'")
		r.enqueue()
		r.await(0, "outbox where not held")
		r.await(20, "outbox")
		r.requireInOrder(0, 2)
	}
	c.Broker(3).Proxy.Heal()
	for _, r := range both {
		r.await(0, "outbox")
		r.requireInOrder(0, 1, 2)
	}
}
