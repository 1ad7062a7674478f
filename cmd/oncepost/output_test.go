package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/relay"
)

// output is a site that publishes numbered events to its topic.
type output struct {
	*site
	kafka    testenv.Cluster
	enqueued int
}

func newOutput(t *testing.T, partitions int32, configs ...string) *output {
	t.Helper()
	s := &site{t: t, url: testenv.DatabaseURL(t), topic: testenv.Topic(t, partitions, configs...)}
	s.pool = testenv.Pool(t, s.url)
	s.must("migrate")
	return &output{site: s, kafka: testenv.Brokers(t)}
}

// relay runs one that checks for losses every second, unless it is given a lease.
func (o *output) relay(config relay.Config) (stop func()) {
	o.t.Helper()
	if config.Brokers == nil {
		config.Brokers = o.kafka
	}
	config.Logger, config.Lease = testenv.Logger(o.t), cmp.Or(config.Lease, time.Second)
	r, err := relay.New(o.pool, config)
	require.NoError(o.t, err)
	return testenv.Background(o.t, r.Run)
}

const enqueueNumbered = `
	insert into oncepost.outbox (id, type, topic, key, value)
	select 'e-' || n, 'T', $1, convert_to('key-' || n % 20, 'UTF8'), convert_to(n || ' ' || md5(n::text), 'UTF8') from generate_series($2::int + 1, $2 + $3) n`

// publish enqueues events on 20 keys, and waits until a running relay has delivered them.
func (o *output) publish(events int) {
	o.t.Helper()
	o.exec(enqueueNumbered, o.topic, o.enqueued, events)
	o.enqueued += events
	o.awaitDelivered()
}

func (o *output) awaitDelivered() {
	o.t.Helper()
	testenv.Eventually(o.t, "an empty outbox", func() bool { return o.count(`select count(*) from oncepost.outbox`) == 0 })
}

// keepPublishing enqueues a steady stream of events until stop is called.
func (o *output) keepPublishing() (stop func()) {
	return testenv.Background(o.t, func(ctx context.Context) error {
		for ; ctx.Err() == nil; o.enqueued += 5 {
			if _, err := o.pool.Exec(context.WithoutCancel(ctx), enqueueNumbered, o.topic, o.enqueued, 5); err != nil {
				return err
			}
			<-time.After(time.Millisecond)
		}
		return nil
	})
}

func (o *output) count(query string, args ...any) int {
	o.t.Helper()
	return testenv.Value[int](o.t, o.pool, query, args...)
}

func (o *output) deleteTopic() {
	o.t.Helper()
	client := kadm.NewClient(o.kafka.Client(o.t))
	_, err := client.DeleteTopic(o.t.Context(), o.topic)
	require.NoError(o.t, err)
	testenv.Eventually(o.t, "the topic to go", func() bool {
		topics, err := client.ListTopics(o.t.Context())
		return err == nil && !topics.Has(o.topic)
	})
}

func (o *output) recreateTopic(partitions int32, configs ...string) {
	o.t.Helper()
	o.deleteTopic()
	o.kafka.CreateTopic(o.t, o.topic, partitions, configs...)
}

// fill writes another producer's records to each partition.
func (o *output) fill(partitions int32, each int) {
	o.t.Helper()
	var records []*kgo.Record
	for i := range int(partitions) * each {
		records = append(records, &kgo.Record{
			Topic: o.topic, Partition: int32(i) % partitions, Key: []byte("filler"), Headers: []kgo.RecordHeader{{Key: "ce_id", Value: fmt.Append(nil, "filler-", i)}},
		})
	}
	require.NoError(o.t, o.kafka.Client(o.t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(o.t.Context(), records...).FirstErr())
}

func (o *output) deleteRecords(partition int32, before int64) {
	o.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(o.topic, partition, before, -1)
	deleted, err := kadm.NewClient(o.kafka.Client(o.t)).DeleteRecords(o.t.Context(), offsets)
	require.NoError(o.t, err)
	require.NoError(o.t, deleted.Error())
}

// verify sums the partitions' counts, and checks the exit status against them.
func (o *output) verify(args ...string) (sum admin.PartitionVerdict) {
	o.t.Helper()
	got := o.run(append([]string{"outbox", "verify", "--json", "--topic", o.topic}, args...)...)
	partitions := jsonLines[admin.PartitionVerdict](o.t, got.out)
	require.NotEmpty(o.t, partitions, got.err)
	for _, p := range partitions {
		require.Equal(o.t, p.Delivered, p.Present+p.Moved+p.Expired+p.Compacted+p.Lost)
		require.Equal(o.t, p.Lost > 0, p.Cause != "")
		sum.Present, sum.Moved, sum.Expired, sum.Compacted = sum.Present+p.Present, sum.Moved+p.Moved, sum.Expired+p.Expired, sum.Compacted+p.Compacted
		sum.Lost, sum.NotArchived, sum.LostNotArchived = sum.Lost+p.Lost, sum.NotArchived+p.NotArchived, sum.LostNotArchived+p.LostNotArchived
	}
	require.EqualValues(o.t, min(sum.Lost, 1), got.status, got.err)
	return sum
}

func (o *output) republishArgs(args ...string) []string {
	return append([]string{"outbox", "republish", "--topic", o.topic, "--yes", "--reason", "a drill", "--json"}, args...)
}

func (o *output) republish(args ...string) admin.Republished {
	o.t.Helper()
	return jsonLines[admin.Republished](o.t, o.must(o.republishArgs(args...)...))[0]
}

func (o *output) awaitAttention(kinds ...string) {
	o.t.Helper()
	testenv.Eventually(o.t, fmt.Sprint("status to ask attention for just ", kinds), func() bool {
		_, got := o.status("--brokers=")
		return slices.Equal(got, kinds)
	})
}

// requireWhole checks that the topic has every event, each key on one partition, and that each key's last copies are in order.
func (o *output) requireWhole(topic string) {
	o.t.Helper()
	records := o.kafka.ConsumeAll(o.t, topic)
	seen, later := map[int]bool{}, map[string]*kgo.Record{}
	number := func(record *kgo.Record) int {
		text, _, _ := strings.Cut(string(record.Value), " ")
		n, err := strconv.Atoi(text)
		require.NoError(o.t, err)
		return n
	}
	for _, record := range slices.Backward(records) {
		if key := string(record.Key); key != "filler" && !seen[number(record)] {
			if next := later[key]; next != nil {
				require.Equal(o.t, next.Partition, record.Partition, key)
				require.Less(o.t, number(record), number(next), "%s ends on an older event", key)
			}
			seen[number(record)], later[key] = true, record
		}
	}
	require.Zero(o.t, o.enqueued-len(seen), "events are missing")
}

// content is what must survive a republish.
type content struct {
	Partition  int32
	Key, Value []byte
	Headers    []kgo.RecordHeader
}

func (o *output) contents(topic string) (contents []content) {
	for _, r := range o.kafka.ConsumeAll(o.t, topic) {
		contents = append(contents, content{r.Partition, r.Key, r.Value, r.Headers})
	}
	slices.SortStableFunc(contents, func(a, b content) int { return int(a.Partition - b.Partition) })
	return contents
}
