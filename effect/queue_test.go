package effect_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
	"github.com/oncepost/oncepost/test/kit"
)

var message = txn.Operation{Identity: identity.Identity{Consumer: "ledger", Tenant: "default", MessageID: "m-1"}, Batch: 7, Slot: 3}

func TestWorkDoneAgainHasTheSameKeyAndEventID(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.run()
	// Both values are a stored format.
	const key, event = "3789551c-d8fb-8caa-a848-de8d02489e74", "dc5252ad-2b8c-84c7-85e3-788018a2ed71"
	for range 2 {
		f.exec(`delete from oncepost.effect; delete from oncepost.effect_attempt; delete from oncepost.outbox`)
		derived, err := f.handle(t.Context(), message, payout("", "bank"))
		require.NoError(t, err)
		f.await(derived, effectstore.Succeeded)
		require.Equal(t, []string{key, event + " 7 3"},
			append([]string{derived}, f.strings(`select concat_ws(' ', id, inbox_batch, inbox_slot) from oncepost.outbox`)...))
	}
	require.Len(t, f.provider.Charges(), 1)
}

func TestMessageAppliedAgainMeetsItsEffect(t *testing.T) {
	f := newFixture(t, neither)
	key, err := f.handle(t.Context(), message, payout("", "first"))
	require.NoError(t, err)

	_, err = f.handle(t.Context(), message, payout("", "second"))
	require.ErrorIs(t, err, effect.ErrExists)
	require.ErrorContains(t, err, key)
	require.Contains(t, string(f.story(key).Payload), "first")
}

func TestHandlerThatIgnoresATakenKeyCommitsNothing(t *testing.T) {
	f := newFixture(t, neither)
	f.exec(`create table debit (amount integer)`)
	debitAndPay := func() error {
		tx, err := txn.Begin(t.Context(), f.pool, txn.Options{Profile: new(txn.Profile), Timeout: time.Minute}, nil)
		require.NoError(t, err)
		defer tx.Close(t.Context())
		if err := tx.Call(t.Context(), new(message), func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `insert into debit values (30)`)
			_, _ = f.queue.Enqueue(ctx, tx, payout("", "bank"))
			return err
		}); err != nil {
			return err
		}
		return tx.Commit(t.Context(), nil)
	}
	require.NoError(t, debitAndPay())
	err := debitAndPay()
	require.Equal(t, []string{"30"}, f.strings(`select amount::text from debit`))
	require.Equal(t, pg.Message, pg.FaultOf(err))
}

func TestTraceStateReachesTheProviderAndTheFollowUp(t *testing.T) {
	const parent, state = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", "rojo=00f067aa0ba902b7,congo=t61rcWkgMzE"
	for name, tracers := range map[string]trace.TracerProvider{"no tracer": nil, "a tracer": sdktrace.NewTracerProvider()} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, keyAndLookup)
			seen := make(chan string, 2)
			caller := newHTTP(t, serveURL(t, func(w http.ResponseWriter, r *http.Request) {
				seen <- r.Method + " " + r.Header.Get("Tracestate")
				if r.Method == http.MethodPost {
					w.WriteHeader(http.StatusBadGateway)
				}
			}))
			f.kind.Provider.Call, f.kind.Provider.Lookup = caller.Call, caller.Lookup
			ctx := propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": parent, "tracestate": state})
			key, err := f.handle(ctx, message, payout("", "bank"))
			require.NoError(t, err)
			f.runOn(f.pool, effect.Config{TracerProvider: tracers})
			f.await(key, effectstore.Succeeded)

			require.Equal(t, []string{"POST " + state, "GET " + state}, []string{<-seen, <-seen})
			require.Equal(t, []string{"tracestate", state}, f.strings(`select convert_from(unnest(headers), 'UTF8') from oncepost.outbox`))
		})
	}
}

func TestIntentGoesWithItsTransaction(t *testing.T) {
	f := newFixture(t, neither)
	rollback := errors.New("roll back")
	require.ErrorIs(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		_, err := f.queue.Enqueue(ctx, tx, payout("a", "a"))
		require.NoError(t, err)
		return rollback
	}), rollback)
	require.Empty(t, f.strings(`select key from oncepost.effect`))
}

