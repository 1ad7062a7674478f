package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The client never splits what the relay gives it, and leaves the judging of sizes to the broker.
const maxRecordBatch = 96 << 20

// javaPartitioner has a type of its own so that a replacement can be noticed.
type javaPartitioner struct{ kgo.Partitioner }

func (c Config) baseOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.ClientID("oncepost-relay"),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(&javaPartitioner{kgo.StickyKeyPartitioner(nil)}),
		kgo.ManualFlushing(),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(maxRecordBatch),
		// Other topics wait while the client makes sure that one is gone.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.UnknownTopicRetries(1),
		kgo.DisableClientMetrics(), // their last push would delay each stop
	}
}

func (c Config) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.baseOptions(), c.KafkaOptions, more)...)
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

// checkKafkaOptions compares two clients that cannot connect, since an option shows itself only in a client.
func (c Config) checkKafkaOptions() error {
	offline := kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported })
	ours, err := kgo.NewClient(append(c.baseOptions(), offline)...)
	if err != nil {
		return err
	}
	defer ours.Close()
	theirs, err := c.newClient(kgo.DialTLSConfig(nil), offline)
	if err != nil {
		return fmt.Errorf("KafkaOptions: %w (the relay keeps RequiredAcks at all, with idempotent writes)", err)
	}
	defer theirs.Close()
	for _, option := range reserved {
		if !sameSetting(ours.OptValue(option.name), theirs.OptValue(option.name)) {
			return fmt.Errorf("KafkaOptions must not set kgo.%s: %s", option.name, option.why)
		}
	}
	return nil
}

func sameSetting(ours, theirs any) bool {
	if _, isPartitioner := ours.(*javaPartitioner); isPartitioner {
		_, kept := theirs.(*javaPartitioner)
		return kept
	}
	return reflect.DeepEqual(ours, theirs)
}
