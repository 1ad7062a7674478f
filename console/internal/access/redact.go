package access

import (
	"reflect"
	"slices"
	"time"

	"github.com/google/uuid"
)

// Hidden stands for a text that the viewer may not see.
const Hidden = "(hidden: needs the role payloads)"

// Redact returns the value as the viewer may see it, and leaves the original as it is. Without [Payloads], a
// field that can hold text or bytes is kept only if [rules] says so. So a field that is added later is hidden.
func Redact[T any](viewer Viewer, value T) T {
	if !viewer.Has(Payloads) {
		redact(reflect.ValueOf(&value).Elem())
	}
	return value
}

// redact changes a value of its own in place, and copies whatever that points to.
func redact(value reflect.Value) {
	if isPlain(value.Type()) || value.IsZero() {
		return
	}
	switch value.Kind() {
	case reflect.Struct:
		redactFields(value)
	case reflect.Pointer:
		copied := reflect.New(value.Type().Elem())
		copied.Elem().Set(value.Elem())
		redact(copied.Elem())
		value.Set(copied)
	case reflect.Slice:
		if isText(value.Type()) {
			value.SetZero()
			return
		}
		value.Set(reflect.AppendSlice(reflect.MakeSlice(value.Type(), 0, value.Len()), value))
		for i := range value.Len() {
			redact(value.Index(i))
		}
	case reflect.String:
		value.SetString(Hidden)
	default:
		value.SetZero()
	}
}

func redactFields(value reflect.Value) {
	rule := rules[value.Type()]
	for i := range value.NumField() {
		switch field := value.Type().Field(i); {
		case !field.IsExported() && field.Anonymous: // its fields would show, and reflection cannot set it
			value.SetZero()
			return
		case !field.IsExported(), slices.Contains(rule.shown, field.Name):
		case slices.Contains(rule.content, field.Name) && field.Type.Kind() == reflect.Slice:
			value.Field(i).SetZero()
		case rule.summarize[field.Name] != nil:
			value.Field(i).SetString(rule.summarize[field.Name](value))
		default:
			redact(value.Field(i))
		}
	}
}

// isPlain reports whether the type has no room for content: a number, a time, a UUID, a word from a fixed set, or a list of those.
func isPlain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Bool, reflect.Int, reflect.Int16, reflect.Int32, reflect.Int64, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Float64:
		return true
	case reflect.Pointer, reflect.Slice:
		return isPlain(t.Elem())
	case reflect.Map:
		return isPlain(t.Key()) && isPlain(t.Elem())
	}
	return t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[uuid.UUID]() || slices.Contains(enumerations, t)
}

// isText reports whether the type holds something other than structs.
func isText(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t.Kind() != reflect.Struct
}

// Unlisted names the fields within the type that [Redact] hides only because no rule mentions them.
func Unlisted(t reflect.Type) (fields []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || isPlain(t) {
		return nil
	}
	rule := rules[t]
	for field := range t.Fields() {
		switch {
		case !field.IsExported(), isPlain(field.Type), rule.summarize[field.Name] != nil,
			slices.Contains(rule.shown, field.Name), slices.Contains(rule.content, field.Name):
		case isText(field.Type):
			fields = append(fields, t.String()+"."+field.Name)
		default:
			fields = append(fields, Unlisted(field.Type)...)
		}
	}
	return fields
}
