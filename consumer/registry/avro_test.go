package registry_test

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer/registry"
)

type Order struct {
	ID    string
	Total int64
}

const orderFields = `{"name": "id", "type": "string"}, {"name": "total", "type": "int"}`

var orderV1 = record("Order", orderFields)

func TestOneStructReadsEveryVersionOfAnAvroSchema(t *testing.T) {
	f := newFixture(t)
	type Order struct {
		OrderID  string
		Total    int64    `avro:"total,alias=[sum,amount]"`
		Currency string   `avro:"currency,default=EUR"`
		Tags     []string `avro:"tags,default=[]"`
		Note     *string
	}
	decode := registry.Avro[Order](f.Client)
	for name, c := range map[string]struct {
		record *kgo.Record
		want   Order
	}{
		"an old name and a narrower type": {
			f.avro(record("Order", `{"name": "order_id", "type": "string"}, {"name": "amount", "type": "int"}`), fields{"order_id": "o-1", "amount": 30}),
			Order{OrderID: "o-1", Total: 30, Currency: "EUR", Tags: []string{}},
		},
		"every field, and one more": {
			f.avro(record("Order", `{"name": "extra", "type": {"type": "map", "values": "long"}}, {"name": "total", "type": "long"},
				{"name": "currency", "type": {"type": "enum", "name": "Currency", "symbols": ["EUR", "USD"]}}, {"name": "orderId", "type": "bytes"},
				{"name": "tags", "type": {"type": "array", "items": "string"}}, {"name": "note", "type": ["null", "string"]}`),
				fields{"extra": fields{"a": 1}, "total": 1 << 40, "currency": "USD", "orderId": []byte("o-1"), "tags": []string{"gift"}, "note": ""}),
			Order{OrderID: "o-1", Total: 1 << 40, Currency: "USD", Tags: []string{"gift"}, Note: new("")},
		},
		"newer names than the struct's, and nulls": {
			f.avro(`{"type": "record", "name": "Purchase", "aliases": ["Order"], "fields": [{"name": "ref", "aliases": ["order_id"], "type": "string"},
				{"name": "gross", "aliases": ["total"], "type": ["null", "long"]}, {"name": "currency", "type": ["null", "string"]}, {"name": "note", "type": ["string", "null"]}]}`,
				fields{"ref": "o-1", "gross": 30, "currency": nil, "note": nil}),
			Order{OrderID: "o-1", Total: 30, Currency: "EUR", Tags: []string{}},
		},
	} {
		got, err := decode(c.record)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

// readOne decodes a record whose one field has the type and the value.
func readOne[T any](f *fixture, typ string, value any) (T, error) {
	got, err := registry.Avro[struct{ V T }](f.Client, "One")(f.avro(record("One", `{"name": "v", "type": `+typ+`}`), fields{"v": value}))
	return got.V, err
}

func reads[T any](f *fixture, typ string, value any, want T) {
	f.t.Helper()
	got, err := readOne[T](f, typ, value)
	require.NoError(f.t, err)
	assert.Equal(f.t, want, got)
}

const (
	millis  = `{"type": "long", "logicalType": "timestamp-millis"}`
	micros  = `{"type": "long", "logicalType": "timestamp-micros"}`
	decimal = `{"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}`
	payment = `["null", {"type": "record", "name": "Card", "fields": [{"name": "number", "type": "string"}]},
		{"type": "record", "name": "Bank", "fields": [{"name": "number", "type": "string"}]}]`
)

type (
	Card struct{ Number string }
	Bank struct{ Number string }
)

func TestAvroLogicalTypesAndUnionsKeepTheirMeaning(t *testing.T) {
	f := newFixture(t)
	noon, id := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), uuid.MustParse("0190a7e2-7f00-7000-8000-000000000001")
	reads(f, millis, noon, noon)
	reads(f, `["null", `+micros+`]`, noon, &noon)
	reads(f, `{"type": "int", "logicalType": "date"}`, noon, noon.Truncate(24*time.Hour))
	reads(f, `{"type": "long", "logicalType": "time-micros"}`, time.Hour, time.Hour)
	reads(f, `"string"`, "2026-03-01T12:00:00Z", noon)
	reads(f, decimal, big.NewRat(-25, 2), "-12.50")
	reads(f, decimal, big.NewRat(25, 2), big.NewRat(25, 2))
	reads(f, `{"type": "string", "logicalType": "uuid"}`, id.String(), id)
	reads(f, `["null", {"type": "fixed", "name": "ID", "size": 16, "logicalType": "uuid"}]`, fields{"shop.ID": [16]byte(id)}, id)
	reads(f, `{"type": "fixed", "name": "ID", "size": 16, "logicalType": "uuid"}`, [16]byte(id), id.String())
	reads(f, `{"type": "fixed", "name": "Pin", "size": 2}`, []byte{1, 2}, [2]byte{1, 2})
	reads(f, `"float"`, 1.5, 1.5)
	reads(f, `"int"`, 7, 7.0)
	reads(f, `{"type": "map", "values": ["null", "int"]}`, fields{"a": 1, "b": nil}, map[string]*uint8{"a": new(uint8(1)), "b": nil})

	bank := fields{"shop.Bank": fields{"number": "DE1"}}
	type method struct {
		Card *Card
		Bank *Bank
	}
	reads(f, payment, bank, method{Bank: &Bank{"DE1"}})
	reads(f, payment, bank, Bank{"DE1"})
	reads[any](f, `{"type": "array", "items": `+payment+`}`, []any{bank, nil}, []any{fields{"number": "DE1"}, nil})
}

func TestAvroValueThatDoesNotFitIsRefusedAndNotGuessed(t *testing.T) {
	f := newFixture(t)
	order := f.avro(orderV1, fields{"id": "o-1", "total": 30})
	type optional struct{ Other *string }
	type misspelled struct{ ID, Totl string }
	for cause, err := range map[string]error{
		`field "V": it is null`:                         failure(readOne[int64](f, `["null", "long"]`, nil)),
		"long does not fit int32":                       failure(readOne[int32](f, `"long"`, 1<<31)),
		"int does not fit uint":                         failure(readOne[uint](f, `"int"`, -1)),
		"long does not fit float64":                     failure(readOne[float64](f, `"long"`, 1<<53+1)),
		"double does not fit float32":                   failure(readOne[float32](f, `"double"`, 0.1)),
		"double does not fit int64":                     failure(readOne[int64](f, `"double"`, 1.5)),
		"does not fit int64; use a time.Time":           failure(readOne[int64](f, micros, 1)),
		"does not fit int64; use a time.Duration":       failure(readOne[int64](f, `{"type": "int", "logicalType": "time-millis"}`, 1)),
		"long does not fit time.Time":                   failure(readOne[time.Time](f, `"long"`, 1)),
		"long does not fit time.Duration":               failure(readOne[time.Duration](f, `"long"`, 1)),
		"decimal does not fit float64":                  failure(readOne[float64](f, decimal, big.NewRat(1, 10))),
		"decimal does not fit []uint8":                  failure(readOne[[]byte](f, decimal, big.NewRat(1, 10))),
		"enum does not fit int":                         failure(readOne[int](f, `{"type": "enum", "name": "E", "symbols": ["A"]}`, "A")),
		"it is record shop.Bank":                        failure(readOne[Card](f, payment, fields{"shop.Bank": fields{"number": "DE1"}})),
		`type is "shop.Refund", not one of ["Order"]`:   failure(registry.Avro[Order](f.Client)(f.avro(record("Refund", orderFields), fields{"id": "o-1", "total": 30}))),
		`not one of ["billing.Order"]`:                  failure(registry.Avro[Order](f.Client, "billing.Order")(order)),
		`it has no field "Totl"`:                        failure(registry.Avro[misspelled](f.Client, "Order")(order)),
		"none of the fields of":                         failure(registry.Avro[optional](f.Client, "Order")(order)),
		"string does not fit registry_test.Order":       failure(registry.Avro[Order](f.Client)(f.avro(`"string"`, "o-1"))),
		"1 bytes are left over":                         failure(registry.Avro[Order](f.Client)(f.raw(sr.TypeAvro, orderV1, "\x02a\x02\x02"))),
		"cut short":                                     failure(registry.Avro[Order](f.Client)(f.raw(sr.TypeAvro, orderV1, "\x02a"))),
		"the value is JSON, not Avro":                   failure(registry.Avro[Order](f.Client)(f.raw(sr.TypeJSON, `{}`, `{}`))),
		`could be either "order_id" or "orderId"; name`: failure(registry.Avro[struct{ OrderID int }](f.Client, "Order")(f.raw(sr.TypeAvro, record("Order", `{"name": "order_id", "type": "int"}, {"name": "orderId", "type": "int"}`), "\x02\x04"))),
	} {
		assert.ErrorContains(t, err, cause)
	}
}

func TestAvroReferencesAreResolvedThroughAUnionOfTypes(t *testing.T) {
	f := newFixture(t)
	money := f.reference("shop.Money", sr.TypeAvro, record("Money", `{"name": "cents", "type": "long", "default": 5}`))
	paid := f.reference("shop.Paid", sr.TypeAvro, record("Paid", `{"name": "sum", "type": "Money", "default": {}}, {"name": "fee", "type": "shop.Money"}`), money)
	refunded := f.reference("shop.Refunded", sr.TypeAvro, record("Refunded", `{"name": "sum", "type": "shop.Money"}`), money)
	type Paid struct{ Sum, Fee struct{ Cents int } }
	decode := registry.Avro[Paid](f.Client)

	got, err := decode(f.raw(sr.TypeAvro, `["shop.Refunded", "shop.Paid"]`, "\x02\x3c\x04", refunded, paid))
	require.NoError(t, err)
	assert.Equal(t, "{{30} {2}}", fmt.Sprint(got))
	_, err = decode(f.raw(sr.TypeAvro, `["shop.Refunded", "shop.Paid"]`, "\x00\x3c", refunded, paid))
	assert.ErrorContains(t, err, `"shop.Refunded"`)
}

// It is not parallel, since it counts what the process allocates.
func TestHostileValuesAreRefusedBeforeTheyTakeMemory(t *testing.T) {
	f := fixtureOn(t)
	long := func(n int64) string { return string(binary.AppendVarint(nil, n)) }
	tree := record("Order", `{"name": "parts", "type": {"type": "array", "items": "Order"}}`)
	nulls := record("Order", `{"name": "parts", "type": {"type": "array", "items": {"type": "array", "items": "null"}}}`)
	doubling := `{"type": "record", "name": "R0", "fields": []}`
	for i := 1; i < 40; i++ {
		doubling = fmt.Sprintf(`{"type": "record", "name": "R%d", "fields": [{"name": "a", "type": %s}, {"name": "b", "type": "R%d"}]}`, i, doubling, i-1)
	}
	const protoTree = `syntax = "proto3"; message Order { repeated Order parts = 1; repeated bool flags = 2; }`
	nested := ""
	for range 100 {
		nested = "\x0a" + string(binary.AppendUvarint(nil, uint64(len(nested)))) + nested
	}
	cases := []struct {
		record *kgo.Record
		cause  string
	}{
		{f.raw(sr.TypeAvro, orderV1, long(1<<40)), "cut short"},
		{f.raw(sr.TypeAvro, orderV1, long(-1)), "cut short"},
		{f.raw(sr.TypeAvro, tree, long(1<<62)), "cut short"},
		{f.raw(sr.TypeAvro, tree, strings.Repeat(long(500_000), 300_000)), "nests deeper"},
		{f.raw(sr.TypeAvro, nulls, long(100_000)+strings.Repeat(long(4000)+long(0), 100_000)+long(0)), "more fields and items"},
		{f.raw(sr.TypeAvro, doubling, ""), "more fields and items"},
		{f.raw(sr.TypeProtobuf, protoTree, "\x00"+nested), "nests deeper"},
		{f.raw(sr.TypeProtobuf, protoTree, "\x00"+strings.Repeat("\x0a\x00", 1_000_001)), "more fields and items"},
		{f.raw(sr.TypeProtobuf, protoTree, "\x00\x12\x80\x80\x80\x01"+strings.Repeat("\x01", 1<<21)), "more fields and items"},
		{f.raw(sr.TypeProtobuf, protoTree, long(1<<40)), "message indexes"},
		{f.raw(sr.TypeJSON, `{}`, strings.Repeat("[", 1<<20)), "nests deeper"},
		{f.raw(sr.TypeJSON, `{}`, "["+strings.Repeat("[],", 1_000_000)+"[]]"), "more fields and items"},
		{f.raw(sr.TypeJSON, `{"type": "integer"}`, "1e999999999"), "exponent"},
	}
	var before, after runtime.MemStats
	for i, c := range cases {
		runtime.ReadMemStats(&before)
		_, err := registry.Avro[Order](f.Client)(c.record)
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, c.cause, "case %d", i)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20), "case %d", i)
	}
}

