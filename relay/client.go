package relay

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// maxRecordBatch is so large that the client never splits a round into several
// batches, and never refuses an event that the broker might accept.
const maxRecordBatch = outboxstore.MaxEventBytes

func (c Config) baseOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.ClientID("oncepost-relay"),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), // the relay must know a record's partition, to hold it
		kgo.ManualFlushing(),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(maxRecordBatch),
		// Give up on a deleted topic quickly, since the rest of its round waits meanwhile.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.UnknownTopicRetries(1),
		// No round outlasts PublishTimeout. A transaction that the relay cannot end holds readers up for this long.
		kgo.TransactionTimeout(min(c.PublishTimeout+5*time.Second, 40*time.Second)),
		kgo.RetryBackoffFn(retryBackoff),
		kgo.DisableClientMetrics(), // their last push would delay each stop
	}
}

func (c Config) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	if c.Compression != "" {
		more = append(more, kgo.ProducerBatchCompression(codecs[c.Compression]))
	}
	return kgo.NewClient(slices.Concat(c.baseOptions(), c.KafkaOptions, more)...)
}

var codecs = map[Compression]kgo.CompressionCodec{
	NoCompression: kgo.NoCompression(), Gzip: kgo.GzipCompression(), Snappy: kgo.SnappyCompression(), LZ4: kgo.Lz4Compression(), Zstd: kgo.ZstdCompression(),
}

// retryBackoff starts lower than the client's 250 ms, so that a few retries fit into diagnoseAfter.
func retryBackoff(failures int) time.Duration {
	return min(25*time.Millisecond<<min(failures, 6), time.Second)
}

const (
	keepsOrder    = "the relay sizes and flushes batches itself, to keep each key in order"
	onlyPublishes = "the relay only publishes"
)

// reserved are the options that the relay's guarantees rest on.
var reserved = []struct{ name, why string }{
	{"DisableIdempotentWrite", "a retry could put a key's events out of order"},
	{"RequiredAcks", "an event leaves the outbox only once every in-sync replica has it"},
	{"TransactionalID", "set Transactional, and the relay derives the ID from its outbox"},
	{"RecordPartitioner", "a key goes to the partition that Kafka's Java client picks"},
	{"DefaultProduceTopic", "each event names its topic"},
	{"ProducerBatchMaxBytes", keepsOrder},
	{"MaxBufferedRecords", keepsOrder},
	{"MaxBufferedBytes", keepsOrder},
	{"ConsumerGroup", onlyPublishes},
	{"ConsumeTopics", onlyPublishes},
	{"ConsumePartitions", onlyPublishes},
}

// checkKafkaOptions compares a client that has the user's options with one that does not.
func (c Config) checkKafkaOptions() error {
	base := c.baseOptions() // one partitioner for both, since no two compare equal
	ours, err := kafka.OfflineClient(base)
	if err != nil {
		return err
	}
	defer ours.Close()
	theirs, err := kafka.OfflineClient(base, c.KafkaOptions)
	if err != nil {
		return fmt.Errorf("KafkaOptions: %w (the relay keeps RequiredAcks at all, with idempotent writes)", err)
	}
	defer theirs.Close()
	for _, option := range reserved {
		if !kafka.SameOption(ours, theirs, option.name) {
			return fmt.Errorf("KafkaOptions must not set kgo.%s: %s", option.name, option.why)
		}
	}
	return nil
}
