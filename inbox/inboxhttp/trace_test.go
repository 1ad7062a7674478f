package inboxhttp_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

func TestRequestPassesItsTraceStateOn(t *testing.T) {
	s, spans := newShop(t), tracetest.NewSpanRecorder()
	orders := s.middlewareOn(s.pool,
		inbox.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}, inboxhttp.Config{},
	).Handle(placeOrder)
	request := order("k", `1`, header("Traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"))
	request.Header["Tracestate"] = []string{"rojo=1", "congo=2"}
	send(orders, request)
	require.Equal(t, "rojo=1,congo=2", spans.Ended()[0].SpanContext().TraceState().String())
}
