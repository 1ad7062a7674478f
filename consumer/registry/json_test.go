package registry_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer/registry"
)

const (
	jsonOrderProperties = `"id": {"type": "string"}, "total": {"type": "integer", "minimum": 0}`
	jsonOrderV1         = `{"title": "Order", "type": "object", "required": ["id", "total"], "properties": {` + jsonOrderProperties + `}}`
)

func TestJSONIsValidatedThroughReferencesAndAUnionOfTypes(t *testing.T) {
	f := newFixture(t)
	id := f.reference("id.json", sr.TypeJSON, `{"type": "string", "format": "uuid", "pattern": "^(?!x)", "maxLength": 3}`)
	order := f.reference("orders/order.json", sr.TypeJSON, `{"title": "Order", "required": ["total"], "properties": {"id": {"$ref": "id.json"}}}`, id)
	refund := f.reference("https://example.com/refund", sr.TypeJSON, `{"title": "Refund", "required": ["reason"]}`)
	read := func(value string) (Order, error) {
		return registry.JSON[Order](f.Client)(f.raw(sr.TypeJSON, `{"oneOf": [{"$ref": "https://example.com/refund"}, {"$ref": "orders/order.json"}]}`, value, order, refund))
	}
	got, err := read(`{"id": "o-1", "total": 30}`)
	require.NoError(t, err)
	assert.Equal(t, Order{"o-1", 30}, got)
	require.ErrorContains(t, failure(read(`{"id": "o-1", "reason": "late"}`)), `type is "Refund"`)
	require.ErrorContains(t, failure(read(`{"id": "o-1000", "total": 30}`)), `breaks the rule "oneOf"`)
}

func TestJSONThatBreaksItsSchemaIsRefusedWithoutBeingQuoted(t *testing.T) {
	f := newFixture(t)
	file, err := filepath.Abs("testdata/confluent.json")
	require.NoError(t, err)
	for cause, c := range map[string]struct{ schema, value string }{
		`"/" lacks the required ["total"]`:   {jsonOrderV1, `{"id": "secret"}`},
		`"/id" breaks the rule "pattern"`:    {`{"properties": {"id": {"pattern": "^o-"}}}`, `{"id": "secret"}`},
		"duplicate":                          {jsonOrderV1, `{"id": "o-1", "total": 1, "total": 2}`},
		"not one JSON value":                 {jsonOrderV1, `{"id": "o-1", "total": 1} {}`},
		"has none of the fields":             {`{}`, `{"reason": "secret"}`},
		"not one of the schema's references": {`{"$ref": "file://` + file + `"}`, `{"id": "o-1"}`},
	} {
		_, err := registry.JSON[Order](f.Client)(f.raw(sr.TypeJSON, c.schema, c.value))
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "secret")
	}
}
