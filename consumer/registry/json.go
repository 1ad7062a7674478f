package registry

import (
	"cmp"
	jsonv1 "encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/fingerprint"
)

// JSON returns a decoder of values that have a JSON Schema. It validates each against
// its schema, and then decodes it as [consumer.JSON] does. If the schema has a title,
// that must be T's name, in any case and spacing, or else one of the names given.
//
// Formats are not checked, and nor are patterns that Go's regexp cannot compile.
// The schema's defaults are not filled in.
func JSON[T any](c *Client, names ...string) func(*kgo.Record) (T, error) {
	wanted := namesFor[T](names)
	return func(r *kgo.Record) (value T, err error) {
		d, err := readAs[*jsonDocument](c, r)
		if err != nil {
			return value, err
		}
		if d.title != "" {
			if err := wanted.check(d.title); err != nil {
				return value, err
			}
		}
		if value, err = consumer.JSON[T](&kgo.Record{Value: d.encoded}); err != nil {
			return *new(T), err
		}
		fingerprint.Offer(r.Context, r.Value, d.fingerprint())
		return value, nil
	}
}

type jsonDocument struct {
	schema  *jsonschema.Schema
	title   string
	encoded []byte
	value   any
}

func (*jsonDocument) format() string { return "JSON" }
func (d *jsonDocument) name() string { return d.title }

func (d *jsonDocument) field(path []string) (string, error) {
	value := d.value
	for _, name := range path {
		members, _ := value.(map[string]any)
		names := slices.Sorted(maps.Keys(members))
		i, err := pick(name, len(names), func(i int) string { return names[i] })
		if i < 0 {
			return "", err
		}
		value = members[names[i]]
	}
	switch value := value.(type) {
	case nil:
		return "", nil
	case string:
		return value, nil
	case jsonv1.Number:
		if !strings.ContainsAny(string(value), ".eE") {
			return string(value), nil
		}
	}
	return "", errNotAnID
}

// fingerprint is a stored format.
func (d *jsonDocument) fingerprint() []byte {
	return appendJSON(appendText([]byte("json "), shortName(d.title)), d.value, applying(d.schema))
}

// appendJSON spells a value, to which the schemas apply.
func appendJSON(out []byte, value any, schemas []*jsonschema.Schema) []byte {
	switch value := value.(type) {
	case bool:
		return appendBool(out, value)
	case string:
		return appendText(out, value)
	case jsonv1.Number:
		digits, _ := fingerprint.JSON([]byte(value)) // it fails only past limits that checkJSONSize has held
		return appendNumber(out, string(digits))
	case []any:
		var items []*jsonschema.Schema
		for _, s := range schemas {
			item, _ := s.Items.(*jsonschema.Schema)
			items = append(items, cmp.Or(s.Items2020, item))
		}
		out, items = append(out, '['), applying(items...)
		for _, item := range value {
			out = appendJSON(out, item, items)
		}
		return append(out, ']')
	case map[string]any:
		entries := make([][]byte, 0, len(value))
		for name, member := range value {
			var property []*jsonschema.Schema
			for _, s := range schemas {
				property = append(property, s.Properties[name])
			}
			property = applying(property...)
			key := appendText(nil, name)
			if entry := appendJSON(key, member, property); !isUnsetProperty(entry[len(key):], property) {
				entries = append(entries, entry)
			}
		}
		return appendEntries(out, entries)
	}
	return append(out, canonicalNull...)
}

// isUnsetProperty reports whether the value is what a producer that knew nothing of the
// property would leave. A member that no schema declares may be a map's entry, and always counts.
func isUnsetProperty(spelling []byte, schemas []*jsonschema.Schema) bool {
	if len(schemas) == 0 {
		return false
	}
	for _, s := range schemas {
		if s.Default != nil {
			return string(spelling) == string(appendJSON(nil, *s.Default, nil))
		}
	}
	// Where null is allowed it means "not set", and so 0 means something.
	if slices.ContainsFunc(schemas, allowsNull) {
		return string(spelling) == canonicalNull
	}
	return isZero(spelling)
}

func allowsNull(s *jsonschema.Schema) bool {
	return s.Types != nil && slices.Contains(s.Types.ToStrings(), "null")
}

// applying returns the schemas that are not nil, and those that they refer to or combine.
func applying(schemas ...*jsonschema.Schema) (all []*jsonschema.Schema) {
	for len(schemas) > 0 {
		s := schemas[0]
		if schemas = schemas[1:]; s != nil && !slices.Contains(all, s) {
			all = append(all, s)
			if s.Ref != nil || len(s.AllOf)+len(s.AnyOf)+len(s.OneOf) > 0 {
				schemas = slices.Concat(schemas, []*jsonschema.Schema{s.Ref}, s.AllOf, s.AnyOf, s.OneOf)
			}
		}
	}
	return all
}
