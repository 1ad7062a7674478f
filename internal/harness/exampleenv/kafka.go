package exampleenv

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// Topic creates a topic of one partition on the test broker, and returns its unique name.
func (e *Env) Topic() string { return testenv.Topic(e.t, 1) }

// UseOwnKafka is for an example whose group and topics have fixed names, which two
// runs could not share on the test broker. It points Brokers at an in-process kfake.
func (e *Env) UseOwnKafka(group string, topics ...string) {
	cluster := Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topics...)))
	e.t.Cleanup(cluster.Close)
	e.Brokers, e.Group = cluster.ListenAddrs(), group
}

// Record makes a record. Each header is written as "name=value".
func Record(key, value string, headers ...string) *kgo.Record {
	record := kgo.KeyStringRecord(key, value)
	for _, header := range headers {
		name, text, _ := strings.Cut(header, "=")
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(text)})
	}
	return record
}

// Deliver produces the records, and waits until Group has committed its offset past them.
func (e *Env) Deliver(topic string, records ...*kgo.Record) {
	for _, record := range records {
		record.Topic = topic
	}
	cluster := testenv.Cluster(e.Brokers)
	cluster.Produce(e.t, records...)
	admin, last := kadm.NewClient(cluster.Client(e.t)), records[len(records)-1]
	testenv.Eventually(e.t, "the records to be consumed", func() bool {
		offsets, _ := admin.FetchOffsets(e.t.ctx, e.Group) // fails until the group exists
		committed, found := offsets.Lookup(topic, last.Partition)
		return found && committed.At > last.Offset
	})
}

// Consume waits for the topic's first n committed records.
func (e *Env) Consume(topic string, n int) []*kgo.Record {
	return testenv.Cluster(e.Brokers).Consume(e.t, topic, n)
}
