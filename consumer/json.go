package consumer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/fingerprint"
)

var strictJSON = json.JoinOptions(jsonv1.DefaultOptionsV1(),
	jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false), jsonv1.ReportErrorsWithLegacySemantics(false))

var (
	errNull     = errors.New("the value is null or empty")
	errNoFields = errors.New("the object has none of the fields")
)

// JSON decodes a record's value as encoding/json would, but refuses what that
// would guess at: a null value, a name given twice, invalid UTF-8, and an object
// that has members and none of T's fields.
//
// It decodes the data of a structured CloudEvent, and the payload of Kafka
// Connect's {"schema", "payload"}. A T with a field for that data or payload
// gets the envelope itself, unless a header declares the event. To learn T's
// fields, JSON also calls its UnmarshalJSON, if it has one, on small test objects.
func JSON[T any](r *kgo.Record) (value T, err error) {
	data, err := declaredData(r)
	if err != nil {
		return value, err
	}
	fields, opened := typeFieldsOf[T](), structured(r)
	for e := range envelopes(r, data) {
		if fields.expectsEnvelope(e) {
			break
		}
		if data, err = e.content(); err != nil {
			return value, err
		}
		opened = true
	}
	if data = withoutBOM(data); isNull(data) {
		return value, errNull
	}
	err = json.Unmarshal(data, &value, strictJSON)
	if err != nil && opened && jsontext.Value(data).Kind() == '"' && !isMarkedV1(r) {
		data, value = objectIn(data), *new(T)
		err = json.Unmarshal(data, &value, strictJSON)
	}
	if err != nil || isMarkedV1(r) {
		return value, err
	}
	return value, fields.checkAnyRead(&value, data)
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")) }

func isNull(data []byte) bool {
	data = bytes.TrimSpace(data)
	return len(data) == 0 || string(data) == "null"
}

// undecodableError is a failure to find a field because the value cannot be read at all.
type undecodableError struct{ error }

func (u undecodableError) Unwrap() error { return u.error }

// jsonText returns the string, or the digits of the integer, at a path.
func jsonText(data []byte, path ...string) (string, error) {
	if data = withoutBOM(data); isNull(data) {
		return "", undecodableError{errNull}
	}
	for _, name := range path {
		member := member{name: name}
		if err := json.Unmarshal(data, &member); err != nil {
			return "", undecodableError{fmt.Errorf("looking for field %q: %w", name, err)}
		}
		if member.matches > 1 {
			return "", fmt.Errorf("field %q is given twice, in different cases", name)
		}
		if data = member.value; isNull(data) {
			return "", missingFieldError(name)
		}
	}
	if jsontext.Value(data).Kind() == '"' {
		text, err := jsontext.AppendUnquote(nil, data)
		return string(text), err
	}
	if jsontext.Value(data).Kind() != '0' || bytes.ContainsAny(data, ".eE") {
		return "", undecodableError{fmt.Errorf("field %q must be a string, or an integer written in digits", strings.Join(path, "."))}
	}
	return string(data), nil
}

// missingFieldError formats its text only when asked, since for an optional field it is made often and never shown.
type missingFieldError string

func (m missingFieldError) Error() string { return fmt.Sprintf("field %q %v", string(m), errMissing) }
func (m missingFieldError) Unwrap() error { return errMissing }

// member picks one member out of an object without decoding the others.
type member struct {
	name    string
	value   []byte
	exact   bool
	matches int
}

func (m *member) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if token, err := d.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '{' {
		return errors.New("it is not an object")
	}
	var name []byte
	for d.PeekKind() != '}' {
		quoted, err := d.ReadValue()
		if err != nil {
			return err
		}
		if name, err = jsontext.AppendUnquote(name[:0], quoted); err != nil {
			return err
		}
		value, err := d.ReadValue()
		switch {
		case err != nil:
			return err
		case string(name) == m.name:
			m.value, m.exact, m.matches = bytes.Clone(value), true, 1
		case !m.exact && strings.EqualFold(string(name), m.name):
			m.value, m.matches = bytes.Clone(value), m.matches+1
		}
	}
	_, err := d.ReadToken()
	return err
}

// contentOf is the default fingerprint.
func contentOf(r *kgo.Record) ([]byte, error) {
	data, err := declaredData(r)
	return keyAndData(r, data), err
}

// unwrappedContentOf is the default fingerprint of a record whose ID is inside an
// envelope. It leaves the envelopes out, since a repeat may come in different ones.
func unwrappedContentOf(r *kgo.Record) ([]byte, error) {
	data, err := declaredData(r)
	for e := range envelopes(r, data) {
		if e.hasContent() {
			data, err = e.content()
		}
	}
	return keyAndData(r, data), err
}

// These mark the parts of a default fingerprint, which is a stored format. Null and empty differ.
const isJSON, isBytes, isOffered, isNil = 'j', 'b', 'o', 'n'

func keyContent(r *kgo.Record) []byte {
	if r.Key == nil {
		return []byte{isNil}
	}
	return append(binary.BigEndian.AppendUint64([]byte{isBytes}, uint64(len(r.Key))), r.Key...)
}

// keyAndOffered is the default fingerprint if the decoder has said what the data means.
func keyAndOffered(r *kgo.Record, offered []byte) []byte {
	return append(append(keyContent(r), isOffered), offered...)
}

func keyAndData(r *kgo.Record, data []byte) []byte {
	content := keyContent(r)
	if data == nil {
		return append(content, isNil)
	}
	if meaning, err := fingerprint.JSON(data); err == nil {
		return append(append(content, isJSON), meaning...)
	}
	return append(append(content, isBytes), data...)
}