func FuzzAvroDecodingNeverPanics(f *testing.F) {
	fake := fixtureOn(f)
	start := fake.register(sr.TypeAvro, record("Order", orderFields+`, {"name": "by", "type": `+payment+`}, {"name": "price", "type": `+decimal+`},
		{"name": "parts", "type": {"type": "map", "values": {"type": "array", "items": ["Order", "boolean", "float", `+micros+`]}}}`))
	f.Add([]byte("\x02a\x02\x04\x02b\x02\x01\x00"))
	f.Add([]byte("\x02a\x02\x00\x02\x01\x01\x0c\x02k\x02\x02\x01\x00\x00"))
	decode := registry.Avro[any](fake.Client, "Order")
	f.Fuzz(func(t *testing.T, payload []byte) {
		value, err := decode(&kgo.Record{Value: append(start[:5:5], payload...)})
		require.NotEqual(t, value == nil, err == nil)
	})
}

func TestAvroSchemasThatRegistriesTakeAreRead(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct{ field, payload string }{
		{`"type": {"type": "array", "items": "Order"}, "default": []`, "\x00"},
		{`"type": {"type": "enum", "name": "my-shop.orders.State", "symbols": ["A"]}, "default": "A"`, "\x00"},
		{`"type": {"type": "string", "avro.java.string": "String", "logicalType": "unheard-of"}`, "\x00"},
		{`"type": "long", "logicalType": "timestamp-millis", "default": 0`, "\x00"},
		{`"type": ["null", "string"], "default": "x"`, "\x02\x02x"},
		{`"type": ["string", "null"], "default": null`, "\x02"},
		{`"type": "string", "default": null`, "\x00"},
		{`"type": {"type": "array", "items": {"type": "record", "name": "R", "fields": [{"name": "n", "type": "int", "default": null}]}}, "default": null`, "\x00"},
	} {
		r := f.raw(sr.TypeAvro, record("Order", orderFields+`, {"name": "x", `+c.field+`}`), "\x06o-1\x3c"+c.payload)
		got, err := registry.Avro[Order](f.Client)(r)
		if assert.NoError(t, err, c.field) {
			assert.Equal(t, Order{"o-1", 30}, got)
			assert.Equal(t, "avro r5:Order{2:id3:o-15:total#30;}", fingerprintOf(t, registry.Avro[Order](f.Client), r), c.field)
		}
	}
}
