package sqltx

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

type rows struct {
	columns
	call   *call
	source pgx.Rows
	// readAhead says that source is on a row that database/sql has not asked for yet.
	readAhead bool
	// failure is the query's error. end is what Next returns once source is closed.
	failure, end error
}

// openRows reads the first row, since the columns and most errors are known only then. The call is locked.
func openRows(c *call, source pgx.Rows) (driver.Rows, error) {
	r := &rows{call: c, source: source, readAhead: source.Next()}
	// pgx uses the same memory for the next query's fields.
	r.columns = columns{slices.Clone(source.FieldDescriptions()), source.TypeMap()}
	if c.open = r; !r.readAhead {
		r.finish(io.EOF)
	}
	if r.failure != nil {
		return nil, r.failure
	}
	return r, nil
}

// finish frees the connection. The call is locked.
func (r *rows) finish(end error) {
	r.source.Close()
	r.failure = r.source.Err()
	r.end, r.call.open = cmp.Or(r.failure, end), nil
}

// advance moves to the next row. The call is locked.
func (r *rows) advance() error {
	if r.end == nil && !r.readAhead && !r.source.Next() {
		r.finish(io.EOF)
	}
	r.readAhead = false
	return r.end
}

func (r *rows) Next(values []driver.Value) error {
	r.call.mu.Lock()
	defer r.call.mu.Unlock()
	err := r.advance()
	if err != nil {
		return err
	}
	for i, raw := range r.source.RawValues() {
		if values[i], err = r.decode(i, raw); err != nil {
			return fmt.Errorf("column %q: %w", r.fields[i].Name, err)
		}
	}
	return nil
}

func (r *rows) Close() error {
	r.call.mu.Lock()
	defer r.call.mu.Unlock()
	if r.end == nil {
		r.finish(io.EOF)
	}
	return r.failure
}

// resultFormats asks for the types that database/sql has a Go type for in binary, and for the rest as text.
var resultFormats = pgx.QueryResultFormatsByOID{
	pgtype.BoolOID: pgx.BinaryFormatCode, pgtype.ByteaOID: pgx.BinaryFormatCode,
	pgtype.Int2OID: pgx.BinaryFormatCode, pgtype.Int4OID: pgx.BinaryFormatCode, pgtype.Int8OID: pgx.BinaryFormatCode,
	pgtype.OIDOID: pgx.BinaryFormatCode, pgtype.CIDOID: pgx.BinaryFormatCode, pgtype.XIDOID: pgx.BinaryFormatCode,
	pgtype.Float4OID: pgx.BinaryFormatCode, pgtype.Float8OID: pgx.BinaryFormatCode,
	pgtype.DateOID: pgx.BinaryFormatCode, pgtype.TimestampOID: pgx.BinaryFormatCode, pgtype.TimestamptzOID: pgx.BinaryFormatCode,
}

// decode gives the value that pgx's own driver for database/sql does.
func (r *rows) decode(column int, raw []byte) (driver.Value, error) {
	if raw == nil {
		return nil, nil
	}
	oid, format := r.fields[column].DataTypeOID, r.fields[column].Format
	switch oid {
	case pgtype.BoolOID:
		return scan[bool](r.types, oid, format, raw)
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return scan[int64](r.types, oid, format, raw)
	case pgtype.Float4OID:
		value, err := scan[float32](r.types, oid, format, raw)
		return float64(value), err
	case pgtype.Float8OID:
		return scan[float64](r.types, oid, format, raw)
	case pgtype.ByteaOID, pgtype.JSONOID, pgtype.JSONBOID, pgtype.XMLOID:
		return scan[[]byte](r.types, oid, format, raw)
	case pgtype.OIDOID, pgtype.CIDOID, pgtype.XIDOID:
		return valueOf(scan[pgtype.Uint32](r.types, oid, format, raw))
	case pgtype.DateOID:
		return valueOf(scan[pgtype.Date](r.types, oid, format, raw))
	case pgtype.TimestampOID:
		return valueOf(scan[pgtype.Timestamp](r.types, oid, format, raw))
	case pgtype.TimestamptzOID:
		return valueOf(scan[pgtype.Timestamptz](r.types, oid, format, raw))
	}
	return scan[string](r.types, oid, format, raw)
}

func scan[T any](types *pgtype.Map, oid uint32, format int16, raw []byte) (value T, err error) {
	err = types.Scan(oid, format, raw, &value)
	return value, err
}

func valueOf(valuer driver.Valuer, err error) (driver.Value, error) {
	if err != nil {
		return nil, err
	}
	return valuer.Value()
}
