package relay_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

const traceParent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func (f *fixture) traced(state string) context.Context {
	return propagation.TraceContext{}.Extract(f.t.Context(), propagation.MapCarrier{"traceparent": traceParent, "tracestate": state})
}

func (f *fixture) enqueueIn(ctx context.Context, e outbox.Event) {
	f.t.Helper()
	require.NoError(f.t, pgx.BeginFunc(ctx, f.pool, func(tx pgx.Tx) error { return f.outbox.Enqueue(ctx, tx, e) }))
}

func traceHeaders(record *kgo.Record) (found []string) {
	for _, h := range record.Headers {
		if strings.HasPrefix(h.Key, "trace") {
			found = append(found, h.Key+": "+string(h.Value))
		}
	}
	return found
}

func TestTraceStateTravelsWithTheTraceParent(t *testing.T) {
	t.Parallel()
	const state = "rojo=00f067aa0ba902b7,congo=t61rcWkgMzE"
	for _, format := range []relay.Format{relay.CloudEvents, relay.Debezium} {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			f, topic := newFixture(t), testenv.Topic(t, 1)
			ctx := f.traced(state)
			f.enqueueIn(ctx, event(topic, "k", "pgx"))
			db, err := sql.Open("pgx", f.url)
			require.NoError(t, err)
			defer db.Close()
			tx, err := db.BeginTx(ctx, nil)
			require.NoError(t, err)
			require.NoError(t, f.outbox.EnqueueSQL(ctx, tx, event(topic, "k", "database/sql")))
			require.NoError(t, tx.Commit())
			f.exec(`select oncepost.enqueue($1, 'T', 'k', 'SQL', trace_parent => $2, headers => array['tracestate', $3])`, topic, traceParent, state)

			spans := tracetest.NewSpanRecorder()
			f.start(relay.Config{Format: format, TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
			f.settle(0)
			for _, record := range testenv.Consume(t, topic, 3) {
				require.ElementsMatch(t, []string{"traceparent: " + traceParent, "tracestate: " + state}, traceHeaders(record), string(record.Value))
			}
			require.NotEmpty(t, spans.Ended())
			for _, span := range spans.Ended() {
				require.Equal(t, state, span.SpanContext().TraceState().String())
			}
		})
	}
}

func TestTraceStateIsBoundedAndNeverJoinsAnotherTrace(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	var members []string // of 50 characters each, so that ten fit
	for i := range 20 {
		members = append(members, fmt.Sprintf("k%02d=%046d", i, i))
	}
	large, parent := "large="+strings.Repeat("x", 200), "traceparent: "+traceParent
	cases := []struct {
		state string
		own   []outbox.Header
		want  []string
	}{
		{want: []string{parent}},
		{state: large, want: []string{parent, "tracestate: " + large}},
		{state: large + "," + strings.Join(members, ","), want: []string{parent, "tracestate: " + strings.Join(members[:10], ",")}},
		{state: "a=1", own: []outbox.Header{{Name: "traceparent", Value: []byte("mine")}}, want: []string{"traceparent: mine"}},
		{state: "a=1", own: []outbox.Header{{Name: "tracestate", Value: []byte("b=2")}}, want: []string{parent, "tracestate: b=2"}},
	}
	for _, c := range cases {
		f.enqueueIn(f.traced(c.state), outbox.Event{Type: "T", Topic: topic, Headers: c.own})
	}
	f.start(relay.Config{})
	for i, record := range testenv.Consume(t, topic, len(cases)) {
		require.ElementsMatch(t, cases[i].want, traceHeaders(record), "case %d", i)
	}
}
