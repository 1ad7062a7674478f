//go:build go1.27

package sqltx

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// From Go 1.27 a driver may scan by itself, and pgx's uses that to fill slices, maps and its own types.
var _ driver.RowsColumnScanner = (*rows)(nil)

func (r *rows) NextRow() error {
	r.call.mu.Lock()
	defer r.call.mu.Unlock()
	return r.advance()
}

func (r *rows) ScanColumn(scan driver.ScanContext, column int, target any) error {
	pointer := reflect.ValueOf(target)
	if target == nil || pointer.Kind() == reflect.Pointer && pointer.IsNil() {
		return errors.New("the destination is nil")
	}
	r.call.mu.Lock()
	defer r.call.mu.Unlock()
	if r.end != nil {
		return r.end
	}
	raw := r.source.RawValues()[column]
	if needsPgx(pointer.Type()) {
		return r.types.Scan(r.fields[column].DataTypeOID, r.fields[column].Format, raw, target)
	}
	value, err := r.decode(column, raw)
	if err != nil {
		return err
	}
	return sql.ConvertAssign(scan, target, value)
}

// maxPointers stops at a pointer type that points to itself.
const maxPointers = 8

// needsPgx reports whether database/sql has no way to fill a target of this type.
func needsPgx(target reflect.Type) bool {
	for range maxPointers {
		switch {
		case target.Implements(reflect.TypeFor[sql.Scanner]()):
			return false
		case target.Implements(reflect.TypeFor[pgtype.ArraySetter]()), target.Implements(reflect.TypeFor[pgtype.BytesScanner]()):
			return true
		}
		switch target.Kind() {
		case reflect.Pointer:
			target = target.Elem()
		case reflect.Slice:
			return target.Elem().Kind() != reflect.Uint8
		case reflect.Struct:
			return !target.ConvertibleTo(reflect.TypeFor[time.Time]())
		default:
			return target.Kind() == reflect.Map || target.Kind() == reflect.Array
		}
	}
	return true
}
