package relay_test

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// fakeKafka has three brokers, for scripted faults. Broker n leads partition n of the topic "events".
type fakeKafka struct {
	*kfake.Cluster
	t *testing.T
	// What the relay writes to this address is dropped, with its connections left open.
	silent atomic.Pointer[string]
}

func newFakeKafka(t *testing.T) *fakeKafka {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(3, "events"), kfake.SeedTopics(1, "other"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	for partition := range int32(3) {
		require.NoError(t, cluster.MoveTopicPartition("events", partition, partition))
	}
	require.NoError(t, cluster.MoveTopicPartition("other", 0, 0))
	return &fakeKafka{Cluster: cluster, t: t}
}

func (k *fakeKafka) config() relay.Config {
	return relay.Config{Brokers: k.ListenAddrs(), KafkaOptions: []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &silenceableConn{conn, address, k}, nil
	})}}
}

type silenceableConn struct {
	net.Conn
	address string
	kafka   *fakeKafka
}

func (c *silenceableConn) Write(request []byte) (int, error) {
	if silent := c.kafka.silent.Load(); silent != nil && *silent == c.address {
		return len(request), nil
	}
	return c.Conn.Write(request)
}

func (k *fakeKafka) silence(broker int32) (mend func()) {
	k.silent.Store(&k.ListenAddrs()[broker])
	return func() { k.silent.Store(nil) }
}

// refuse fails the writes to some partitions of "events", or to all.
func (k *fakeKafka) refuse(err *kerr.Error, partitions ...int32) (mend func()) {
	return k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "events", Partitions: partitions, Err: err, Count: -1}).Remove
}

func (k *fakeKafka) records(topic string) []*kgo.Record {
	return testenv.Cluster(k.ListenAddrs()).ConsumeAll(k.t, topic)
}

// coordinateOn gives the outbox an ID whose transactions and group that broker coordinates.
func (f *fixture) coordinateOn(k *fakeKafka, broker int32) {
	id := uuid.NewString()
	for k.CoordinatorFor("oncepost-relay-"+id) != broker {
		id = uuid.NewString()
	}
	f.exec(`update oncepost.installation set id = $1`, id)
}

// keyOn returns a key whose partition, out of each count, is the one that goes with it: count, partition, count, partition...
func keyOn(places ...int) string {
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for i := 0; ; i++ {
		key, fits := "key-"+strconv.Itoa(i), true
		for j := 0; j < len(places); j += 2 {
			fits = fits && partitioner.Partition(&kgo.Record{Key: []byte(key)}, places[j]) == places[j+1]
		}
		if fits {
			return key
		}
	}
}

// enqueueOnEach gives each partition of "events", and the topic "other", the events first to last.
func (f *fixture) enqueueOnEach(first, last int) {
	f.t.Helper()
	events := numbered("other", "k", first, last)
	for partition := range 3 {
		events = append(events, numbered("events", keyOn(3, partition), first, last)...)
	}
	f.enqueue(events...)
}

func keyless(events []outbox.Event) []outbox.Event {
	for i := range events {
		events[i].Key = nil
	}
	return events
}

// requireKey allows a plain relay its repeats, and a transactional one none.
func (f *fixture) requireKey(want []string, records []*kgo.Record, key string) {
	f.t.Helper()
	got := idsByKey(records)[key]
	if !f.transactional {
		got = firstAppearances(got)
	}
	require.Equal(f.t, want, got)
}
