package relay_test

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	storystore "github.com/oncepost/oncepost/internal/store/story"
	"github.com/oncepost/oncepost/relay"
)

func TestNewRefusesSettingsThatBreakAGuarantee(t *testing.T) {
	t.Parallel()
	refusal := func(config relay.Config) error {
		config.Brokers = []string{"127.0.0.1:9092"} // New connects to nothing
		_, err := relay.New(&pgxpool.Pool{}, config)
		return err
	}
	for name, option := range map[string]kgo.Opt{
		"RequiredAcks":           kgo.RequiredAcks(kgo.LeaderAck()),
		"DisableIdempotentWrite": kgo.DisableIdempotentWrite(),
		"TransactionalID":        kgo.TransactionalID("mine"),
		"RecordPartitioner":      kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		"DefaultProduceTopic":    kgo.DefaultProduceTopic("t"),
		"ProducerBatchMaxBytes":  kgo.ProducerBatchMaxBytes(1000),
		"MaxBufferedRecords":     kgo.MaxBufferedRecords(10),
		"MaxBufferedBytes":       kgo.MaxBufferedBytes(10),
		"ConsumeTopics":          kgo.ConsumeTopics("t"),
		"ConsumerGroup":          kgo.ConsumerGroup("g"),
	} {
		require.ErrorContains(t, refusal(relay.Config{KafkaOptions: []kgo.Opt{option}}), name)
	}
	require.ErrorContains(t, refusal(relay.Config{Format: "avro"}), `"avro"`)
	require.ErrorContains(t, refusal(relay.Config{Transactional: true, NonTransactional: true}), "not both")
	require.ErrorContains(t, refusal(relay.Config{Compression: "brotli"}), `"brotli"`)
	require.ErrorContains(t, refusal(relay.Config{Lease: time.Millisecond}), "Lease")
	require.NoError(t, refusal(relay.Config{Format: " Debezium", KafkaOptions: []kgo.Opt{
		kgo.ClientID("mine"), kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.DialTLSConfig(&tls.Config{}),
		kgo.RequiredAcks(kgo.AllISRAcks()),
	}}))
}

func TestRunRefusesAnUnmigratedDatabase(t *testing.T) {
	t.Parallel()
	r, err := relay.New(testenv.Pool(t, testenv.DatabaseURL(t)), relay.Config{Brokers: testenv.Brokers(t)})
	require.NoError(t, err)
	require.ErrorContains(t, r.Run(t.Context()), "oncepost migrate")
}

// eventsOf returns the receipt's events in the order of their IDs.
func (f *fixture) eventsOf(receipt storystore.Ref) (events []*outboxstore.EventState) {
	require.NoError(f.t, storystore.New(f.pool, f.schema).Read(f.t.Context(), func(ctx context.Context, s storystore.Snapshot) error {
		made, _, err := s.MadeBy(ctx, []storystore.Ref{receipt}, "")
		for _, entry := range made {
			events = append(events, entry.Event)
		}
		return err
	}))
	slices.SortFunc(events, func(a, b *outboxstore.EventState) int { return strings.Compare(a.ID, b.ID) })
	return events
}

func TestReceiptLeadsToItsEventsUntilTheyArePruned(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 4, smallLimit)
		f.enqueue(event(topic, "a", "another's"), event(topic, "b", "sent"), tooBig(event(topic, "c", "stuck")))
		f.exec(`update oncepost.outbox set inbox_batch = 7, inbox_slot = case id when 'another''s' then 1 else 2 end`)
		story := f.eventsOf(storystore.Ref{Batch: 7, Slot: 2})
		require.Equal(t, []string{"pending", "pending"}, []string{story[0].State, story[1].State})

		stop := f.start(relay.Config{})
		f.settle(1)
		story = f.eventsOf(storystore.Ref{Batch: 7, Slot: 2})
		require.Len(t, story, 2)
		require.Equal(t, []string{"sent", "delivered", "stuck", "held"}, []string{story[0].ID, story[0].State, story[1].ID, story[1].State})
		found := map[[2]int64]string{}
		for _, record := range published(t, topic) {
			found[[2]int64{int64(record.Partition), record.Offset}] = header(record, "ce_id")
		}
		require.Equal(t, "sent", found[[2]int64{int64(*story[0].Partition), *story[0].Offset}])
		stop()

		f.exec(`insert into oncepost.outbox_delivery (delivered_at, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots)
			select now() - interval '2 hours', '{old}', '{t}', '{0}', '{0}', '{0}', '{0}' from generate_series(1, 2500)`)
		f.start(relay.Config{DeliveryRetention: time.Hour})
		testenv.Eventually(t, "only the old records to be pruned", func() bool { return f.delivered() == 2 })
	})
}

func TestSpanContinuesTheTraceAndOutcomesAreCounted(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1, smallLimit)
	spans, metrics := tracetest.NewSpanRecorder(), metric.NewManualReader()
	tracing := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	ctx, parent := tracing.Tracer("test").Start(t.Context(), "handle")
	tx := f.open()
	require.NoError(t, f.outbox.Enqueue(ctx, tx, event(topic, "a", "traced")))
	require.NoError(t, tx.Commit(ctx))
	f.enqueue(tooBig(event(topic, "b", "big")), event(topic, "b", "behind"))
	f.start(relay.Config{TracerProvider: tracing, MeterProvider: metric.NewMeterProvider(metric.WithReader(metrics))})
	f.settle(2)

	require.Len(t, spans.Ended(), 1)
	span := spans.Ended()[0]
	require.Equal(t, "send "+topic, span.Name())
	require.Equal(t, trace.SpanKindProducer, span.SpanKind())
	require.Equal(t, parent.SpanContext().SpanID(), span.Parent().SpanID())
	require.Contains(t, span.Attributes(), attribute.String("messaging.message.id", "traced"))
	require.Contains(t, header(published(t, topic)[0], "traceparent"), parent.SpanContext().TraceID().String())

	testenv.Eventually(t, "the counts", func() bool {
		got := collect(t, metrics)
		return got["oncepost.relay.events published"] == 1 && got["oncepost.relay.events held"] == 2 &&
			got["oncepost.relay.commits committed"] == 1 && got["oncepost.outbox.held"] == 2 && got["oncepost.relay.active"] == 1
	})
}

func collect(t *testing.T, reader metric.Reader) map[string]int64 {
	t.Helper()
	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &all))
	values := map[string]int64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				outcome, _ := point.Attributes.Value("outcome")
				values[m.Name+" "+outcome.AsString()] += point.Value
			}
		case metricdata.Gauge[int64]:
			values[m.Name] = data.DataPoints[0].Value
		}
	}
	return values
}

func TestRelayWorksOnTheDemoBroker(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "events"))
		require.NoError(t, err)
		t.Cleanup(broker.Close)
		f.enqueue(numbered("events", "k", 1, 10)...)
		stop := f.start(relay.Config{Brokers: broker.ListenAddrs()})
		f.settle(0)
		stop()

		// A batch whose marker Kafka lacks is sent, and not taken for delivered.
		f.enqueue(event("events", "k", "11"))
		f.exec(`insert into oncepost.relay_unsettled select true, gen_random_uuid(), false, array_agg(seq), '{}', '{}', '{}', '{}', '{}', '{}' from oncepost.outbox`)
		f.start(relay.Config{Brokers: broker.ListenAddrs()})
		f.settle(0)
		require.Equal(t, numbers(1, 11), ids(testenv.Cluster(broker.ListenAddrs()).ConsumeAll(t, "events")))
	})
}
