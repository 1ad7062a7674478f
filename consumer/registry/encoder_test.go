package registry_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/examples/protobuf/shoppb"
	"github.com/oncepost/oncepost/outbox"
)

type taggedOrder struct {
	ID    string `avro:"id" json:"id"`
	Total int64  `avro:"total" json:"total"`
}

func encode[T any](t *testing.T, encoder *registry.Encoder[T], value T) outbox.Event {
	t.Helper()
	event, err := encoder.Event([]byte("o-1"), value)
	require.NoError(t, err)
	return event
}

func TestEncodersMakeWholeEventsWhileTheRegistryIsDown(t *testing.T) {
	f := newFixture(t)
	avro, err := registry.AvroEncoder[taggedOrder](t.Context(), f.Client, registry.EncoderConfig{Topic: "a", Schema: orderV1})
	require.NoError(t, err)
	json, err := registry.JSONEncoder[taggedOrder](t.Context(), f.Client, registry.EncoderConfig{Topic: "j", Schema: jsonOrderV1})
	require.NoError(t, err)
	protobuf, err := registry.ProtobufEncoder[shoppb.Order_Line](t.Context(), f.Client, registry.EncoderConfig{
		Topic: "p", Subject: "lines", Type: "LineAdded",
		Schema: shopProto(`message Other {} message Order { map<string, string> labels = 3; message Line { string item = 1; int32 count = 2; } }`),
	})
	require.NoError(t, err)
	require.True(t, f.SubjectExists("a-value") && f.SubjectExists("lines"))
	f.Close()

	key := []byte("o-1")
	first := encode(t, avro, taggedOrder{"o-1", 30})
	encode(t, avro, taggedOrder{"", 0})
	assert.Equal(t, outbox.Event{Topic: "a", Type: "shop.Order", Key: key, Value: []byte("\x00\x00\x00\x00\x01\x06o-1\x3c"), ContentType: "application/avro"}, first)
	assert.Equal(t, outbox.Event{Topic: "j", Type: "Order", Key: key, Value: []byte("\x00\x00\x00\x00\x02" + `{"id":"o-1","total":30}`), ContentType: "application/octet-stream"},
		encode(t, json, taggedOrder{"o-1", 30}))
	assert.Equal(t, outbox.Event{Topic: "p", Type: "LineAdded", Key: key, Value: []byte("\x00\x00\x00\x00\x03\x04\x02\x00\x10\x02"), ContentType: "application/protobuf"},
		encode(t, protobuf, &shoppb.Order_Line{Count: 2}))
}

func TestEncoderOfARegisteredSchemaNeedsNoRightToWrite(t *testing.T) {
	f := newFixture(t)
	_, _, err := f.RegisterSchema("orders-value", sr.Schema{Schema: orderV1})
	require.NoError(t, err)
	require.NoError(t, f.SetMode("orders-value", sr.ModeReadOnly))
	for _, schema := range []string{"", orderV1} {
		encoder, err := registry.AvroEncoder[taggedOrder](t.Context(), f.Client, registry.EncoderConfig{Topic: "orders", Schema: schema})
		require.NoError(t, err)
		got, err := registry.Avro[Order](f.Client)(&kgo.Record{Value: encode(t, encoder, taggedOrder{"o-1", 30}).Value})
		require.NoError(t, err)
		assert.Equal(t, Order{"o-1", 30}, got)
	}
}

func TestEncoderThatCouldNotWorkFailsAtTheStartAndRegistersNothing(t *testing.T) {
	f := newFixture(t)
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/subjects/strict/versions" {
			http.Error(w, `{"error_code": 409, "message": "incompatible with an earlier schema"}`, http.StatusConflict)
		}
		return r.URL.Path == "/subjects/strict/versions"
	})
	f.reference("json", sr.TypeJSON, `{}`)
	_, _, err := f.RegisterSchema("secret", sr.Schema{Schema: orderV1, SchemaRuleSet: &sr.SchemaRuleSet{DomainRules: []sr.SchemaRule{{Name: "pii", Type: "ENCRYPT"}}}})
	require.NoError(t, err)
	for cause, config := range map[string]registry.EncoderConfig{
		"needs a Topic":                   {},
		"give the encoder a Schema":       {Topic: "orders"},
		"is JSON, not AVRO":               {Topic: "orders", Subject: "json"},
		"encrypts fields":                 {Topic: "orders", Subject: "secret"},
		"incompatible with an earlier":    {Topic: "orders", Subject: "strict", Schema: orderV1},
		"not a record":                    {Topic: "orders", Schema: `"string"`},
		`shop.Order has no field "total"`: {Topic: "orders", Schema: record("Order", `{"name": "id", "type": "string"}`)},
		`taggedOrder has no field "note"`: {Topic: "orders", Schema: record("Order", orderFields+`, {"name": "note", "type": "string"}`)},
	} {
		require.ErrorContains(t, failure(registry.AvroEncoder[taggedOrder](t.Context(), f.Client, config)), cause)
	}
	_, err = registry.ProtobufEncoder[shoppb.Order](t.Context(), f.Client, registry.EncoderConfig{Topic: "orders", Schema: shopProto(`message Other {}`)})
	require.ErrorContains(t, err, "has no message shop.Order")
	assert.False(t, f.SubjectExists("orders-value"))
}

func TestValueThatItsSchemaCannotHoldIsNotEncoded(t *testing.T) {
	f := newFixture(t)
	avro, err := registry.AvroEncoder[taggedOrder](t.Context(), f.Client, registry.EncoderConfig{Topic: "a", Schema: orderV1})
	require.NoError(t, err)
	json, err := registry.JSONEncoder[taggedOrder](t.Context(), f.Client, registry.EncoderConfig{Topic: "j", Schema: jsonOrderV1})
	require.NoError(t, err)
	protobuf, err := registry.ProtobufEncoder[shoppb.Order](t.Context(), f.Client, registry.EncoderConfig{Topic: "p", Schema: protoOrderV1})
	require.NoError(t, err)

	require.ErrorContains(t, failure(avro.Event(nil, taggedOrder{Total: 1 << 40})), "total")
	require.ErrorContains(t, failure(json.Event(nil, taggedOrder{Total: -1})), `"/total" breaks the rule "minimum"`)
	require.ErrorContains(t, failure(protobuf.Event(nil, &shoppb.Order{Total: 1 << 40})), "int64 does not fit the int32")
	require.ErrorContains(t, failure(protobuf.Event(nil, &shoppb.Order{Lines: protoOrder.GetLines()})), `no field number 5, for "lines"`)
	require.ErrorContains(t, failure(protobuf.Event(nil, nil)), "is nil")
}
