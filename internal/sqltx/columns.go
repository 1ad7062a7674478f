package sqltx

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// columns describes a result as pgx's own driver for database/sql does. ORMs choose what to scan into by it.
type columns struct {
	fields []pgconn.FieldDescription
	types  *pgtype.Map
}

const (
	// unmodified is the modifier of a type that was declared with no length or precision.
	unmodified = -1
	// The modifiers of varchar, char and numeric are stored with this added.
	modifierOffset = 4
	// A time has this many digits after the point, unless it was declared with fewer.
	microsecondDigits = 6
)

func (c columns) Columns() []string {
	names := make([]string, len(c.fields))
	for i, field := range c.fields {
		names[i] = field.Name
	}
	return names
}

func (c columns) ColumnTypeDatabaseTypeName(i int) string {
	if known, is := c.types.TypeForOID(c.fields[i].DataTypeOID); is {
		return strings.ToUpper(known.Name)
	}
	return strconv.FormatUint(uint64(c.fields[i].DataTypeOID), 10)
}

var scanTypes = map[uint32]reflect.Type{
	pgtype.BoolOID:        reflect.TypeFor[bool](),
	pgtype.ByteaOID:       reflect.TypeFor[[]byte](),
	pgtype.Int2OID:        reflect.TypeFor[int16](),
	pgtype.Int4OID:        reflect.TypeFor[int32](),
	pgtype.Int8OID:        reflect.TypeFor[int64](),
	pgtype.Float4OID:      reflect.TypeFor[float32](),
	pgtype.Float8OID:      reflect.TypeFor[float64](),
	pgtype.NumericOID:     reflect.TypeFor[float64](),
	pgtype.DateOID:        reflect.TypeFor[time.Time](),
	pgtype.TimestampOID:   reflect.TypeFor[time.Time](),
	pgtype.TimestamptzOID: reflect.TypeFor[time.Time](),
}

func (c columns) ColumnTypeScanType(i int) reflect.Type {
	if scanType, is := scanTypes[c.fields[i].DataTypeOID]; is {
		return scanType
	}
	return reflect.TypeFor[string]()
}

func (c columns) ColumnTypeLength(i int) (length int64, ok bool) {
	modifier := int64(c.fields[i].TypeModifier)
	switch c.fields[i].DataTypeOID {
	case pgtype.VarcharOID, pgtype.BPCharOID:
		length = modifier - modifierOffset
	case pgtype.VarbitOID, pgtype.TextOID, pgtype.ByteaOID:
		length = modifier
	default:
		return 0, false
	}
	if modifier == unmodified {
		length = math.MaxInt64
	}
	return length, true
}

func (c columns) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	const low = 0xffff
	modifier := int64(c.fields[i].TypeModifier)
	switch c.fields[i].DataTypeOID {
	case pgtype.NumericOID:
		if modifier != unmodified {
			return (modifier - modifierOffset) >> 16, (modifier - modifierOffset) & low, true
		}
	case pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.IntervalOID:
		// The low bits are all set if no precision was declared. An interval has its fields in the high ones.
		return 0, min(modifier&low, microsecondDigits), true
	}
	return 0, 0, false
}
