package registry

import (
	"bytes"
	"fmt"
	"math/big"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/avro"
	"github.com/twmb/avro/atype"
)

// appendCanonical spells a value for its fingerprint, which is a stored format.
func (t *avroType) appendCanonical(out []byte, value any) []byte {
	t, value = t.branch(value)
	switch value := value.(type) {
	case nil:
		return append(out, canonicalNull...)
	case bool:
		return appendBool(out, value)
	case int32:
		return appendInt(out, int64(value))
	case int64:
		return appendInt(out, value)
	case float32:
		return appendFloat(out, float64(value))
	case float64:
		return appendFloat(out, value)
	case *big.Rat:
		return appendNumber(out, value.RatString())
	case string:
		return appendText(out, value)
	case []byte:
		return appendText(out, value)
	case [16]byte:
		return appendText(out, uuid.UUID(value).String())
	case time.Time:
		return fmt.Appendf(out, "@%d.%09d;", value.Unix(), value.Nanosecond())
	case time.Duration:
		return fmt.Appendf(out, "+%d;", value.Nanoseconds())
	case avro.Duration:
		return fmt.Appendf(out, "+%d,%d,%d;", value.Months, value.Days, value.Milliseconds)
	case []any:
		out = append(out, '[')
		for _, item := range value {
			out = t.items.appendCanonical(out, item)
		}
		return append(out, ']')
	case map[string]any:
		if t.kind == atype.Record {
			return t.appendRecord(out, value)
		}
		entries := make([][]byte, 0, len(value))
		for key, item := range value {
			entries = append(entries, t.items.appendCanonical(appendText(nil, key), item))
		}
		return appendEntries(out, entries)
	}
	panic(fmt.Sprintf("registry: the Avro library decoded a %T", value))
}

func (t *avroType) appendRecord(out []byte, values map[string]any) []byte {
	entries := make([][]byte, 0, len(t.fields))
	for i := range t.fields {
		f := &t.fields[i]
		key := appendText(make([]byte, 0, 64), firstName(f.name, f.aliases))
		if entry := f.typ.appendCanonical(key, values[f.name]); !f.isUnset(entry[len(key):]) {
			entries = append(entries, entry)
		}
	}
	return appendEntries(appendText(append(out, 'r'), shortName(firstName(t.name, t.aliases))), entries)
}

// firstName is the name from before any renaming, so that a rename changes no fingerprint.
func firstName(name string, aliases []string) string {
	if len(aliases) > 0 {
		return aliases[0]
	}
	return name
}

// isUnset reports whether the value is what a producer that knew nothing of the field would leave.
// Each field has only one such value, or two different messages would have one fingerprint.
func (f *avroField) isUnset(spelling []byte) bool {
	switch {
	case f.canonicalDefault != nil:
		return bytes.Equal(spelling, f.canonicalDefault)
	case f.typ.kind == atype.Union:
		return string(spelling) == canonicalNull
	}
	return isZero(spelling)
}
