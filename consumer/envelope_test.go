package consumer_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/consumer"
)

type payment struct {
	Amount int `json:"amount"`
}

func carrying(value string, headers ...string) *kgo.Record {
	r := &kgo.Record{Key: []byte("k"), Value: []byte(value)}
	for i := 0; i < len(headers); i += 2 {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: headers[i], Value: []byte(headers[i+1])})
	}
	return r
}

func inConnect(payload string) string {
	return `{"schema": {"type": "struct", "optional": false}, "payload": ` + payload + `}`
}

func inEvent(id, members string) string {
	return `{"specversion": "1.0", "id": "` + id + `", "source": "/shop", "type": "Paid", ` + members + `}`
}

// takePayments notes each message as "tenant source/ID amount".
func (f *fixture) takePayments() {
	f.config.Handler = consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[payment]) error {
		_, err := tx.Exec(ctx, `insert into done (id) values ($1)`, fmt.Sprintf("%s %s/%s %d", m.Tenant, m.Source, m.ID, m.Value.Amount))
		return err
	})
}

func TestAnEnvelopeIsReadAndAForeignObjectIsQuarantined(t *testing.T) {
	f := newFixture(t, 1)
	f.takePayments()
	f.send(carrying(inConnect(`{"amount": 1}`), "id", "connect"),
		carrying(inEvent("e", `"data": {"amount": 2}`), "id", "absent"),
		carrying(inEvent("e", `"data": {"amount": 3}`), "id", "quoted", "content-type", `"application/cloudevents+json"`),
		carrying(`{"after": {"amount": 4}}`, "id", "foreign"))
	f.start()
	f.settle()
	require.Equal(t, []string{"default /connect 1", "default /absent 2", "default /quoted 3"}, f.done())
	require.Equal(t, []string{"foreign:undecodable"}, f.quarantine())
	require.Contains(t, one[string](f, `select cause from oncepost.quarantine`), `none of the fields of consumer_test.payment; its members are ["after"]`)
}

func TestEveryFormOfThePythonSDKsEventsAppliesOnce(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Identity = consumer.Field{}
	f.takePayments()
	lines, err := os.ReadFile("testdata/python_sdk.jsonl")
	require.NoError(t, err)
	var want []string
	var records []*kgo.Record
	for line := range strings.Lines(string(lines)) {
		id := fmt.Sprint("e-", len(want))
		var sent struct {
			Form, Value string
			Headers     map[string]string
		}
		require.NoError(t, json.Unmarshal([]byte(strings.ReplaceAll(line, "e-1", id)), &sent))
		r := carrying(sent.Value)
		for name, value := range sent.Headers {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
		records, want = append(records, r), append(want, "default /shop/"+id+" 30")
		if !strings.HasSuffix(sent.Form, "string") {
			records = append(records, carrying(`{"amount": 30}`, "ce_id", id, "ce_source", "/shop"))
		}
	}
	f.send(records...)
	f.start()
	f.settle()
	require.Empty(t, f.quarantine())
	require.Equal(t, want, f.done())
}

func TestIdentityAndTenantAreFoundInsideEnvelopes(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Identity, f.config.Tenant = consumer.JSONField("ref"), consumer.JSONField("tenant").Or("default")
	f.takePayments()
	const first, second = `{"ref": "a", "tenant": "acme", "amount": 1}`, `{"ref": "b", "amount": 2}`
	f.send(carrying(inConnect(first)), carrying(inEvent("e", `"data": `+second)), carrying(first), carrying(inConnect(second)))
	f.start()
	f.settle()
	require.Equal(t, []string{"acme /a 1", "default /b 2"}, f.done())
	require.Empty(t, f.quarantine())
}

// The first release read no envelope that a header did not declare. Its receipts
// are made here by a decoder and fields that do not either.
func TestWhatWasAppliedUnopenedIsStillARepeat(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		value  string
		before func(*consumer.Config)
		after  func(*consumer.Config)
	}{
		"a foreign object":     {value: `{"total": 30}`},
		"an envelope":          {value: inConnect(`{"amount": 30}`)},
		"an event with its ID": {value: inEvent("a", `"data": {"id": "order", "amount": 30}`), after: func(c *consumer.Config) { c.Identity = consumer.JSONField("id") }},
		"a tenant inside":      {value: inConnect(`{"tenant": "acme", "amount": 30}`), after: func(c *consumer.Config) { c.Tenant = consumer.JSONField("tenant").Or("default") }},
		"a fingerprint of the data": {
			value:  inEvent("a", `"data": {"amount": 30}`),
			before: func(c *consumer.Config) { c.Fingerprint = func(r *kgo.Record) ([]byte, error) { return r.Value, nil } },
			after:  func(c *consumer.Config) { c.Fingerprint = consumer.Data },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			if c.before != nil {
				c.before(&f.config)
			}
			f.send(carrying(c.value, "id", "a"))
			stop := f.start()
			f.settle()
			stop()

			f.takePayments()
			if c.after != nil {
				c.after(&f.config)
			}
			f.send(carrying(c.value, "id", "a"))
			f.start()
			f.settle()
			require.Equal(t, []string{"a"}, f.done())
			require.Empty(t, f.quarantine())
		})
	}
}

