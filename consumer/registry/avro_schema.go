package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/avro"
	"github.com/twmb/avro/atype"
)

type avroSchema struct {
	codec *avro.Schema
	root  *avroType
}

// avroType is a node of a schema in which names have been replaced by what they name.
type avroType struct {
	kind string
	// name is a record's, an enum's or a fixed's full name.
	name    string
	aliases []string
	logical string
	// size is a fixed's, and scale a decimal's.
	size, scale int

	fields []avroField
	// items is the type of an array's items or a map's values.
	items    *avroType
	branches []*avroType

	// bindings says how a record fills each struct that it has met.
	bindings sync.Map // of reflect.Type to []binding
}

type avroField struct {
	name    string
	aliases []string
	typ     *avroType
	// canonicalDefault is nil if the field has no default.
	canonicalDefault []byte
}

func parseAvro(text *schemaText) (*avroSchema, error) {
	// Registries take names that the specification does not, such as a namespace with a hyphen.
	lax := avro.WithLaxNames(nil)
	var named avro.SchemaCache
	for _, imported := range text.imports {
		if _, err := named.Parse(withoutVoidDefaults(imported.text), lax); err != nil {
			return nil, fmt.Errorf("reference %q: %w", imported.Name, err)
		}
	}
	codec, err := named.Parse(withoutVoidDefaults(text.Schema.Schema), lax)
	if err != nil {
		return nil, err
	}
	linker := avroLinker{named: map[string]*avroType{}}
	root, err := linker.link(codec.Root(), "")
	if err != nil {
		return nil, err
	}
	for _, d := range linker.defaults {
		if err := d.field.setDefault(d.node, lax); err != nil {
			return nil, fmt.Errorf("the default of field %q: %w", d.field.name, err)
		}
	}
	return &avroSchema{codec, root}, nil
}

// withoutVoidDefaults drops "default": null from the fields that cannot be null. Registries
// take that common mistake and the library does not, and no record's bytes depend on it.
func withoutVoidDefaults(text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var tree any
	if decoder.Decode(&tree) != nil || !dropVoidDefaults(tree) {
		return text
	}
	mended, _ := json.Marshal(tree) // it was JSON a moment ago
	return string(mended)
}

func dropVoidDefaults(node any) (dropped bool) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropped = dropVoidDefaults(item) || dropped
		}
	case map[string]any:
		if value, has := node["default"]; has && value == nil && !isNullable(node["type"]) {
			delete(node, "default")
			dropped = true
		}
		dropped = dropVoidDefaults([]any{node["type"], node["fields"], node["items"], node["values"]}) || dropped
	}
	return dropped
}

func isNullable(typ any) bool {
	switch typ := typ.(type) {
	case []any:
		return slices.ContainsFunc(typ, isNullable)
	case map[string]any:
		return isNullable(typ["type"])
	}
	return typ == atype.Null
}

type avroLinker struct {
	named map[string]*avroType
	// defaults wait until all types are whole, with inner fields before outer ones.
	defaults []pendingDefault
}

type pendingDefault struct {
	field *avroField
	node  *avro.SchemaField
}

