package kit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
)

func (k *Kit) startFakeKafka() error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, k.config.Topics...))
	if err != nil {
		return err
	}
	k.t.Cleanup(cluster.Close)
	k.config.Brokers, k.config.KafkaOptions = cluster.ListenAddrs(), nil
	return k.connect()
}

func (k *Kit) connect() error {
	brokers, err := kafka.Brokers(k.config.Brokers)
	if err != nil {
		return err
	}
	k.config.KafkaOptions = append(slices.Clone(k.config.KafkaOptions), kgo.FetchMaxWait(20*time.Millisecond))
	// Flushing by hand makes one delivery arrive as one batch.
	k.client, err = kgo.NewClient(slices.Concat(k.config.KafkaOptions, []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ManualFlushing()})...)
	if err == nil {
		k.t.Cleanup(k.client.Close)
	}
	return err
}

// checkTopics also keeps a test from writing to a topic that is in use.
func (k *Kit) checkTopics() error {
	if err := k.connect(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(k.t.Context(), deliveryTimeout)
	defer cancel()
	ends, err := kadm.NewClient(k.client).ListEndOffsets(ctx, k.config.Topics...)
	if err != nil {
		return fmt.Errorf("read the topics' offsets: %w", err)
	}
	for _, topic := range k.config.Topics {
		if end, found := ends.Lookup(topic, 0); !found || end.Err != nil || end.Offset != 0 || len(ends[topic]) != 1 {
			return fmt.Errorf("the topic %q must exist, have one partition, and never have had a record", topic)
		}
	}
	return nil
}
