package testenv

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Cluster is a Kafka cluster, named by its brokers. The package's functions use
// the shared one; a test with a broker of its own converts that broker's addresses.
type Cluster []string

// Brokers returns the addresses of the shared Kafka cluster.
func Brokers(t testing.TB) []string {
	t.Helper()
	return strings.Split(variable(t, BrokersVariable), ",")
}

// Topic creates a topic, ready to use, which is deleted when the test ends.
// Each config is a setting such as "cleanup.policy=compact".
func Topic(t testing.TB, partitions int32, configs ...string) string {
	t.Helper()
	cluster, topic := Cluster(Brokers(t)), Name(t, "topic")
	cluster.CreateTopic(t, topic, partitions, configs...)
	t.Cleanup(func() {
		ctx, cancel := bounded()
		defer cancel()
		client := cluster.connect(t)
		defer client.Close()
		// The topic's own result is ignored: the test may have deleted it.
		_, err := kadm.NewClient(client).DeleteTopics(ctx, topic)
		require.NoError(t, err)
	})
	return topic
}

// Produce is Cluster.Produce on the shared cluster.
func Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	Cluster(Brokers(t)).Produce(t, records...)
}

// Consume is Cluster.Consume on the shared cluster.
func Consume(t testing.TB, topic string, n int) []*kgo.Record {
	t.Helper()
	return Cluster(Brokers(t)).Consume(t, topic, n)
}

// ConsumeAll is Cluster.ConsumeAll on the shared cluster.
func ConsumeAll(t testing.TB, topic string) []*kgo.Record {
	t.Helper()
	return Cluster(Brokers(t)).ConsumeAll(t, topic)
}

// Client is Cluster.Client on the shared cluster.
func Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	return Cluster(Brokers(t)).Client(t, options...)
}

// Client returns a client that is closed when the test ends.
func (c Cluster) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client := c.connect(t, options...)
	t.Cleanup(client.Close)
	return client
}

func (c Cluster) connect(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c...), kgo.MetadataMinAge(50 * time.Millisecond), kgo.DisableClientMetrics(),
	}, options...)...)
	require.NoError(t, err)
	return client
}

// CreateTopic creates the named topic and waits until each partition is served.
func (c Cluster) CreateTopic(t testing.TB, topic string, partitions int32, configs ...string) {
	t.Helper()
	settings := map[string]*string{}
	for _, config := range configs {
		key, value, found := strings.Cut(config, "=")
		require.True(t, found, "topic config %q must be key=value", config)
		settings[key] = &value
	}
	ctx, cancel := bounded()
	defer cancel()
	client := c.connect(t)
	defer client.Close()
	admin := kadm.NewClient(client)
	_, err := admin.CreateTopic(ctx, partitions, -1, settings, topic)
	require.NoError(t, err)
	Eventually(t, "a leader for each partition of "+topic, func() bool {
		ends, err := admin.ListEndOffsets(ctx, topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == int(partitions)
	})
}

// Produce writes the records in order, and fills in their partitions and
// offsets. Keys choose partitions, as with Kafka's Java client.
func (c Cluster) Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	ctx, cancel := bounded()
	defer cancel()
	client := c.connect(t)
	defer client.Close()
	for _, record := range records {
		record.Context = ctx // or a record produced twice keeps its first, ended, context
	}
	require.NoError(t, client.ProduceSync(ctx, records...).FirstErr())
}

// Consume waits for the topic's first n committed records.
func (c Cluster) Consume(t testing.TB, topic string, n int) []*kgo.Record {
	t.Helper()
	ctx, cancel := bounded()
	defer cancel()
	client := c.reader(t, topic)
	defer client.Close()
	var records []*kgo.Record
	for len(records) < n {
		fetches := client.PollRecords(ctx, n-len(records))
		require.NoError(t, fetches.Err(), "read %d of %d records from %s", len(records), n, topic)
		records = append(records, fetches.Records()...)
	}
	return records
}

// ConsumeAll returns the committed records that the topic holds now, each
// partition's in order.
func (c Cluster) ConsumeAll(t testing.TB, topic string) []*kgo.Record {
	t.Helper()
	ctx, cancel := bounded()
	defer cancel()
	// A partition may end in a transaction's marker, so markers are read too.
	client := c.reader(t, topic, kgo.KeepControlRecords())
	defer client.Close()
	ends := unreadEnds(ctx, t, kadm.NewClient(client), topic)
	var records []*kgo.Record
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "read %s up to offsets %v", topic, ends)
		for record := range fetches.RecordsAll() {
			end, unread := ends[record.Partition]
			if unread && record.Offset < end {
				records = append(records, record)
			}
			if record.Offset+1 >= end {
				delete(ends, record.Partition)
			}
		}
	}
	return slices.DeleteFunc(records, func(record *kgo.Record) bool { return record.Attrs.IsControl() })
}

// unreadEnds returns the last stable offset of each partition that is not empty.
func unreadEnds(ctx context.Context, t testing.TB, admin *kadm.Client, topic string) map[int32]int64 {
	t.Helper()
	starts, err := admin.ListStartOffsets(ctx, topic)
	require.NoError(t, errors.Join(err, starts.Error()))
	stable, err := admin.ListCommittedOffsets(ctx, topic)
	require.NoError(t, errors.Join(err, stable.Error()))
	ends := map[int32]int64{}
	for partition, end := range stable[topic] {
		if end.Offset > starts[topic][partition].Offset {
			ends[partition] = end.Offset
		}
	}
	return ends
}

func (c Cluster) reader(t testing.TB, topic string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	return c.connect(t, append([]kgo.Opt{
		kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200 * time.Millisecond),
	}, options...)...)
}