func (l *avroLinker) link(node *avro.SchemaNode, namespace string) (t *avroType, err error) {
	t = &avroType{kind: node.Type, size: node.Size, scale: node.Scale}
	if node.OkLogicalType() {
		t.logical = node.LogicalType
	}
	switch node.Type {
	case atype.Null, atype.Boolean, atype.Int, atype.Long, atype.Float, atype.Double, atype.String, atype.Bytes:
	case atype.Enum, atype.Fixed:
		l.define(t, node)
	case atype.Record, atype.Error:
		t.kind, t.fields = atype.Record, make([]avroField, len(node.Fields))
		l.define(t, node)
		namespace = strings.TrimSuffix(strings.TrimSuffix(t.name, shortName(t.name)), ".")
		for i := range node.Fields {
			field := &node.Fields[i]
			t.fields[i] = avroField{name: field.Name, aliases: field.Aliases}
			if t.fields[i].typ, err = l.link(&field.Type, namespace); err != nil {
				return nil, err
			}
			if field.HasDefault {
				l.defaults = append(l.defaults, pendingDefault{&t.fields[i], field})
			}
		}
	case atype.Array:
		t.items, err = l.link(node.Items, namespace)
	case atype.Map:
		t.items, err = l.link(node.Values, namespace)
	case atype.Union:
		t.branches = make([]*avroType, len(node.Branches))
		for i := 0; i < len(t.branches) && err == nil; i++ {
			t.branches[i], err = l.link(&node.Branches[i], namespace)
		}
	default:
		if t = cmp.Or(l.named[fullName(namespace, node.Type)], l.named[node.Type]); t == nil {
			err = fmt.Errorf("the type %q is used before it is defined", node.Type)
		}
	}
	return t, err
}

func (l *avroLinker) define(t *avroType, node *avro.SchemaNode) {
	t.name = fullName(node.Namespace, node.Name)
	for _, alias := range node.Aliases {
		t.aliases = append(t.aliases, fullName(node.Namespace, alias))
	}
	l.named[t.name] = t
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// setDefault passes the default through the codec, so that it is spelled exactly as a record's value would be.
func (f *avroField) setDefault(node *avro.SchemaField, options ...avro.SchemaOpt) error {
	if node.Default == nil {
		f.canonicalDefault = []byte(canonicalNull)
		return nil
	}
	holder := avro.SchemaNode{Type: atype.Record, Name: "oncepost.Default", Fields: []avro.SchemaField{*node}}
	codec, err := holder.Schema(options...)
	if err != nil {
		return err
	}
	encoded, err := codec.Encode(map[string]any{})
	if err != nil {
		return err
	}
	if err := checkAvroSize(f.typ, encoded); err != nil {
		return err
	}
	var decoded map[string]any
	if _, err := codec.Decode(encoded, &decoded, avro.TaggedUnions()); err != nil {
		return err
	}
	f.canonicalDefault = f.typ.appendCanonical(nil, decoded[f.name])
	return nil
}

func (t *avroType) String() string {
	if t.kind == atype.Record {
		return "record " + t.name
	}
	return cmp.Or(t.logical, t.kind)
}

// branch opens a union's value, which is nil or a map from the branch's name. Any other type is returned as it is.
func (t *avroType) branch(value any) (*avroType, any) {
	if t.kind != atype.Union {
		return t, value
	}
	tagged, _ := value.(map[string]any)
	for _, branch := range t.branches {
		if inner, is := tagged[cmp.Or(branch.name, branch.kind)]; is {
			return branch, inner
		}
	}
	if value != nil {
		panic("registry: the Avro library named a branch that the union lacks") // taking it for null would lose a value
	}
	return t, nil
}

// fieldNamed returns nil if the record has no field with that name or alias, however spelled.
func (t *avroType) fieldNamed(name string) (*avroField, error) {
	if field := t.fieldNamedExactly(name); field != nil {
		return field, nil
	}
	i, err := pick(name, len(t.fields), func(i int) string { return t.fields[i].name })
	if i < 0 && err == nil {
		i = slices.IndexFunc(t.fields, func(f avroField) bool {
			return slices.ContainsFunc(f.aliases, func(alias string) bool { return sameName(alias, name) })
		})
	}
	if i < 0 {
		return nil, err
	}
	return &t.fields[i], nil
}

func (t *avroType) fieldNamedExactly(name string) *avroField {
	i := slices.IndexFunc(t.fields, func(f avroField) bool { return f.name == name })
	if i < 0 {
		i = slices.IndexFunc(t.fields, func(f avroField) bool { return slices.Contains(f.aliases, name) })
	}
	if i < 0 {
		return nil
	}
	return &t.fields[i]
}
