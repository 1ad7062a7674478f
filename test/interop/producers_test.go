package interop

import (
	"context"
	"fmt"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	cekafka "github.com/cloudevents/sdk-go/protocol/kafka_sarama/v2"
	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

func TestTheCloudEventsSDKsEventsApplyOnceInEitherMode(t *testing.T) {
	s := newService(t, 1)
	binary, structured := binding.WithForceBinary(t.Context()), binding.WithForceStructured(t.Context())
	write := func(mode context.Context, source, id string, data any) *sarama.ProducerMessage {
		e := event.New()
		e.SetID(id)
		e.SetSource(source)
		e.SetType("PaymentTaken")
		e.SetExtension("partitionkey", "acc-1")
		require.NoError(t, e.SetData(event.ApplicationJSON, data))
		m := &sarama.ProducerMessage{Topic: s.topic}
		require.NoError(t, cekafka.WriteProducerMessage(mode, binding.ToMessage(&e), m))
		return m
	}
	sendWithSarama(t,
		write(binary, "/shop", "e-1", payment{1}),
		write(structured, "/shop", "e-2", payment{2}),
		write(structured, "/shop", "e-3", []byte(`{"amount": 3}`)),
		// Repeats, in the same mode and in the other.
		write(binary, "/shop", "e-1", payment{1}),
		write(structured, "/shop", "e-1", payment{1}),
		write(binary, "/shop", "e-2", payment{2}),
		write(structured, "/shop", "e-3", payment{3}),
		// Another source's ID is another event.
		write(structured, "/till", "e-1", payment{4}))

	sent := testenv.ConsumeAll(t, s.topic)
	require.NotContains(t, string(sent[0].Value), "specversion")
	require.Contains(t, string(sent[1].Value), "specversion")
	require.Contains(t, string(sent[2].Value), "data_base64")

	s.consumeAll()
	s.requirePayments("e-1 1", "e-2 2", "e-3 3", "e-1 4")
}

func TestWatermillsMessageUUIDIsAnIdentity(t *testing.T) {
	s := newService(t, 1)
	s.config.Identity = consumer.Header("_watermill_message_uuid")

	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: s.config.Brokers, Marshaler: kafka.DefaultMarshaler{}}, watermill.NopLogger{})
	require.NoError(t, err)
	defer publisher.Close()
	for _, id := range []string{"w-1", "w-1", "w-2"} {
		require.NoError(t, publisher.Publish(s.topic, message.NewMessage(id, []byte(`{"amount": 30}`))))
	}

	s.consumeAll()
	s.requirePayments("w-1 30", "w-2 30")
}

// The records are laid out as Debezium's outbox router writes them with the
// string converter. The benchmark is what runs Debezium itself.
func TestDebeziumsEventIDIsAnIdentity(t *testing.T) {
	s := newService(t, 1)
	s.config.Identity = consumer.Header("id")

	const first, second = "0b0e7d52-6c1f-4a55-9d0c-1f6a3f1f7a01", "0b0e7d52-6c1f-4a55-9d0c-1f6a3f1f7a02"
	for _, id := range []string{first, first, second} {
		testenv.Produce(t, &kgo.Record{
			Topic: s.topic, Key: []byte("acc-1"), Value: []byte(`{"amount": 30}`),
			Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(id)}},
		})
	}

	s.consumeAll()
	s.requirePayments(first+" 30", second+" 30")
}

func TestEveryCodecAndOnlyCommittedTransactionsAreRead(t *testing.T) {
	s := newService(t, 1)
	s.config.Identity = consumer.Key()
	record := func(id string) *kgo.Record {
		// The padding makes compression worth the producer's while.
		return &kgo.Record{Topic: s.topic, Key: []byte(id), Value: fmt.Appendf(nil, "{%2000s\"amount\": 30}\r\n", "")}
	}

	transactional := testenv.Client(t, kgo.TransactionalID(testenv.Name(t, "shop")))
	for id, end := range map[string]kgo.TransactionEndTry{"aborted": kgo.TryAbort, "committed": kgo.TryCommit} {
		require.NoError(t, transactional.BeginTransaction())
		require.NoError(t, transactional.ProduceSync(t.Context(), record(id)).FirstErr())
		require.NoError(t, transactional.EndTransaction(t.Context(), end))
	}
	for id, codec := range map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		require.NoError(t, testenv.Client(t, kgo.ProducerBatchCompression(codec)).ProduceSync(t.Context(), record(id)).FirstErr())
	}
	codecs := map[uint8]bool{}
	for _, r := range testenv.Consume(t, s.topic, 6) {
		codecs[r.Attrs.CompressionType()] = true
	}
	require.Len(t, codecs, 5)

	s.consumeAll()
	s.requirePayments("committed 30", "none 30", "gzip 30", "snappy 30", "lz4 30", "zstd 30")
}

func TestARelaysRepeatVanishesInAnotherServiceWithNoSettings(t *testing.T) {
	s := newService(t, 1)
	upstream := migrated(t)
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	taken := outbox.Event{Topic: s.topic, Type: "PaymentTaken", Key: []byte("acc-1"), Value: []byte(`{"amount": 30}`)}
	require.NoError(t, pgx.BeginFunc(t.Context(), upstream, func(tx pgx.Tx) error { return events.Enqueue(t.Context(), tx, taken, taken) }))
	ids := testenv.Column[string](t, upstream, `select id from oncepost.outbox`)
	publishAll := func() {
		r, err := relay.New(upstream, relay.Config{Brokers: s.config.Brokers, Logger: s.config.Logger})
		require.NoError(t, err)
		defer testenv.Background(t, r.Run)()
		testenv.Eventually(t, "an empty outbox", func() bool { return len(testenv.Column[string](t, upstream, `select id from oncepost.outbox`)) == 0 })
	}

	// Putting the rows back leaves what a relay does that dies before it removes them.
	_, err = upstream.Exec(t.Context(), `create table unsent as table oncepost.outbox`)
	require.NoError(t, err)
	publishAll()
	_, err = upstream.Exec(t.Context(), `insert into oncepost.outbox overriding system value table unsent`)
	require.NoError(t, err)
	publishAll()
	require.GreaterOrEqual(t, len(testenv.ConsumeAll(t, s.topic)), 4)

	s.consumeAll()
	s.requirePayments(ids[0]+" 30", ids[1]+" 30")
}