func TestRefusedEffectLeavesTheTransactionUsable(t *testing.T) {
	f := newFixture(t, neither)
	require.NoError(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		for cause, e := range map[string]effect.Effect{
			"set Key":        {Kind: "payout"},
			`the kind ""`:    {Key: "a"},
			`"a\r\nb"`:       {Kind: "payout", Key: "a\r\nb"},
			`".."`:           {Kind: "payout", Key: ".."},
			"1 to 255":       {Kind: "payout", Key: strings.Repeat("k", 256)},
			"over the limit": {Kind: "payout", Key: "a", Payload: make([]byte, 1<<20+1)},
		} {
			_, err := f.queue.Enqueue(ctx, tx, e)
			require.ErrorIs(t, err, effect.ErrInvalid)
			require.ErrorContains(t, err, cause)
		}
		_, err := f.queue.Enqueue(ctx, tx, payout("a", "a"))
		require.NoError(t, err)
		_, err = f.queue.Enqueue(ctx, tx, payout("a", "a"))
		require.ErrorIs(t, err, effect.ErrExists)
		return nil
	}))
	require.Equal(t, []string{"a"}, f.strings(`select key from oncepost.effect`))
}

func TestBadSettingsAreNamed(t *testing.T) {
	f := newFixture(t, keyOnly)
	for cause, spoil := range map[string]func(*effect.Config){
		"Kinds is empty":             func(c *effect.Config) { c.Kinds = nil },
		"two kinds are named payout": func(c *effect.Config) { c.Kinds = append(c.Kinds, f.kind) },
		"Provider.Call is nil":       func(c *effect.Config) { c.Kinds[0].Provider.Call = nil },
		"must be above Timeout":      func(c *effect.Config) { c.Kinds[0].Timeout = time.Hour },
		"above MaxBackoff":           func(c *effect.Config) { c.Kinds[0].MinBackoff = time.Hour },
		"negative":                   func(c *effect.Config) { c.Kinds[0].Concurrency = -1 },
		"too short":                  func(c *effect.Config) { c.Lease = 15 },
	} {
		config := effect.Config{Kinds: []effect.Kind{f.kind}}
		spoil(&config)
		_, err := effect.New(f.pool, config)
		require.ErrorContains(t, err, cause)
	}
}

func TestAttemptsAreCountedAndContinueTheTrace(t *testing.T) {
	f := newFixture(t, keyOnly)
	spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	ctx, handler := tracers.Tracer("test").Start(t.Context(), "handler")
	key, err := f.handle(ctx, message, payout("", "bank"))
	require.NoError(t, err)
	f.provider.Script(kit.Fault{DropReply: true})
	stop := f.runOn(f.pool, effect.Config{TracerProvider: tracers, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	f.await(key, effectstore.Succeeded)
	stop()

	require.Len(t, spans.Ended(), 2)
	for _, span := range spans.Ended() {
		require.Equal(t, handler.SpanContext().SpanID(), span.Parent().SpanID())
	}
	require.Contains(t, f.strings(`select trace_parent from oncepost.outbox`)[0], spans.Ended()[1].SpanContext().SpanID().String())

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	counts := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		sum, _ := m.Data.(metricdata.Sum[int64])
		for _, point := range sum.DataPoints {
			counts[m.Name+" "+point.Attributes.Encoded(attribute.DefaultEncoder())] = point.Value
		}
	}
	require.Equal(t, map[string]int64{
		"oncepost.abandoned.calls code=provider,kind=payout":     0,
		"oncepost.abandoned.calls code=follow_up,kind=payout":    0,
		"oncepost.abandoned.running code=provider,kind=payout":   0,
		"oncepost.abandoned.running code=follow_up,kind=payout":  0,
		"oncepost.effect.attempts kind=payout,outcome=ambiguous": 1,
		"oncepost.effect.attempts kind=payout,outcome=succeeded": 1,
		"oncepost.effect.commits kind=payout,outcome=committed":  1,
	}, counts)
}
