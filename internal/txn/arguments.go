package txn

import (
	"database/sql/driver"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
)

// maxCopyDepth stops a value that refers to itself.
const maxCopyDepth = 8

// copyArguments returns a statement's arguments as they are now, so that the caller may change them
// before it is sent, and about how many bytes they hold. It reports false if one cannot be copied.
func copyArguments(arguments []any) (copies []any, size int, ok bool) {
	copies = make([]any, len(arguments))
	for i, argument := range arguments {
		// A Valuer is the user's code, which must run now, within its call.
		if valuer, is := argument.(driver.Valuer); is && !isNilPointer(argument) {
			var err error
			if argument, err = valuer.Value(); err != nil {
				return nil, 0, false
			}
		}
		switch argument := argument.(type) {
		case nil, bool, int, int32, int64, float64, time.Time:
			copies[i] = argument
		case string:
			copies[i], size = argument, size+len(argument)
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID: // a batch takes no options
			return nil, 0, false
		default:
			copied := reflect.New(reflect.TypeOf(argument)).Elem()
			if copied.Set(reflect.ValueOf(argument)); !unshare(copied, &size, 0) {
				return nil, 0, false
			}
			copies[i] = copied.Interface()
		}
	}
	return copies, size, true
}

func isNilPointer(argument any) bool {
	v := reflect.ValueOf(argument)
	return v.Kind() == reflect.Pointer && v.IsNil()
}

// unshare replaces all that v refers to by copies.
func unshare(v reflect.Value, size *int, depth int) bool {
	if v.Kind() == reflect.String {
		*size += v.Len()
	}
	if isFlat(v.Type()) || v.IsZero() {
		return true
	}
	if !v.CanSet() || depth > maxCopyDepth {
		return false
	}
	switch v.Kind() {
	case reflect.Pointer:
		copied := reflect.New(v.Type().Elem())
		copied.Elem().Set(v.Elem())
		v.Set(copied)
		return unshare(copied.Elem(), size, depth+1)
	case reflect.Interface:
		copied := reflect.New(v.Elem().Type()).Elem()
		copied.Set(v.Elem())
		ok := unshare(copied, size, depth+1)
		v.Set(copied)
		return ok
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		*size += v.Len() * int(v.Type().Elem().Size())
		fallthrough
	case reflect.Array:
		element := v.Type().Elem()
		for i := 0; i < v.Len() && (element.Kind() == reflect.String || !isFlat(element)); i++ {
			if !unshare(v.Index(i), size, depth+1) {
				return false
			}
		}
		return true
	case reflect.Struct:
		for _, field := range v.Fields() {
			if !unshare(field, size, depth+1) {
				return false
			}
		}
		return true
	case reflect.Map:
		copied := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			element := reflect.New(value.Type()).Elem()
			if element.Set(value); !unshare(element, size, depth+1) {
				return false
			}
			copied.SetMapIndex(key, element)
		}
		v.Set(copied)
		return true
	}
	return false
}

// isFlat reports whether assigning a value of the type leaves nothing shared that can change.
func isFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isFlat(t.Elem())
	case reflect.Struct:
		return t == reflect.TypeFor[time.Time]()
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return false
	}
	return true
}
