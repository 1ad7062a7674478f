package chaos_test

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/tcpproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

var brokerIDs = []int32{1, 2, 3}

// The faults of the lane "brokers" each begin and end with every replica in sync.
func kafkaFaults(transactional bool) []share {
	shares := []share{
		{6, kind("cut all connections to Kafka", "kafka connections", cutKafka)},
		{6, kind("lose Kafka's replies", "kafka connections", loseKafkaReplies)},
		{3, kind("silence the connections to a broker", "kafka connections", silenceBroker)},

		{2, kind("restart each broker in turn", "brokers", rollBrokers)},
		{3, kind("kill a leader", "brokers", killLeader)},
		{2, kind("kill the group coordinator", "brokers", killGroupCoordinator)},
		{3, kind("freeze a broker", "brokers", freezeBroker)},
		{3, kind("reassign partitions", "brokers", reassignPartitions)},
		{2, kind("elect an unclean leader", "brokers", electUncleanLeader)},
		{2, kind("elect an unclean leader of the output", "brokers", electUncleanOutputLeader)},
		{1, kind("delete the output topic", "brokers", deleteOutputTopic)},
	}
	if transactional {
		shares = append(shares, share{2, kind("kill the transaction coordinator", "brokers", killTransactionCoordinator)})
	}
	return shares
}

// sumOverProxies calls do on each broker's proxy, and adds up its results.
func sumOverProxies[N int | int64](t *injection, do func(*tcpproxy.Proxy) N) (sum N) {
	for _, id := range brokerIDs {
		sum += do(t.kafka.Broker(id).Proxy)
	}
	return sum
}

func cutKafka(t *injection) {
	t.until("a connection to cut", func() bool { return sumOverProxies(t, (*tcpproxy.Proxy).CutAll) > 0 })
}

func loseKafkaReplies(t *injection) {
	before := sumOverProxies(t, (*tcpproxy.Proxy).Dropped)
	for _, id := range brokerIDs {
		t.kafka.Broker(id).Proxy.DropReplies()
	}
	t.hold(200 * time.Millisecond)
	t.until("a reply to lose", func() bool { return sumOverProxies(t, (*tcpproxy.Proxy).Dropped) > before })
	for _, id := range brokerIDs {
		t.kafka.Broker(id).Proxy.RestoreReplies()
	}
}

// silenceBroker loses new connections too at first. Then they work, and the old ones stay silent.
func silenceBroker(t *injection) {
	var leader int32
	topic, partition := t.anyPartition()
	t.await("a leader", func() { leader = t.leaderOf(topic, partition) })
	proxy := t.kafka.Broker(leader).Proxy
	t.silence([]*tcpproxy.Proxy{proxy}, (*tcpproxy.Proxy).Partition)
	t.hold(2 * time.Second)
	proxy.Heal()
}

func (t *injection) anyPartition() (topic string, partition int32) {
	l := t.ledgers[t.random.IntN(len(t.ledgers))]
	return []string{l.CommandTopic, l.EventsTopic}[t.random.IntN(2)], t.random.Int32N(partitions)
}

// leaderOf waits until the partition has a leader.
func (r *run) leaderOf(topic string, partition int32) (leader int32) {
	testenv.Eventually(r.t, "a leader of "+topic, func() bool {
		leader = r.cluster.Partition(r.t, topic, partition).Leader
		return leader >= 0
	})
	return leader
}

// rollBrokers waits for each broker's replicas before it stops the next, as an operator does.
func rollBrokers(t *injection) {
	t.await("the rolling restart", func() {
		for _, id := range brokerIDs {
			require.NoError(t.t, t.kafka.Broker(id).Stop())
			t.restoreBrokers()
		}
		t.spreadLeaders()
	})
}

func killLeader(t *injection) {
	topic, partition := t.anyPartition()
	t.killHolder("leader", func() int32 { return t.leaderOf(topic, partition) })
}

func killGroupCoordinator(t *injection) {
	group := t.ledgers[t.random.IntN(len(t.ledgers))].Group
	t.killHolder("group coordinator", func() int32 { return t.cluster.GroupCoordinator(t.t, group) })
}

func killTransactionCoordinator(t *injection) {
	var id string
	t.await("the relay's transactional ID", func() {
		testenv.Eventually(t.t, "a transactional ID", func() bool {
			ctx, cancel := context.WithTimeout(t.t.Context(), 10*time.Second)
			defer cancel()
			listed, _ := t.ledgers[0].Admin().ListTransactions(ctx, nil, nil)
			for id = range listed {
				return true
			}
			return false
		})
	})
	t.killHolder("transaction coordinator", func() int32 { return t.cluster.TransactionCoordinator(t.t, id) })
}

// killHolder kills the broker that has a role, and requires that another takes it.
// Starting it again at once saves time: it is not let in until its old session has ended.
func (t *injection) killHolder(role string, holder func() int32) {
	t.await("a new "+role, func() {
		killed := holder()
		require.NoError(t.t, t.kafka.Broker(killed).Kill())
		t.restoreBrokers()
		testenv.Eventually(t.t, "a new "+role, func() bool { return holder() != killed })
		t.spreadLeaders()
	})
}

// freezeBroker lasts until the broker has lost its partitions. It wakes in the belief that it still leads them.
func freezeBroker(t *injection) {
	topic, partition := t.anyPartition()
	t.await("a new leader", func() {
		frozen := t.leaderOf(topic, partition)
		require.NoError(t.t, t.kafka.Broker(frozen).Freeze())
		testenv.Eventually(t.t, "a new leader", func() bool {
			return !slices.Contains([]int32{frozen, -1}, t.without(frozen).Partition(t.t, topic, partition).Leader)
		})
		t.restoreBrokers()
		t.spreadLeaders()
	})
}

// reassignPartitions takes a partition of each topic off its leader, and then has that broker copy it afresh.
func reassignPartitions(t *injection) {
	partition := t.random.Int32N(partitions)
	t.await("the reassignments", func() {
		for _, l := range t.ledgers {
			for _, topic := range []string{l.CommandTopic, l.EventsTopic} {
				leader := t.leaderOf(topic, partition)
				rest := othersThan(leader)
				t.cluster.Reassign(t.t, topic, partition, rest)
				t.cluster.Reassign(t.t, topic, partition, append(rest, leader))
			}
		}
		t.restoreBrokers()
	})
}

func othersThan(ids ...int32) testenv.Replicas {
	return slices.DeleteFunc(slices.Clone(brokerIDs), func(id int32) bool { return slices.Contains(ids, id) })
}

// without is for questions while a broker cannot answer.
func (r *run) without(id int32) (cluster testenv.Cluster) {
	for _, other := range othersThan(id) {
		cluster = append(cluster, r.kafka.Broker(other).Addr())
	}
	return cluster
}

func (r *run) restoreBrokers() {
	require.NoError(r.t, r.kafka.Restore(r.t.Context()))
	r.cluster.AwaitInSync(r.t)
}

// spreadLeaders gives each partition back to its preferred leader, as Kafka does every few minutes by default.
func (r *run) spreadLeaders() {
	ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Second)
	defer cancel()
	// A failure only leaves the leaders uneven.
	_, _ = r.ledgers[0].Admin().ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
}
