package registry_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/examples/protobuf/shoppb"
)

func shopProto(body string) string { return `syntax = "proto3"; package shop; ` + body }

var protoOrderV1 = shopProto(`message Order { string id = 1; int32 total = 2; }`)

const (
	firstMessage = "\x00"
	idField      = "\x0a\x03o-1"
	totalField   = "\x10\x1e"
)

func label(key, value string) string { return "\x1a\x06\x0a\x01" + key + "\x12\x01" + value }

func TestProtobufIsReadThroughImportsAndBothWaysOfWritingAMap(t *testing.T) {
	f := newFixture(t)
	cents := f.reference("money/cents.proto", sr.TypeProtobuf, `syntax = "proto3"; package money; message Cents { int64 n = 1; }`)
	money := f.reference("money/sum.proto", sr.TypeProtobuf, `syntax = "proto3"; package money; import "money/cents.proto"; message Sum { Cents cents = 1; }`, cents)
	const imports, line = `import "money/sum.proto"; import "google/protobuf/timestamp.proto"; `, `message Line { string item = 1; int32 count = 2; }`
	const common = `string id = 1; int32 total = 2; google.protobuf.Timestamp placed_at = 4; money.Sum fee = 9; `
	for schema, linesIndexes := range map[string]string{
		`message Order { ` + common + `map<string, string> labels = 3; ` + line + `}`: "\x04\x00\x00",
		`message Order { ` + common + `repeated .shop.Order.LabelsEntry labels = 3;
			message LabelsEntry { option map_entry = true; string key = 1; string value = 2; } ` + line + `}`: "\x04\x00\x02",
	} {
		schema = shopProto(imports + schema)
		order, err := registry.Protobuf[shoppb.Order](f.Client)(f.raw(sr.TypeProtobuf, schema, firstMessage+idField+totalField+label("a", "b")+"\x4a\x04\x0a\x02\x08\x05", money))
		require.NoError(t, err)
		assert.Equal(t, []any{"o-1", int64(30), map[string]string{"a": "b"}}, []any{order.GetId(), order.GetTotal(), order.GetLabels()})
		line, err := registry.Protobuf[shoppb.Order_Line](f.Client)(f.raw(sr.TypeProtobuf, schema, linesIndexes+"\x10\x02", money))
		require.NoError(t, err)
		assert.EqualValues(t, 2, line.GetCount())
	}
}

func TestProtobufThatWouldBeMisreadIsRefused(t *testing.T) {
	f := newFixture(t)
	for cause, c := range map[string]struct{ schema, payload string }{
		`type is "shop.Invoice"`:            {`message Order {} message Invoice { string order_id = 1; }`, "\x02\x02" + idField},
		"its string does not fit the int64": {`message Order { string total = 2; }`, firstMessage + "\x12\x0230"},
		"its sint64 does not fit the int64": {`message Order { sint64 total = 2; }`, firstMessage + totalField},
		"its uint64 does not fit the int64": {`message Order { uint64 total = 2; }`, firstMessage + "\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"},
		`"lines": field "count": its int64`: {`message Order { repeated Order lines = 5; int64 count = 2; }`, firstMessage + "\x2a\x06\x10\x80\x80\x80\x80\x10"},
		"differ in being repeated":          {`message Order { repeated string id = 1; }`, firstMessage + idField + idField},
		"no message at the indexes [3]":     {`message Order {}`, "\x02\x06"},
		"no message at the indexes [-1]":    {`message Order {}`, "\x02\x01"},
		"message indexes follow":            {`message Order {}`, ""},
		"wire-format":                       {`message Order { string id = 1; }`, firstMessage + idField[:3]},
		"import the Go package":             {`import "go.mod"; message Order {}`, firstMessage},
		"cannot be used":                    {`message Order {`, firstMessage},
	} {
		assert.ErrorContains(t, failure(registry.Protobuf[shoppb.Order](f.Client)(f.raw(sr.TypeProtobuf, shopProto(c.schema), c.payload))), cause)
	}
}
