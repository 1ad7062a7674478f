package relay_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/relay"
)

// slowClock stamps records as a relay would whose clock is two hours behind.
type slowClock struct{}

func (slowClock) OnProduceRecordBuffered(record *kgo.Record) {
	record.Timestamp = time.Now().Add(-2 * time.Hour)
}

func (f *fixture) requireTopicHold(reason string) {
	f.t.Helper()
	holds := f.holds()
	require.Len(f.t, holds, 1)
	require.Equal(f.t, outboxstore.ScopeTopic, holds[0].Scope)
	require.Contains(f.t, holds[0].Reason, reason)
}

func TestWrongClockHoldsTheTopicAndBlamesNoEvent(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		const setting = "message.timestamp.before.max.ms"
		topic, other := testenv.Topic(t, 1, setting+"=60000"), testenv.Topic(t, 1)
		f.enqueue(event(topic, "a", "1"), event(topic, "b", "2"), event(topic, "a", "3"), event(other, "a", "4"))
		f.start(relay.Config{KafkaOptions: []kgo.Opt{kgo.WithHooks(slowClock{})}})
		f.settle(3)
		f.requireTopicHold("the relay's clock")
		testenv.Cluster(testenv.Brokers(t)).SetTopicConfig(t, topic, setting, "86400000")
		f.settle(0)
		require.Equal(t, numbers(1, 3), ids(published(t, topic)))
	})
}

func TestUnsupportedCompressionHoldsTheTopicAndBlamesNoEvent(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		k := newFakeKafka(t)
		mend := k.refuse(kerr.UnsupportedCompressionType)
		f.enqueueOnEach(1, 5)
		f.start(k.config())
		f.settle(15)
		f.requireTopicHold("--compression")
		mend()
		f.settle(0)
		f.requireKey(numbers(1, 5), k.records("events"), keyOn(3, 1))
	})
}

func TestRelayWritesWithTheChosenCompression(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	for _, compression := range []relay.Compression{relay.NoCompression, relay.Gzip, "", relay.LZ4, " ZSTD"} {
		stop := f.start(relay.Config{Compression: compression})
		f.fill(topic, 1, 5000)
		f.settle(0)
		stop()
	}
	var codecs []uint8
	for _, record := range published(t, topic) {
		codecs = append(codecs, record.Attrs.CompressionType())
	}
	require.Equal(t, []uint8{0, 1, 2, 3, 4}, codecs)
}

func TestStoredEventWhoseSourceIsNoURIReferenceStillGoesOut(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Name(t, "missing")
	f.exec(`insert into oncepost.outbox (id, type, topic, source) values ('1', 'Tested', $1, 'my service')`, topic)
	f.start(relay.Config{})
	f.settle(1)
	createTopic(t, topic, 1)
	f.settle(0)
	require.Equal(t, "my service", header(published(t, topic)[0], "ce_source"))
}

func TestListOfHoldsCutsALongKey(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1, smallLimit)
	f.enqueue(tooBig(event(topic, strings.Repeat("k", 500_000), "1")))
	f.start(relay.Config{})
	f.settle(1)
	hold := f.holds()[0]
	require.Len(t, hold.Key, 1024)
	require.True(t, hold.KeyTruncated)
}
