package fingerprint

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
)

// Decoded is [JSON] for a text that will be read by a decoder such as Go's, which
// matches names in any case and keeps the last member that matches. It also
// returns the result of [JSON], which is the same for an ordinary text.
//
// Members whose names differ only in case keep their order, at every level. A
// field chooses each member for which [Chooses] holds, and a name that differs
// from it only in case is written as the field. If no member is chosen, all count.
func Decoded(value []byte, fields ...string) (decoded, exact []byte, err error) {
	exact, caseMatters, err := canonical(value, false, fields)
	if err != nil || !caseMatters && (len(fields) == 0 || string(exact) != "{}") {
		return exact, exact, err
	}
	decoded, _, err = canonical(value, true, fields)
	if len(fields) > 0 && string(decoded) == "{}" {
		decoded, _, err = canonical(value, true, nil)
	}
	return decoded, exact, err
}

// Chooses reports whether a decoder could fill one of the fields from a member
// or form field of this name. Decoders variously ignore case, dashes and
// underscores, and read "a.b" or "a[b]" as a part of a, so only the letters of
// the outermost name are compared. Choosing too much can only cause a conflict.
func Chooses(fields []string, name string) bool {
	name = outermost(name)
	for _, field := range fields {
		if strings.EqualFold(outermost(field), name) {
			return true
		}
	}
	return false
}

func outermost(path string) string {
	path = strings.TrimLeft(path, "$./")
	if end := strings.IndexAny(path, "./["); end > 0 {
		path = path[:end]
	}
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r
	}, path)
}

// fieldSpelling returns the one field that Go's decoder would fill from name, or else name.
func fieldSpelling(fields []string, name string) string {
	spelled := name
	for _, field := range fields {
		if !strings.EqualFold(field, name) {
			continue
		}
		if field == name || spelled != name {
			return name
		}
		spelled = field
	}
	return spelled
}

// fold gives one string for all names that [strings.EqualFold] takes to be equal.
func fold(name []byte) string {
	return strings.Map(func(r rune) rune {
		for next := unicode.SimpleFold(r); next > r; next = unicode.SimpleFold(r) {
			r = next
		}
		return unicode.SimpleFold(r) // it wraps around to the lowest
	}, string(name))
}

// Canonical JSON has no line break, so the mark is never a part of it.
const decodedMark = "\n#decoded "

var decodedPart = regexp.MustCompile(decodedMark + "[^\n]*\n")

// Join makes one fingerprint of the results of [Decoded], from which [V1] can
// recover what schema version 1 stored, even after the user has added to it.
func Join(decoded, exact []byte) []byte {
	if bytes.Equal(decoded, exact) {
		return exact
	}
	return bytes.Join([][]byte{exact, []byte(decodedMark), decoded, []byte("\n")}, nil)
}

// V1 removes what [Join] added.
func V1(fingerprint []byte) []byte {
	if !bytes.Contains(fingerprint, []byte(decodedMark)) { // the usual case, which needs no copy
		return fingerprint
	}
	return decodedPart.ReplaceAll(fingerprint, nil)
}