func TestAnEnvelopeWithAnIDOutsideIsFingerprintedWhole(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Tenant = consumer.JSONField("tenant").Or("default")
	f.takePayments()
	const value = `{"payload":{"amount":3e1,"tenant":"acme"},"schema":null}`
	f.send(carrying(`{"amount": 30}`, "id", "a"))
	f.start()
	f.settle()
	f.send(carrying(strings.Replace(value, "3e1", "30", 1), "id", "a"))
	f.settle()
	require.Equal(t, []string{"default /a 30", "acme /a 30"}, f.done())
	want := sha256.Sum256([]byte("b\x00\x00\x00\x00\x00\x00\x00\x01kj" + value))
	require.Equal(t, want[:], one[[]byte](f, `select payload_hash from oncepost.consumer_inbox where tenant = 'acme'`))
}

func TestAnEnvelopeThatMayRepeatAnotherTenantsMessageIsAConflict(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Fingerprint = func(*kgo.Record) ([]byte, error) { return []byte("no tenant here"), nil }
	sent := inConnect(`{"tenant": "acme", "amount": 30}`)
	f.send(carrying(sent, "id", "a"))
	stop := f.start()
	f.settle()
	stop()

	f.config.Tenant = consumer.JSONField("tenant").Or("default")
	f.send(carrying(sent, "id", "a"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a"}, f.done())
	require.Equal(t, []string{"a:conflict"}, f.quarantine())
}

func TestAFuncThatFindsNothingFallsBack(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Tenant = consumer.Func(func(r *kgo.Record) (string, error) {
		if string(r.Key) == "broken" {
			return "", fmt.Errorf("cannot read %s", r.Key)
		}
		return string(r.Key), nil
	}).Or("house")
	f.send(record("a", "acme", "v"), record("b", "", "v"), record("c", "broken", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"acme", "house"}, column[string](f, `select tenant from oncepost.consumer_inbox order by message_id`))
	require.Equal(t, []string{":no_identity"}, f.quarantine())
}

func TestAHandlerGetsTheRecordsTraceState(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, _ *message) error {
		span := trace.SpanContextFromContext(ctx)
		_, err := tx.Exec(ctx, `insert into done (id) values ($1)`, span.TraceID().String()+" "+span.TraceState().String())
		return err
	})
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	const parent = "00-" + traceID + "-00f067aa0ba902b7-01"
	f.send(carrying("v", "id", "a", "traceparent", parent, "TraceState", "shop=1", "tracestate", "till=2"),
		carrying("v", "id", "b", "traceparent", parent, "tracestate", "\x00"))
	f.start()
	f.settle()
	require.Equal(t, []string{traceID + " shop=1,till=2", traceID + " "}, f.done())
}
