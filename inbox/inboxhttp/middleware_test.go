package inboxhttp_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

func TestARepeatGetsTheStoredResponse(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	for written, replayed := range map[int]int{201: 200, 200: 200, 202: 202, 303: 303, 402: 402, 422: 422} {
		key, runs := http.StatusText(written), 0
		handler := m.Handle(func(w http.ResponseWriter, r *http.Request, _ pgx.Tx) error {
			runs++
			w.Header()["Link"] = []string{"</a>", "</b>"}
			w.Header().Set("Note", "one\r\nInjected: two")
			w.WriteHeader(written)
			_, err := io.Copy(w, r.Body)
			return err
		})
		const body = "\r\n\r\n\x00\xff"
		first := expect(t, written, handler, order(key, body, header("Content-Type")))
		require.Equal(t, body, first.Body.String())
		require.Equal(t, http.Header{"Link": {"</a>", "</b>"}, "Note": {"one  Injected: two"}}, first.Header())
		first.Header().Set("Idempotent-Replayed", "true")
		for _, route := range []http.Handler{handler, lookup(m, key)} {
			again := expect(t, replayed, route, order(key, body, header("Content-Type")))
			require.Equal(t, body, again.Body.String())
			require.Equal(t, first.Header(), again.Header())
		}
		require.Equal(t, 1, runs)
	}
	require.Equal(t, 2, s.count("oncepost.receipt where refused"))
}

func TestContentIsComparedByMeaning(t *testing.T) {
	s := newShop(t)
	orders := s.middleware().Handle(placeOrder)
	const body = `{"item":"tea","n":30}`
	at := to("POST", "/orders?a=1&b=2")
	expect(t, http.StatusCreated, orders, order("k", body, at))
	for _, same := range []*http.Request{
		order("k", "\ufeff{ \"n\": 3e1,\r\n \"item\": \"\\u0074ea\" }\n", at),
		order(`"k"`, body, at),
		order("k", body, at, header("Idempotency-Key", " k\t", `"k"`)),
		order("k", body+" ", at, header("Content-Type", "application/x-www-form-urlencoded")),
		order("k", body, at, header("Content-Type", "Application/JSON; charset=utf-8")),
		order("k", body, to("POST", "/%6frders?b=2&a=%31")),
	} {
		expect(t, http.StatusOK, orders, same)
	}
	for _, other := range []*http.Request{
		order("k", `{"item":"tea","n":30.000000000000001}`, at),
		order("k", body, to("PUT", "/orders?a=1&b=2")),
		order("k", body, to("POST", "/refunds?a=1&b=2")),
		order("k", body, to("POST", "/orders?a=1&b=3")),
	} {
		expect(t, http.StatusConflict, orders, other)
	}
	s.requireState(1, 1)
}

// Stored receipts depend on this hash.
func TestTheDefaultFingerprintIsGolden(t *testing.T) {
	s := newShop(t)
	expect(t, http.StatusCreated, s.middleware().Handle(placeOrder), order("k", `{"n": 30}`, to("POST", "/orders?b=2&a=1")))
	require.Equal(t, 1, s.count(`oncepost.receipt where payload_hash = sha256(E'POST %2Forders?a=1&b=2\n{"n":3e1}')`))
}

func TestOnlyChosenFieldsMakeTheFingerprint(t *testing.T) {
	s := newShop(t)
	orders := s.middleware().Handle(placeOrder, "item")
	expect(t, http.StatusCreated, orders, order("k", `{"item":"tea","sent":1}`))
	expect(t, http.StatusOK, orders, order("k", `{"item":"tea","sent":2}`))
	expect(t, http.StatusConflict, orders, order("k", `{"item":"coffee","sent":1}`))
	expect(t, http.StatusBadRequest, orders, order("k", `item=tea`, header("Content-Type")))
	s.requireState(1, 1)
}

func TestTenantsWithOneKeyNeverMeet(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	orders, asB := m.Handle(placeOrder), header(tenantHeader, "b")
	ofA := expect(t, http.StatusCreated, orders, order("k", `{}`)).Body.String()
	absent := problemIn(t, expect(t, http.StatusNotFound, lookup(m, "k"), order("", "", asB)))
	require.Equal(t, "unknown", absent.Outcome)
	require.Contains(t, absent.Detail, "in flight")

	ofB := expect(t, http.StatusCreated, orders, order("k", `{}`, asB)).Body.String()
	require.NotEqual(t, ofA, ofB)
	for _, route := range []http.Handler{orders, lookup(m, "k")} {
		require.Equal(t, ofA, expect(t, http.StatusOK, route, order("k", `{}`)).Body.String())
		require.Equal(t, ofB, expect(t, http.StatusOK, route, order("k", `{}`, asB)).Body.String())
		expect(t, http.StatusUnauthorized, route, order("k", `{}`, header(tenantHeader)))
	}
	s.requireState(2, 2)
}

