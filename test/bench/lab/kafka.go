package lab

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

// Kafka is the run's broker, and a client for producing and administering.
type Kafka struct {
	*kgo.Client
	Brokers []string
	admin   *kadm.Client
}

// Kafka returns the broker.
func (l *Lab) Kafka(ctx context.Context) (*Kafka, error) {
	return Shared(l, "Kafka", func(l *Lab) (*Kafka, error) {
		brokers := l.Brokers
		if len(brokers) == 0 {
			started, err := servers.StartKafka(ctx, servers.KafkaConfig{HeapMB: 1024, FullJIT: true, Logger: l.Logger})
			if err != nil {
				return nil, err
			}
			l.Cleanup(func(context.Context) error { return started.Close() })
			brokers = started.Brokers()
		}
		return l.connectKafka(brokers)
	})
}

func (l *Lab) connectKafka(brokers []string) (*Kafka, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return nil, err
	}
	l.Cleanup(func(context.Context) error { client.Close(); return nil })
	return &Kafka{Client: client, Brokers: brokers, admin: kadm.NewClient(client)}, nil
}

// Topic is a throwaway topic. The broker stamps its records as it appends them,
// so they tell when they arrived without anyone reading during a trial.
type Topic struct {
	Name  string
	Kafka *Kafka
}

// Topic creates a topic, and waits until it takes records.
func (l *Lab) Topic(ctx context.Context, partitions int32) (*Topic, error) {
	kafka, err := l.Kafka(ctx)
	if err != nil {
		return nil, err
	}
	t := &Topic{Name: Name(), Kafka: kafka}
	configs := map[string]*string{"message.timestamp.type": new("LogAppendTime")}
	if _, err := kafka.admin.CreateTopic(ctx, partitions, -1, configs, t.Name); err != nil {
		return nil, err
	}
	return t, l.adopt(ctx, t, partitions)
}

// adopt waits until a new topic takes records, and deletes it with the lab.
func (l *Lab) adopt(ctx context.Context, t *Topic, partitions int32) error {
	l.Cleanup(func(ctx context.Context) error {
		t.Kafka.PurgeTopicsFromClient(t.Name)
		_, err := t.Kafka.admin.DeleteTopic(ctx, t.Name)
		return err
	})
	return l.Await(ctx, "the topic's leaders", 20*time.Millisecond, func() (bool, error) {
		ends, err := t.ends(ctx)
		return err == nil && len(ends) == int(partitions), nil
	})
}

func (t *Topic) ends(ctx context.Context) (map[int32]kadm.ListedOffset, error) {
	listed, err := t.Kafka.admin.ListEndOffsets(ctx, t.Name)
	return listed[t.Name], errors.Join(err, listed.Error())
}

// Bound has Kafka keep only the latest 100 MB of each partition, so that a long trial does not fill the disk.
func (t *Topic) Bound(ctx context.Context) error {
	size := new("100000000")
	altered, err := t.Kafka.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.bytes", Value: size}, {Name: "segment.bytes", Value: size}}, t.Name)
	if err != nil {
		return err
	}
	return altered[0].Err
}

// Count is how many records the topic has ever had, transaction markers included.
func (t *Topic) Count(ctx context.Context) (records int, err error) {
	ends, err := t.ends(ctx)
	for _, end := range ends {
		records += int(end.Offset)
	}
	return records, err
}

// AwaitRecords waits until the topic's [Topic.Count] is at least n.
func (l *Lab) AwaitRecords(ctx context.Context, t *Topic, n int) error {
	return l.Await(ctx, "the events to reach Kafka", 100*time.Millisecond, func() (bool, error) {
		records, err := t.Count(ctx)
		return records >= n, err
	})
}

// Reader returns a client that reads the topic's committed records from the start.
func (t *Topic) Reader(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(t.Kafka.Brokers...), kgo.ConsumeTopics(t.Name),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(500*time.Millisecond))...)
}

// Each visits every record that the topic has now, in each partition's order.
func (t *Topic) Each(ctx context.Context, visit func(*kgo.Record) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ends, err := t.ends(ctx)
	if err != nil {
		return err
	}
	unread := 0
	for _, end := range ends {
		if end.Offset > 0 {
			unread++
		}
	}
	reader, err := t.Reader(kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer reader.Close()
	for unread > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset == ends[record.Partition].Offset-1 {
				unread--
			}
			if record.Attrs.IsControl() {
				continue
			}
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}
