package registry_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/examples/protobuf/shoppb"
)

// checkRepeats demands one fingerprint within each group, and another for each group.
func checkRepeats[T any](t *testing.T, decode func(*kgo.Record) (T, error), groups ...[]*kgo.Record) {
	t.Helper()
	seen := map[string]int{}
	for g, group := range groups {
		first := fingerprintOf(t, decode, group[0])
		for i, r := range group {
			assert.Equal(t, first, fingerprintOf(t, decode, r), "record %d of group %d", i, g)
		}
		assert.NotContains(t, seen, first, "group %d", g)
		seen[first] = g
	}
}

func alike(records ...*kgo.Record) []*kgo.Record { return records }

func TestAvroRepeatMatchesUnderAnySchemaAndOtherContentDoesNot(t *testing.T) {
	f := newFixture(t)
	with := func(field string, value any) *kgo.Record {
		return f.avro(record("Order", orderFields+`, {"name": "x", `+field+`}`), fields{"id": "o-1", "total": 30, "x": value})
	}
	labels := record("Order", orderFields+`, {"name": "x", "type": {"type": "map", "values": "int"}}`)
	checkRepeats(t, registry.Avro[Order](f.Client, "Order", "Refund"),
		alike(
			f.avro(orderV1, fields{"id": "o-1", "total": 30}),
			f.avro(record("Order", `{"name": "total", "type": ["null", "long"]}, {"name": "id", "type": "bytes"}`), fields{"id": "o-1", "total": 30}),
			f.avro(`{"type": "record", "name": "Purchase", "aliases": ["Order"], "fields": [{"name": "id", "type": "string"},
				{"name": "sum", "aliases": ["total"], "type": "int"}]}`, fields{"id": "o-1", "sum": 30}),
			with(`"type": ["null", "string"], "default": null`, nil),
			with(`"type": "string", "default": "EUR"`, "EUR"),
			with(`"type": ["string", "null"], "default": "EUR"`, "EUR"),
			with(`"type": {"type": "enum", "name": "E", "symbols": ["A", "B"]}, "default": "B"`, "B"),
			with(`"type": `+millis+`, "default": 0`, time.UnixMilli(0)),
			with(`"type": `+decimal+`, "default": "\u0001"`, big.NewRat(1, 100)),
			with(`"type": {"type": "record", "name": "R", "fields": [{"name": "n", "type": "int"}]}, "default": {"n": 4}`, fields{"n": 4}),
			with(`"type": "long"`, 0),
			with(`"type": {"type": "array", "items": "int"}`, []int{})),
		alike(f.avro(orderV1, fields{"id": "o-1", "total": 31})),
		alike(f.avro(record("Refund", orderFields), fields{"id": "o-1", "total": 30})),
		alike(with(`"type": "string", "default": "EUR"`, "USD")),
		alike(with(`"type": "string", "default": "EUR"`, "")),
		alike(with(`"type": ["string", "null"], "default": "EUR"`, nil)),
		alike(with(`"type": ["null", "long"]`, 0)),
		alike(with(`"type": "int"`, 7), with(`"type": "double"`, 7.0)),
		alike(with(`"type": "string"`, "7")),
		alike(with(`"type": `+millis, noon), with(`"type": `+micros, noon)),
		alike(with(`"type": `+payment, fields{"shop.Card": fields{"number": "1"}})),
		alike(with(`"type": `+payment, fields{"shop.Bank": fields{"number": "1"}})),
		alike(with(`"type": {"type": "array", "items": "int"}`, []int{1, 2})),
		alike(with(`"type": {"type": "array", "items": "int"}`, []int{2, 1})),
		alike(f.raw(sr.TypeAvro, labels, "\x06o-1\x3c\x04\x02a\x00\x02b\x02\x00"), f.raw(sr.TypeAvro, labels, "\x06o-1\x3c\x02\x02b\x02\x01\x06\x02a\x00\x00")),
		alike(f.raw(sr.TypeAvro, labels, "\x06o-1\x3c\x02\x02b\x02\x00")),
	)
}

func TestFingerprintDoesNotDependOnTheReadersType(t *testing.T) {
	f := newFixture(t)
	type older struct{ ID string }
	type newer struct {
		Order
		Currency string `avro:"currency,default=EUR"`
	}
	r := f.avro(orderV1, fields{"id": "o-1", "total": 30})
	assert.Equal(t, fingerprintOf(t, registry.Avro[older](f.Client, "Order"), r), fingerprintOf(t, registry.Avro[newer](f.Client, "Order"), r))
	r = f.raw(sr.TypeJSON, jsonOrderV1, `{"id": "o-1", "total": 30}`)
	assert.Equal(t, fingerprintOf(t, registry.JSON[older](f.Client, "Order"), r), fingerprintOf(t, registry.JSON[newer](f.Client, "Order"), r))
	r = f.raw(sr.TypeProtobuf, shopProto(`message Order { string id = 1; map<string, string> labels = 3; }`), firstMessage+idField+label("a", "b"))
	assert.Equal(t, fingerprintOf(t, registry.Protobuf[shoppb.Invoice](f.Client, "Order"), r), fingerprintOf(t, registry.Protobuf[shoppb.Order](f.Client), r))
}