func TestBadRequestsAreRefusedBeforeTheDatabase(t *testing.T) {
	s := newShop(t)
	orders := s.middleware().Handle(placeOrder)
	huge := strings.Repeat(" ", 1<<20+1)
	acquired := s.pool.Stat().AcquireCount()
	for _, c := range []struct {
		status  int
		cause   string
		request *http.Request
	}{
		{400, "missing", order("", `{}`, header("Idempotency-Key"))},
		{400, "empty", order(`""`, `{}`)},
		{400, "two different", order("", `{}`, header("Idempotency-Key", "a", "b"))},
		{400, "Close the quote", order(`"k`, `{}`)},
		{400, "limit of 1024", order(strings.Repeat("k", 1025), `{}`)},
		{400, "UTF-8", order("\xff", `{}`)},
		{400, "duplicate", order("k", `{"n":1,"n":2}`)},
		{400, "unexpected EOF", order("k", `{"n":`)},
		{400, "limit of 64", order("k", strings.Repeat("[", 1<<19))},
		{400, "query", order("k", `{}`, to("POST", "/orders?a=%zz"))},
		{413, "limit of 1048576", order("k", huge)},
		{413, "limit of 1048576", order("k", huge, chunked)},
	} {
		require.Contains(t, problemIn(t, expect(t, c.status, orders, c.request)).Detail, c.cause)
	}
	require.Equal(t, acquired, s.pool.Stat().AcquireCount())
	expect(t, http.StatusCreated, orders, order(`"a\"b\\"`, `{}`))
	expect(t, http.StatusOK, orders, order(`a"b\`, `{}`))
}

func TestAnOperationsResultIsStoredBareAndRenderedTheSameEachTime(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	route := m.HandleOperation(func(r *http.Request, body []byte) (inboxhttp.Operation, error) {
		key, err := inboxhttp.Key(r)
		return inboxhttp.Operation{Key: key, Run: func(context.Context, pgx.Tx) (inbox.Result, error) {
			return inbox.Result{Value: body, Refused: key != "yes"}, nil
		}}, err
	})
	require.JSONEq(t, `{"balance":30}`, expect(t, http.StatusCreated, route, order("yes", `{"balance":30}`)).Body.String())
	require.Equal(t, 1, s.count(`oncepost.receipt where result = '{"balance":30}'`))

	first := expect(t, 422, route, order("no", `{"reason":"overflow","delta":9223372036854775807,"status":"x"}`))
	require.Equal(t, "refused", problemIn(t, first).Outcome)
	require.Contains(t, first.Body.String(), `{"delta":9223372036854775807,"detail":`)
	require.Contains(t, first.Body.String(), `"reason":"overflow"`)
	require.Equal(t, first.Body.String(), expect(t, 422, route, order("no", ``)).Body.String())
	require.Equal(t, "sold out", problemIn(t, expect(t, 422, route, order("text", `sold out`))).Detail)
}

func TestEachRequestIsLoggedCountedAndTraced(t *testing.T) {
	s := newShop(t)
	var log bytes.Buffer
	metrics, spans := sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
	orders := s.middlewareOn(s.pool,
		inbox.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))},
		inboxhttp.Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))},
	).Handle(placeOrder)
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	for _, body := range []string{`1`, `1`, `2`, `{`} {
		send(orders, order("k", body, header("Traceparent", "00-"+traceID+"-b7ad6b7169203331-01")))
	}

	var collected metricdata.ResourceMetrics
	require.NoError(t, metrics.Collect(t.Context(), &collected))
	counts := map[string]int64{}
	for _, point := range collected.ScopeMetrics[0].Metrics[0].Data.(metricdata.Sum[int64]).DataPoints {
		outcome, _ := point.Attributes.Value("outcome")
		counts[outcome.AsString()] += point.Value
		require.Contains(t, log.String(), "tenant=a key=k outcome="+outcome.AsString())
	}
	require.Equal(t, map[string]int64{"applied": 1, "replayed": 1, "conflict": 1, "rejected": 1}, counts)
	require.Len(t, spans.Ended(), 3)
	require.Equal(t, traceID, spans.Ended()[0].SpanContext().TraceID().String())
}
