package drills

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	metricsv1 "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// collector keeps what it is sent over OTLP/HTTP.
type collector struct {
	mu      sync.Mutex
	spans   []*tracev1.Span
	metrics []string
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var traces tracev1.TracesData
	var metrics metricsv1.MetricsData
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = proto.Unmarshal(body, map[string]proto.Message{"/v1/traces": &traces, "/v1/metrics": &metrics}[r.URL.Path])
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range traces.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
	for _, resource := range metrics.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, metric := range scope.Metrics {
				c.metrics = append(c.metrics, metric.Name)
			}
		}
	}
}

func TestOneTraceRunsFromTheRecordToItsEventsAndItsEffect(t *testing.T) {
	t.Parallel()
	const traceID, producerSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	l := rig.NewLedger(t)
	l.Open("a")
	var received collector
	otlp, provider := httptest.NewServer(&received), httptest.NewServer(fakeprovider.New(fakeprovider.Config{}))
	defer otlp.Close()
	defer provider.Close()
	l.Send(credit("funds", "a", 30))
	record := l.Record(rig.Command{MessageID: "traced", AccountID: "a", Delta: -30, PayoutTo: "iban-1"})
	record.Headers = []kgo.RecordHeader{{Key: "traceparent", Value: []byte("00-" + traceID + "-" + producerSpan + "-01")}}
	l.Cluster.Produce(t, record)

	export := rig.Env("OTEL_EXPORTER_OTLP_ENDPOINT=" + otlp.URL)
	worker, relay := l.Worker(export, rig.Args("--provider-url", provider.URL)), l.Relay(export)
	published := testenv.Consume(t, l.EventsTopic, 3) // the credit, the debit and the payout's end
	worker.Terminate()                                // which flushes
	relay.Terminate()

	received.mu.Lock()
	defer received.mu.Unlock()
	names, parents, sentUnder := map[string]string{}, map[string]string{}, map[string]bool{}
	for _, span := range received.spans {
		if id := hex.EncodeToString(span.SpanId); hex.EncodeToString(span.TraceId) == traceID {
			names[id], parents[id] = strings.Fields(span.Name)[0], hex.EncodeToString(span.ParentSpanId)
			sentUnder[parents[id]] = sentUnder[parents[id]] || names[id] == "send"
		}
	}
	// ancestry names the spans from an event's header up to the producer's. The
	// header names the span that enqueued it, so that a repeat keeps its headers.
	ancestry := func(event *kgo.Record) (chain []string) {
		var span string
		for _, header := range event.Headers {
			if header.Key == "traceparent" {
				require.Contains(t, string(header.Value), traceID)
				span = strings.Split(string(header.Value), "-")[2]
			}
		}
		require.True(t, sentUnder[span], "no send span is a child of the event's")
		for ; span != producerSpan; span = parents[span] {
			require.Contains(t, names, span, "the trace breaks after %v", chain)
			chain = append(chain, names[span])
		}
		return chain
	}
	require.Equal(t, []string{"process"}, ancestry(published[1]))
	require.Equal(t, []string{"effect", "process"}, ancestry(published[2]))
	require.Subset(t, received.metrics, []string{"oncepost.consumer.messages", "oncepost.relay.events", "oncepost.effect.attempts"})
}
