package registry_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/examples/protobuf/shoppb"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

func start(t *testing.T, config consumer.Config) *kit.Kit {
	config.Topics = []string{"orders"}
	return kit.New(t, testenv.Pool(t, testenv.DatabaseURL(t)), config)
}

// outcomes lists receipts as "tenant/ID=result", and then quarantined records as "ID:reason".
func outcomes(result kit.Result) (lines []string) {
	for _, r := range result.Receipts {
		lines = append(lines, fmt.Sprintf("%s/%s=%s", r.Tenant, r.MessageID, r.Result))
	}
	for _, q := range result.Quarantined {
		lines = append(lines, q.MessageID+":"+q.Reason)
	}
	return lines
}

func keyed(key string, r *kgo.Record) *kgo.Record {
	r.Key = []byte(key)
	return r
}

func TestThreeFormatsShareATopicAndARepeatUnderANewerSchemaIsADuplicate(t *testing.T) {
	f := newFixture(t)
	invoiceTotal := func(r *kgo.Record) (int64, error) {
		invoice, err := registry.Protobuf[shoppb.Invoice](f.Client)(r)
		return invoice.GetTotal(), err
	}
	k := start(t, consumer.Config{
		Identity: f.Client.Field("id"), Tenant: f.Client.Field("meta", "shop_id").Or("none"),
		Handler: consumer.Route(f.Client.RecordName(), map[string]consumer.Handler{
			"shop.Order": echo(registry.Avro[Order](f.Client)), "Order": echo(registry.JSON[Order](f.Client)), "shop.Invoice": echo(invoiceTotal),
		}, consumer.Ignore("shop.Ping")),
	})
	orderV2 := record("Order", orderFields+`, {"name": "currency", "type": "string", "default": "EUR"},
		{"name": "meta", "type": ["null", {"type": "record", "name": "Meta", "fields": [{"name": "shopId", "type": "long"}]}], "default": null}`)
	invoice := shopProto(`message Invoice { string id = 1; int64 total = 2; Meta meta = 9; } message Meta { int32 shop_id = 1; }`)

	assert.Equal(t, []string{"none/a={a 30}", "7/a={a 31}", "8/j={j 32}", "9/o-1=30"}, outcomes(k.Deliver(
		f.avro(orderV1, fields{"id": "a", "total": 30}),
		f.avro(orderV2, fields{"id": "a", "total": 31, "meta": fields{"shopId": 7}}),
		f.raw(sr.TypeJSON, jsonOrderV1, `{"id": "j", "total": 32, "meta": {"shop_id": 8}}`),
		f.raw(sr.TypeProtobuf, invoice, firstMessage+idField+totalField+"\x4a\x02\x08\x09"),
		f.avro(record("Ping", ``), fields{}))))
	assert.Empty(t, outcomes(k.Deliver(f.avro(orderV2, fields{"id": "a", "total": 30}))))
	assert.Equal(t, []string{"a:conflict", "a:conflict", ":no_identity", ":no_identity", "r:undecodable"}, outcomes(k.Deliver(
		f.avro(orderV2, fields{"id": "a", "total": 12}),
		f.avro(orderV2, fields{"id": "a", "total": 30, "currency": "USD"}),
		f.raw(sr.TypeProtobuf, invoice, firstMessage+totalField),
		f.avro(record("Order", `{"name": "id", "type": "double"}`), fields{"id": 1.0}),
		f.avro(record("Refund", orderFields), fields{"id": "r", "total": 30}))))
}

func TestRegistryOutageQuarantinesNothingAndEndsByItself(t *testing.T) {
	f := newFixture(t)
	// The hang outlasts the consumer's own timeout, which for other code would be a failure.
	faults := []http.HandlerFunc{answer(503, ``), hang, answer(401, ``)}
	var requests atomic.Int32
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		n := int(requests.Add(1))
		if n <= len(faults) {
			faults[n-1](w, r)
		}
		return n <= len(faults)
	})
	client, err := registry.New(registry.Config{URL: f.URL(), Timeout: 1500 * time.Millisecond})
	require.NoError(t, err)
	k := start(t, consumer.Config{
		Identity: client.Field("id"), Timeout: time.Second, MaxAttempts: 1, MaxFailures: 1,
		Handler: consumer.Route(client.RecordName(), map[string]consumer.Handler{"shop.Order": echo(registry.Avro[Order](client))}),
	})
	result := k.Deliver(f.avro(orderV1, fields{"id": "a", "total": 30}), f.avro(orderV1, fields{"id": "b", "total": 12}))
	assert.Equal(t, []string{"default/a={a 30}", "default/b={b 12}"}, outcomes(result))
	assert.Empty(t, result.Postponed)
	assert.Greater(t, int(requests.Load()), len(faults))
}

func TestUnknownSchemaStopsOnlyItsKeyUntilTheRegistryHasIt(t *testing.T) {
	f := newFixture(t)
	k := start(t, consumer.Config{
		Identity: f.Client.Field("id"), MaxFailures: 1,
		Handler: consumer.Route(f.Client.RecordName(), map[string]consumer.Handler{"shop.Order": echo(registry.Avro[Order](f.Client))}),
	})
	result := k.Deliver(
		keyed("ada", &kgo.Record{Value: append(prefix(77), "\x02a\x3c"...)}),
		keyed("ada", f.avro(orderV1, fields{"id": "b", "total": 12})),
		keyed("bob", f.avro(orderV1, fields{"id": "c", "total": 1})))
	assert.Equal(t, []string{"default/c={c 1}", "b:held"}, outcomes(result))
	require.Len(t, result.Postponed, 1)
	assert.Contains(t, result.Postponed[0].Cause, "does not have schema 77")

	f.SeedSchema("late", 1, 77, sr.Schema{Schema: record("Order", `{"name": "id", "type": "string"}, {"name": "total", "type": "long"}`)})
	testenv.Eventually(t, "the registry is asked again", func() bool {
		return failure(registry.Avro[Order](f.Client)(&kgo.Record{Value: append(prefix(77), "\x02a\x3c"...)})) == nil
	})
	assert.Equal(t, []string{"default/a={a 30}", "default/b={b 12}"}, outcomes(k.Advance(time.Minute)))
}

func TestDecodingTheKeyTooHidesNoConflict(t *testing.T) {
	f := newFixture(t)
	withKey := func(r *kgo.Record) (string, error) {
		order, valueErr := registry.Avro[Order](f.Client)(r)
		key, keyErr := registry.Avro[string](f.Client)(&kgo.Record{Value: r.Key, Context: r.Context})
		return fmt.Sprint(key, order), errors.Join(valueErr, keyErr)
	}
	k := start(t, consumer.Config{Identity: f.Client.Field("id"), Handler: echo(withKey)})
	key := string(f.avro(`"string"`, "ada").Value)
	orderV2 := record("Order", orderFields+`, {"name": "currency", "type": "string", "default": "EUR"}`)
	assert.Equal(t, []string{"default/a=ada{a 30}", "a:conflict"}, outcomes(k.Deliver(
		keyed(key, f.avro(orderV1, fields{"id": "a", "total": 30})),
		keyed(key, f.avro(orderV2, fields{"id": "a", "total": 30})),
		keyed(key, f.avro(orderV1, fields{"id": "a", "total": 3000})))))
}
