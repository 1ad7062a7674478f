package registry

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/twmb/avro/atype"
)

// structField is a Go field with its avro tag, which has the syntax of github.com/twmb/avro.
type structField struct {
	index   []int
	typ     reflect.Type
	name    string
	tagged  bool
	aliases []string

	hasDefault  bool
	defaultText string
}

// structFields lists the fields of t, and of the structs that are embedded or inline in it.
func structFields(t reflect.Type) (fields []structField, err error) {
	for goField := range t.Fields() {
		tag := goField.Tag.Get("avro")
		if tag == "-" || !goField.IsExported() && (!goField.Anonymous || goField.Type.Kind() != reflect.Struct) {
			continue
		}
		f := structField{index: goField.Index, typ: goField.Type}
		tag, f.defaultText, f.hasDefault = strings.Cut(tag, ",default=")
		name, options, _ := strings.Cut(tag, ",")
		if options == "inline" || goField.Anonymous && name == "" && pointedAt(f.typ).Kind() == reflect.Struct {
			if f.typ.Kind() != reflect.Struct {
				return nil, fmt.Errorf("%s is embedded or inline, so it must be a struct, and not a pointer", goField.Name)
			}
			inner, err := structFields(f.typ)
			if err != nil {
				return nil, err
			}
			for _, promoted := range inner {
				promoted.index = slices.Concat(goField.Index, promoted.index)
				fields = append(fields, promoted)
			}
			continue
		}
		if f.name, f.tagged = name, name != ""; !f.tagged {
			f.name = goField.Name
		}
		f.aliases = aliasesIn(options)
		fields = append(fields, f)
	}
	return fields, nil
}

// aliasesIn reads both alias=a,alias=b and alias=[a,b].
func aliasesIn(options string) (aliases []string) {
	for _, rest := range strings.Split(","+options, ",alias=")[1:] {
		end := ","
		if strings.HasPrefix(rest, "[") {
			rest, end = rest[1:], "]"
		}
		list, _, _ := strings.Cut(rest, end)
		aliases = append(aliases, strings.Split(list, ",")...)
	}
	return aliases
}

func pointedAt(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// binding says which of a record's fields fills a struct's. It is nil if the record lacks one.
type binding struct {
	structField
	from *avroField
}

func (t *avroType) bind(target reflect.Type) ([]binding, error) {
	if known, is := t.bindings.Load(target); is {
		return known.([]binding), nil
	}
	fields, err := structFields(target)
	if err != nil {
		return nil, err
	}
	bindings := make([]binding, len(fields))
	for i, f := range fields {
		from, err := t.fieldFor(f)
		if err != nil {
			return nil, fmt.Errorf("field %q %w; name one in a tag", f.name, err)
		}
		if from == nil && !f.hasDefault && f.typ.Kind() != reflect.Pointer {
			return nil, fmt.Errorf(`it has no field %q; if that is optional, use a pointer or a tag like avro:"name,default=0"`, f.name)
		}
		bindings[i] = binding{f, from}
	}
	if target.NumField() > 0 && !slices.ContainsFunc(bindings, func(b binding) bool { return b.from != nil }) {
		return nil, fmt.Errorf("it has none of the fields of %s", target)
	}
	t.bindings.Store(target, bindings)
	return bindings, nil
}

func (t *avroType) fieldFor(f structField) (*avroField, error) {
	for _, name := range append([]string{f.name}, f.aliases...) {
		if found := t.fieldNamedExactly(name); found != nil {
			return found, nil
		}
	}
	if f.tagged {
		return nil, nil
	}
	return t.fieldNamed(f.name)
}

func (t *avroType) assignStruct(values map[string]any, to reflect.Value) error {
	bindings, err := t.bind(to.Type())
	if err != nil {
		return err
	}
	for _, b := range bindings {
		field := to.FieldByIndex(b.index)
		switch {
		case b.hasDefault && (b.from == nil || values[b.from.name] == nil && field.Kind() != reflect.Pointer):
			err = assignDefault(b.defaultText, field)
		case b.from != nil:
			err = b.from.typ.assign(values[b.from.name], field)
		}
		if err != nil {
			return fmt.Errorf("field %q: %w", b.name, err)
		}
	}
	return nil
}

// assignDefault takes text as it is, and anything else as JSON.
func assignDefault(text string, to reflect.Value) (err error) {
	if text == "null" && to.Kind() != reflect.String {
		return nil
	}
	to = allocated(to)
	if unmarshaler, is := to.Addr().Interface().(encoding.TextUnmarshaler); is {
		err = unmarshaler.UnmarshalText([]byte(text))
	} else if to.Kind() == reflect.String {
		to.SetString(text)
	} else {
		err = json.Unmarshal([]byte(text), to.Addr().Interface())
	}
	if err != nil {
		return fmt.Errorf("the default in its tag is not valid: %w", err)
	}
	return nil
}

// branchTarget finds the place in a struct for one of a union's several records: the
// field that is named after the record, or else the struct itself, if that is.
func (t *avroType) branchTarget(to reflect.Value) (reflect.Value, error) {
	fields, err := structFields(to.Type())
	if err != nil {
		return to, err
	}
	for _, f := range fields {
		if f.typ.Kind() == reflect.Pointer && typeNames(append(f.aliases, f.name)).check(t.name, t.aliases...) == nil {
			return to.FieldByIndex(f.index), nil
		}
	}
	if (typeNames{to.Type().Name()}).check(t.name, t.aliases...) != nil {
		return to, fmt.Errorf("it is %s, for which %s has no pointer of that name", t, to.Type())
	}
	return to, nil
}

func (t *avroType) hasSeveralRecords() bool {
	isRecord := func(branch *avroType) bool { return branch.kind == atype.Record }
	first := slices.IndexFunc(t.branches, isRecord)
	return first >= 0 && slices.ContainsFunc(t.branches[first+1:], isRecord)
}

// checkEncodable fails if encoding a source would drop a field, or lack one. The library
// does the first in silence, and finds the second only inside a transaction.
func (t *avroType) checkEncodable(source reflect.Type, seen map[encodedAs]bool) error {
	source = pointedAt(source)
	if seen[encodedAs{source, t}] {
		return nil
	}
	seen[encodedAs{source, t}] = true
	switch kind := source.Kind(); {
	case t.kind == atype.Union && !t.hasSeveralRecords():
		var err error
		for _, branch := range t.branches {
			err = errors.Join(err, branch.checkEncodable(source, seen))
		}
		return err
	case t.kind == atype.Array && (kind == reflect.Slice || kind == reflect.Array), t.kind == atype.Map && kind == reflect.Map:
		return t.items.checkEncodable(source.Elem(), seen)
	case t.kind != atype.Record || kind != reflect.Struct:
		return nil
	}
	fields, err := structFields(source)
	if err != nil {
		return err
	}
	for _, f := range fields {
		if !slices.ContainsFunc(t.fields, func(field avroField) bool { return field.name == f.name }) {
			return fmt.Errorf(`%s has no field %q, which %s has; give it an avro tag with the exact name, or "-"`, t, f.name, source)
		}
	}
	for _, field := range t.fields {
		i := slices.IndexFunc(fields, func(f structField) bool { return f.name == field.name })
		if i < 0 {
			return fmt.Errorf("%s has no field %q, which %s has", source, field.name, t)
		}
		if err := field.typ.checkEncodable(fields[i].typ, seen); err != nil {
			return err
		}
	}
	return nil
}

type encodedAs struct {
	source reflect.Type
	typ    *avroType
}
