package registry

import (
	"encoding"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/avro/atype"
)

// assign puts a decoded value into a Go variable, or says why it does not fit.
//
// The library can decode into a struct, but it turns null into zero and leaves
// a missing field zero. Resolving against a reader's schema is no safer: it reads
// a writer's timestamp-micros as the reader's timestamp-millis.
func (t *avroType) assign(value any, to reflect.Value) (err error) {
	declared := t
	if t, value = t.branch(value); value == nil {
		switch to.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
			return nil
		}
		return fmt.Errorf("it is null, which %s cannot hold; use a pointer, or a default in the tag", to.Type())
	}
	to = allocated(to)
	if t.kind == atype.Record && to.Kind() == reflect.Struct && declared.hasSeveralRecords() {
		if to, err = t.branchTarget(to); err != nil {
			return err
		}
		to = allocated(to)
	}
	if to.Kind() == reflect.Interface && to.NumMethod() == 0 {
		natural := reflect.New(reflect.TypeOf(value)).Elem()
		err = t.assign(value, natural)
		to.Set(natural)
		return err
	}
	switch value := value.(type) {
	case map[string]any:
		if t.kind == atype.Record && to.Kind() == reflect.Struct {
			return t.assignStruct(value, to)
		}
		if to.Kind() == reflect.Map && to.Type().Key().Kind() == reflect.String {
			return t.assignMap(value, to)
		}
	case []any:
		if to.Kind() == reflect.Slice {
			return t.assignSlice(value, to)
		}
	default:
		if fits, err := t.assignScalar(value, to); fits || err != nil {
			return err
		}
	}
	return fmt.Errorf("its %s does not fit %s%s", t, to.Type(), adviceFor(value))
}

// allocated follows pointers, making what they point at.
func allocated(to reflect.Value) reflect.Value {
	for to.Kind() == reflect.Pointer {
		to.Set(reflect.New(to.Type().Elem()))
		to = to.Elem()
	}
	return to
}

func (t *avroType) assignSlice(items []any, to reflect.Value) error {
	to.Set(reflect.MakeSlice(to.Type(), len(items), len(items)))
	for i, item := range items {
		if err := t.items.assign(item, to.Index(i)); err != nil {
			return fmt.Errorf("item %d: %w", i, err)
		}
	}
	return nil
}

// assignMap takes a map or a record.
func (t *avroType) assignMap(values map[string]any, to reflect.Value) error {
	to.Set(reflect.MakeMapWithSize(to.Type(), len(values)))
	put := func(key string, typ *avroType) error {
		item := reflect.New(to.Type().Elem()).Elem()
		err := typ.assign(values[key], item)
		to.SetMapIndex(reflect.ValueOf(key).Convert(to.Type().Key()), item)
		return err
	}
	if t.kind == atype.Map {
		for key := range values {
			if err := put(key, t.items); err != nil {
				return fmt.Errorf("an entry: %w", err)
			}
		}
	}
	for _, f := range t.fields {
		if err := put(f.name, f.typ); err != nil {
			return fmt.Errorf("field %q: %w", f.name, err)
		}
	}
	return nil
}

func (t *avroType) assignScalar(value any, to reflect.Value) (fits bool, err error) {
	from := reflect.ValueOf(value)
	if from.Type() == to.Type() {
		to.Set(from)
		return true, nil
	}
	switch value := value.(type) {
	case int32, int64:
		return assignInt(from.Int(), to), nil
	case float32, float64:
		return assignFloat(from.Float(), to), nil
	case string:
		return assignText(value, to)
	case *big.Rat:
		digits, _ := value.FloatPrec()
		// A []byte would be taken for the decimal's own bytes.
		if to.Kind() != reflect.Slice {
			return assignText(value.FloatString(max(digits, t.scale)), to)
		}
	case []byte:
		if to.Kind() == reflect.Array && to.Type().Elem() == from.Type().Elem() && to.Len() == len(value) {
			reflect.Copy(to, from)
			return true, nil
		}
		return assignText(string(value), to)
	case [16]byte:
		if to.Kind() == reflect.String {
			return assignText(uuid.UUID(value).String(), to)
		}
	}
	// A type of the user's own, such as "type Paid bool". An integer is not one for a Duration, whose unit it would hide.
	if from.Kind() == to.Kind() && from.Kind() != reflect.Int64 && from.CanConvert(to.Type()) {
		to.Set(from.Convert(to.Type()))
		return true, nil
	}
	return false, nil
}

func assignInt(n int64, to reflect.Value) (fits bool) {
	switch {
	case to.Type() == reflect.TypeFor[time.Duration](): // a plain number has no unit
		return false
	case to.CanInt() && !to.OverflowInt(n):
		to.SetInt(n)
	case to.CanUint() && n >= 0 && !to.OverflowUint(uint64(n)):
		to.SetUint(uint64(n))
	case to.CanFloat() && float64(n) < 1<<63 && int64(float64(n)) == n:
		return assignFloat(float64(n), to)
	default:
		return false
	}
	return true
}

func assignFloat(f float64, to reflect.Value) (fits bool) {
	if !to.CanFloat() {
		return false
	}
	to.SetFloat(f)
	return to.Float() == f || math.IsNaN(f)
}

func assignText(text string, to reflect.Value) (fits bool, err error) {
	if unmarshaler, is := to.Addr().Interface().(encoding.TextUnmarshaler); is {
		return true, unmarshaler.UnmarshalText([]byte(text))
	}
	switch {
	case to.Kind() == reflect.String:
		to.SetString(text)
	case to.Kind() == reflect.Slice && to.Type().Elem().Kind() == reflect.Uint8:
		to.SetBytes([]byte(text))
	default:
		return false, nil
	}
	return true, nil
}

func adviceFor(value any) string {
	switch value.(type) {
	case time.Time, time.Duration:
		return fmt.Sprintf("; use a %T", value)
	case *big.Rat:
		return "; use a big.Rat, a string or a decimal type"
	}
	return ""
}