func TestProtobufRepeatMatchesUnderAnySchemaAndOtherContentDoesNot(t *testing.T) {
	f := newFixture(t)
	v2 := func(payload string) *kgo.Record {
		return f.raw(sr.TypeProtobuf, shopProto(`message Other {}
			message Order { string ref = 1; int64 total = 2; map<string, string> labels = 3; repeated int32 codes = 6; optional int32 tip = 7; }`), "\x02\x02"+payload)
	}
	checkRepeats(t, registry.Protobuf[shoppb.Order](f.Client),
		alike(f.raw(sr.TypeProtobuf, protoOrderV1, firstMessage+idField+totalField), v2(idField+totalField), v2(totalField+idField)),
		alike(v2(idField), v2(idField+"\x10\x00")),
		alike(v2(idField+"\x38\x00")),
		alike(v2(idField+"\x40\x01")),
		alike(v2(label("a", "1")+label("b", "2")), v2(label("b", "2")+label("a", "1"))),
		alike(v2(label("a", "2")+label("b", "1"))),
		alike(v2("\x32\x02\x01\x02"), v2("\x30\x01\x30\x02")),
	)
}

func TestJSONRepeatMatchesUnderAnySchemaAndOtherContentDoesNot(t *testing.T) {
	f := newFixture(t)
	v2 := func(members string) *kgo.Record {
		return f.raw(sr.TypeJSON, `{"title": "Order", "definitions": {"currency": {"default": "EUR"}}, "properties": {`+jsonOrderProperties+`,
			"currency": {"$ref": "#/definitions/currency"}, "tip": {"oneOf": [{"type": "null"}, {"type": "number"}]}, "gift": {"type": "boolean"},
			"lines": {"items": {"properties": {"count": {"default": 1}}}}, "stock": {"type": "object"}}}`, `{"total": 30, "id": "o\u002d1"`+members+`}`)
	}
	checkRepeats(t, registry.JSON[Order](f.Client),
		alike(f.raw(sr.TypeJSON, jsonOrderV1, `{"id":"o-1","total":30}`), v2(``), v2(`, "currency": "EUR", "tip": null, "gift": false, "lines": []`)),
		alike(v2(`, "currency": "USD"`)),
		alike(v2(`, "currency": ""`)),
		alike(v2(`, "tip": 0`)),
		alike(v2(`, "tip": 1.50`), v2(`, "tip": 15e-1`)),
		alike(v2(`, "lines": [{}]`), v2(`, "lines": [{"count": 1}]`)),
		alike(v2(`, "lines": [{"count": 0}]`)),
		alike(v2(`, "stock": {"book": 0}`)),
	)
}

// Receipts keep these. If one changes, every stored message's repeat becomes a conflict.
func TestFingerprintsAreThoseAlreadyStored(t *testing.T) {
	f := newFixture(t)
	every := f.avro(record("Order", orderFields+`, {"name": "a", "type": "boolean"}, {"name": "b", "type": "float"}, {"name": "c", "type": `+decimal+`},
		{"name": "d", "type": `+micros+`}, {"name": "e", "type": {"type": "int", "logicalType": "time-millis"}},
		{"name": "f", "type": {"type": "fixed", "name": "F", "size": 16, "logicalType": "uuid"}},
		{"name": "g", "type": {"type": "fixed", "name": "G", "size": 12, "logicalType": "duration"}},
		{"name": "h", "type": {"type": "map", "values": {"type": "array", "items": `+payment+`}}}`),
		fields{
			"id": "o-1", "total": 30, "a": true, "b": 1.5, "c": big.NewRat(25, 2), "d": noon, "e": time.Second, "f": [16]byte{15: 1},
			"g": avro.Duration{Months: 1, Days: 2, Milliseconds: 3}, "h": fields{"k": []any{nil, fields{"shop.Card": fields{"number": "1"}}}},
		})
	assert.Equal(t, "avro r5:Order{1:at1:b#1.5;1:c#25/2;1:d@1772366400.000000000;1:e+1000000000;1:f36:00000000-0000-0000-0000-000000000001"+
		"1:g+1,2,3;1:h{1:k[nr4:Card{6:number1:1}]}2:id3:o-15:total#30;}", fingerprintOf(t, registry.Avro[Order](f.Client), every))
	assert.Equal(t, "protobuf 5:Order{#0;2:@\x01#1;3:o-1#2;#30;#3;{1:a1:b}#6;[t]#7;{#2;#30;}}", fingerprintOf(t, registry.Protobuf[shoppb.Order](f.Client),
		f.raw(sr.TypeProtobuf, shopProto(`message Order { string id = 1; uint32 total = 2; map<string, string> labels = 3; repeated bool flags = 6; Order part = 7; }`),
			firstMessage+idField+totalField+label("a", "b")+"\x30\x01\x3a\x02"+totalField+"\x40\x01")))
	assert.Equal(t, "json 5:Order{1:x[tn#15e-1;]2:id3:o-15:total#3e1;}",
		fingerprintOf(t, registry.JSON[Order](f.Client), f.raw(sr.TypeJSON, jsonOrderV1, `{"id": "o-1", "total": 30, "x": [true, null, 1.5]}`)))
}
