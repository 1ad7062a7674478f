package api

import (
	"cmp"
	"encoding"
	"go/token"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/params"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/moment"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// schemaNames are for the types whose own names say too little outside their packages.
var schemaNames = map[reflect.Type]string{
	reflect.TypeFor[admin.Record](): "Record", reflect.TypeFor[admin.Event](): "Event", reflect.TypeFor[admin.AuditEntry](): "AuditEntry",
	reflect.TypeFor[admin.Effect](): "Effect", reflect.TypeFor[admin.EffectDetail](): "EffectDetail", reflect.TypeFor[admin.EffectCount](): "EffectCount",
	reflect.TypeFor[admin.Timer](): "Timer", reflect.TypeFor[admin.TimerDetail](): "TimerDetail", reflect.TypeFor[admin.TimerStatus](): "TimerStatus",
	reflect.TypeFor[admin.OutboxStatus](): "OutboxStatus", reflect.TypeFor[admin.Location](): "Installation", reflect.TypeFor[admin.EffectsPause](): "EffectsPause",
	reflect.TypeFor[positionstore.ShownHeader](): "Header", reflect.TypeFor[repair.Run](): "Repair",
}

// schemas describes types as reportjson writes them.
type schemas struct {
	named openapi3.Schemas
	types map[string]reflect.Type
}

func enum[Word ~string](words []Word) *openapi3.Schema {
	schema := openapi3.NewStringSchema()
	for _, word := range words {
		schema.Enum = append(schema.Enum, string(word))
	}
	return schema
}

func special(t reflect.Type) *openapi3.Schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return openapi3.NewDateTimeSchema()
	case reflect.TypeFor[time.Duration]():
		return openapi3.NewFloat64Schema()
	case reflect.TypeFor[uuid.UUID]():
		return openapi3.NewUUIDSchema()
	case reflect.TypeFor[[]byte]():
		return openapi3.NewBytesSchema()
	case reflect.TypeFor[positionstore.NullBytes]():
		return openapi3.NewBytesSchema().WithNullable()
	case reflect.TypeFor[jsontext.Value]():
		return openapi3.NewObjectSchema().WithAnyAdditionalProperties()
	case reflect.TypeFor[moment.Moment]():
		return &openapi3.Schema{Type: &openapi3.Types{"string"}, Description: "An RFC 3339 time, or a time ago such as 2h."}
	case reflect.TypeFor[admin.Reason]():
		return enum(admin.Reasons)
	case reflect.TypeFor[admin.EffectState]():
		return enum(admin.EffectStates)
	case reflect.TypeFor[access.Role]():
		return enum(access.Roles)
	case reflect.TypeFor[repair.State]():
		return enum([]repair.State{repair.Running, repair.Succeeded, repair.Failed, repair.Interrupted})
	}
	if t.Kind() == reflect.String || t.Kind() != reflect.Pointer && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return openapi3.NewStringSchema()
	}
	return nil
}

func (s schemas) of(t reflect.Type) *openapi3.SchemaRef {
	if schema := special(t); schema != nil {
		return schema.NewRef()
	}
	switch t.Kind() {
	case reflect.Bool:
		return openapi3.NewBoolSchema().NewRef()
	case reflect.Int32:
		return openapi3.NewInt32Schema().NewRef()
	case reflect.Int, reflect.Int64:
		return openapi3.NewInt64Schema().NewRef()
	case reflect.Float64:
		return openapi3.NewFloat64Schema().NewRef()
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.Slice:
		return (&openapi3.Schema{Type: &openapi3.Types{"array"}, Items: s.of(t.Elem())}).NewRef()
	case reflect.Struct:
		return s.ofStruct(t)
	}
	panic("no schema for " + t.String())
}

func (s schemas) ofStruct(t reflect.Type) *openapi3.SchemaRef {
	name := cmp.Or(schemaNames[t], t.Name())
	if !token.IsExported(name) || strings.Contains(name, "[") {
		return s.object(t).NewRef()
	}
	if other := s.types[name]; other == nil {
		s.types[name] = t
		s.named[name] = s.object(t).NewRef()
	} else if other != t {
		panic("give one of " + t.String() + " and " + other.String() + " a name in schemaNames")
	}
	return &openapi3.SchemaRef{Ref: "#/components/schemas/" + name}
}

func (s schemas) object(t reflect.Type) *openapi3.Schema {
	object := openapi3.NewObjectSchema()
	fields := params.Fields(t)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field := fields[name]
		property := s.of(field.Type)
		if !strings.Contains(field.Tag.Get("json"), ",omit") {
			object.Required = append(object.Required, name)
			if field.Type.Kind() == reflect.Pointer {
				if property.Ref != "" {
					property = (&openapi3.Schema{Type: &openapi3.Types{"object"}, AllOf: openapi3.SchemaRefs{property}}).NewRef()
				}
				property.Value.Nullable = true
			}
		}
		object.Properties[name] = property
	}
	return object
}
