package relay_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

func TestNullEmptyAndRepeatedPartsReachKafkaAsTheyWere(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.enqueue(
		outbox.Event{Type: "T", Topic: topic},
		outbox.Event{Type: "T", Topic: topic, Key: []byte{}, Value: []byte{}, Headers: []outbox.Header{
			{Name: "b", Value: []byte("\x00\xff")}, {Name: "a"}, {Name: "b", Value: []byte{}},
		}})
	f.start(relay.Config{})
	records := testenv.Consume(t, topic, 2)
	require.Equal(t, [][]byte{nil, nil, {}, {}}, [][]byte{records[0].Key, records[0].Value, records[1].Key, records[1].Value})
	require.Len(t, records[0].Headers, 6)
	require.Equal(t, []kgo.RecordHeader{{Key: "b", Value: []byte("\x00\xff")}, {Key: "a"}, {Key: "b", Value: []byte{}}}, records[1].Headers[6:])
}

func TestDebeziumFormatSendsTheIDHeaderAndNoEnvelope(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.enqueue(outbox.Event{ID: "e-1", Type: "T", Topic: topic, Key: []byte("o-1"), Value: []byte(`{"a": 1}`)})
	f.start(relay.Config{Format: relay.Debezium})
	record := testenv.Consume(t, topic, 1)[0]
	require.Equal(t, []string{"o-1", `{"a": 1}`}, []string{string(record.Key), string(record.Value)})
	require.Equal(t, []kgo.RecordHeader{{Key: "id", Value: []byte("e-1")}}, record.Headers)
}

// The SDK's Kafka bindings each bring another Kafka client. Its binary-mode reader
// for HTTP differs from them only in the prefix of the headers.
func TestCloudEventsSDKReadsOurEvents(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.enqueue(outbox.Event{ID: "1", Type: "Paid", Topic: topic, Value: []byte(`{"total": 30}`), Headers: []outbox.Header{{Name: "ce_subject", Value: []byte("o-1")}}})
	billing, err := outbox.New(outbox.Config{Source: "/billing"})
	require.NoError(t, err)
	require.NoError(t, pgx.BeginFunc(t.Context(), f.pool, func(tx pgx.Tx) error {
		return billing.Enqueue(t.Context(), tx, outbox.Event{ID: "2", Type: "Noted", Topic: topic, Value: []byte("hi"), ContentType: "text/plain"})
	}))
	enqueued := time.Date(2020, 1, 2, 3, 4, 5, 678901000, time.UTC)
	f.exec(`update oncepost.outbox set created_at = $1`, enqueued)
	installation, err := f.queue.InstallationID(t.Context())
	require.NoError(t, err)
	f.start(relay.Config{})

	var got [][]string
	for _, record := range testenv.Consume(t, topic, 2) {
		headers := http.Header{}
		for _, h := range record.Headers {
			headers.Add(strings.Replace(h.Key, "ce_", "ce-", 1), string(h.Value))
		}
		e, err := binding.ToEvent(t.Context(), cehttp.NewMessage(headers, io.NopCloser(bytes.NewReader(record.Value))))
		require.NoError(t, err)
		require.NoError(t, e.Validate())
		require.True(t, enqueued.Equal(e.Time()))
		got = append(got, []string{e.ID(), e.Type(), e.Source(), e.Subject(), e.DataContentType(), string(e.Data())})
	}
	require.Equal(t, [][]string{
		{"1", "Paid", "urn:uuid:" + installation, "o-1", "application/json", `{"total": 30}`},
		{"2", "Noted", "/billing", "", "text/plain", "hi"},
	}, got)
}

func TestKeyLandsWhereTheJavaClientPutsIt(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 7)
	keys := append(numbers(95, 125), "", "é", "a-rather-longer-key")
	var lines strings.Builder
	for _, key := range keys {
		f.enqueue(event(topic, key, "ours"))
		lines.WriteString(key + "\tjava\n")
	}
	f.start(relay.Config{})
	java, err := servers.KafkaTool(t.Context(), servers.ConsoleProducer, "--bootstrap-server", testenv.Brokers(t)[0], "--topic", topic, "--property", "parse.key=true")
	require.NoError(t, err)
	java.Stdin, java.Stderr = strings.NewReader(lines.String()), t.Output()
	require.NoError(t, java.Run())

	partitions := map[string]map[string]int32{"ours": {}, "java": {}}
	for _, record := range testenv.Consume(t, topic, 2*len(keys)) {
		partitions[string(record.Value)][string(record.Key)] = record.Partition
	}
	require.Equal(t, partitions["java"], partitions["ours"])
}
