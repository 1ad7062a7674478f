package registry

import (
	"bytes"
	"math"
	"slices"
	"strconv"
)

// The functions here spell a value for its fingerprint. Their output is a stored
// format: changing it turns the repeats of stored messages into conflicts.
//
// Types that a schema may turn into one another are spelled alike: all numbers,
// and strings, bytes and symbols. No value's spelling is the start of another's.

const (
	canonicalNull  = "n"
	canonicalTrue  = "t"
	canonicalFalse = "f"
)

// isZero reports whether the spelling is that of null, false, 0, or an empty text, list or map.
func isZero(spelling []byte) bool {
	switch string(spelling) {
	case canonicalNull, canonicalFalse, "#0;", "0:", "[]", "{}":
		return true
	}
	return false
}

func appendBool(out []byte, b bool) []byte {
	if b {
		return append(out, canonicalTrue...)
	}
	return append(out, canonicalFalse...)
}

func appendText[T string | []byte](out []byte, text T) []byte {
	return append(append(strconv.AppendInt(out, int64(len(text)), 10), ':'), text...)
}

func appendNumber(out []byte, digits string) []byte {
	return append(append(append(out, '#'), digits...), ';')
}

func appendInt(out []byte, n int64) []byte {
	return append(strconv.AppendInt(append(out, '#'), n, 10), ';')
}

func appendFloat(out []byte, f float64) []byte {
	if f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return appendInt(out, int64(f))
	}
	return append(strconv.AppendFloat(append(out, '#'), f, 'g', -1, 64), ';')
}

// appendEntries writes a record's fields or a map's entries in an order of their own. Each is a key and then its value.
func appendEntries(out []byte, entries [][]byte) []byte {
	slices.SortFunc(entries, bytes.Compare)
	out = append(out, '{')
	for _, entry := range entries {
		out = append(out, entry...)
	}
	return append(out, '}')
}
