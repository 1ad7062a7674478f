// Package fingerprint reduces a JSON text to what it means. Its output is a
// stored format: changing it turns the repeats of stored operations into conflicts.
package fingerprint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deeply arrays and objects may nest.
const MaxDepth = 64

const maxExponent = 1e18

var (
	errDepth     = fmt.Errorf("the JSON nests deeper than the limit of %d", MaxDepth)
	errExponent  = errors.New("a JSON number's exponent is over the limit of 18 digits")
	errNotObject = errors.New("the JSON must be an object, since its fields are chosen by name")
	errTrailing  = errors.New("more follows the JSON value")
	errEmpty     = errors.New("the JSON is empty")
)

// JSON returns bytes that are equal for two texts exactly when they mean the
// same: spacing, a byte order mark, the order of members, escapes and the
// spelling of numbers make no difference. Numbers are compared exactly.
//
// With fields, only those members of the top-level object count, and an absent
// one differs from null. The whole text must be valid either way: no duplicate
// name, no invalid UTF-8, and no nesting past [MaxDepth].
func JSON(value []byte, fields ...string) ([]byte, error) {
	out, _, err := canonical(value, false, fields)
	return out, err
}

// canonical matches names exactly, or with anyCase as [Decoded] describes. After
// an exact pass, caseMatters is false if anyCase is certain to give the same bytes.
func canonical(value []byte, anyCase bool, fields []string) (out []byte, caseMatters bool, err error) {
	value = bytes.TrimPrefix(value, []byte("\ufeff"))
	w := writers.Get().(*writer)
	defer w.release()
	w.input = *bytes.NewBuffer(value) // the decoder reads a bytes.Buffer in place
	w.decoder.Reset(&w.input)
	w.out = make([]byte, 0, len(value)+8)
	w.anyCase, w.caseMatters = anyCase, false

	if err := w.value(fields); err == io.EOF { //nolint:errorlint // the decoder returns it bare
		return nil, false, errEmpty
	} else if err != nil {
		return nil, false, err
	}
	if len(fields) > 0 && w.out[0] != '{' {
		return nil, false, errNotObject
	}
	if len(bytes.TrimLeft(value[w.decoder.InputOffset():], " \t\r\n")) > 0 {
		return nil, false, errTrailing
	}
	return w.out, w.caseMatters, nil
}

type writer struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
	out     []byte
	scratch []byte
	members []member // of every object that is open

	anyCase, caseMatters bool
}

// member locates `"name":value,` in the output.
type member struct{ start, colon, end int }

var writers = sync.Pool{New: func() any { return new(writer) }}

// release lets go of the caller's bytes, and of buffers that one large text grew.
func (w *writer) release() {
	if cap(w.out) > 64<<10 {
		return
	}
	w.input, w.out, w.members = bytes.Buffer{}, nil, w.members[:0]
	w.decoder.Reset(&w.input)
	writers.Put(w)
}

func (w *writer) value(fields []string) error {
	kind := w.decoder.PeekKind()
	if kind == '{' || kind == '[' {
		if w.decoder.StackDepth() >= MaxDepth {
			return errDepth
		}
		if _, err := w.decoder.ReadToken(); err != nil {
			return err
		}
		w.out = append(w.out, byte(kind))
		if kind == '{' {
			return w.object(fields)
		}
		return w.array()
	}
	raw, err := w.decoder.ReadValue()
	switch {
	case err != nil:
	case kind == '"':
		_, err = w.text(raw)
	case kind == '0':
		err = w.number(raw)
	default:
		w.out = append(w.out, raw...)
	}
	return err
}

func (w *writer) array() error {
	for w.decoder.PeekKind() != ']' {
		if err := w.value(nil); err != nil {
			return err
		}
		w.out = append(w.out, ',')
	}
	return w.end(']')
}

func (w *writer) object(fields []string) error {
	first, start := len(w.members), len(w.out)
	for w.decoder.PeekKind() != '}' {
		m := member{start: len(w.out)}
		raw, err := w.decoder.ReadValue()
		if err != nil {
			return err
		}
		name, err := w.text(raw)
		if err != nil {
			return err
		}
		counts := len(fields) == 0 || w.choose(fields, string(name), m.start)
		m.colon, w.out = len(w.out), append(w.out, ':')
		if err := w.value(nil); err != nil {
			return err
		}
		if !counts {
			w.out = w.out[:m.start]
			continue
		}
		w.out = append(w.out, ',')
		m.end = len(w.out)
		w.members = append(w.members, m)
	}
	w.sort(start, w.members[first:])
	w.members = w.members[:first]
	return w.end('}')
}

// choose says whether the member counts. Its name is in the output from start.
func (w *writer) choose(fields []string, name string, start int) bool {
	if slices.Contains(fields, name) {
		return true
	}
	if !Chooses(fields, name) {
		return false
	}
	if w.caseMatters = true; w.anyCase {
		w.out, _ = jsontext.AppendQuote(w.out[:start], fieldSpelling(fields, name)) // it matches valid UTF-8
	}
	return w.anyCase
}

// sort puts an object's members in name order, in the output. It copies each byte
// once for each object around it, which MaxDepth bounds.
func (w *writer) sort(start int, members []member) {
	byName := func(a, b member) int { return bytes.Compare(w.name(a), w.name(b)) }
	if slices.IsSortedFunc(members, byName) {
		return
	}
	if w.anyCase {
		w.sortKeepingCaseVariants(members)
	} else {
		// Of two names that differ only in case, one has a capital or is not ASCII.
		w.caseMatters = w.caseMatters || slices.ContainsFunc(members, func(m member) bool {
			return slices.ContainsFunc(w.name(m), func(b byte) bool { return 'A' <= b && b <= 'Z' || b >= utf8.RuneSelf })
		})
		slices.SortFunc(members, byName)
	}
	w.scratch = w.scratch[:0]
	for _, m := range members {
		w.scratch = append(w.scratch, w.out[m.start:m.end]...)
	}
	copy(w.out[start:], w.scratch)
}

// sortKeepingCaseVariants sorts by name, except that names which differ only in case
// stay in their original order, since a decoder keeps the last of them.
func (w *writer) sortKeepingCaseVariants(members []member) {
	arrived := make(map[string][]member, len(members))
	for _, m := range members {
		folded := fold(w.name(m))
		arrived[folded] = append(arrived[folded], m)
	}
	slices.SortFunc(members, func(a, b member) int { return bytes.Compare(w.name(a), w.name(b)) })
	for i, m := range members {
		folded := fold(w.name(m))
		members[i], arrived[folded] = arrived[folded][0], arrived[folded][1:]
	}
}

func (w *writer) name(m member) []byte { return w.out[m.start+1 : m.colon-1] }

func (w *writer) end(delimiter byte) error {
	if last := len(w.out) - 1; w.out[last] == ',' {
		w.out = w.out[:last]
	}
	w.out = append(w.out, delimiter)
	_, err := w.decoder.ReadToken()
	return err
}

// text writes a string with the fewest escapes. What it returns is the string's
// content, valid until the next read.
func (w *writer) text(raw []byte) (content []byte, err error) {
	if bytes.IndexByte(raw, '\\') < 0 {
		w.out = append(w.out, raw...)
		return raw[1 : len(raw)-1], nil
	}
	if w.scratch, err = jsontext.AppendUnquote(w.scratch[:0], raw); err == nil {
		w.out, err = jsontext.AppendQuote(w.out, w.scratch)
	}
	return w.scratch, err
}

// number writes the significant digits and a power of ten, so 30.0 becomes 3e1.
// The power is never multiplied out.
func (w *writer) number(raw []byte) error {
	mantissa, negative := bytes.CutPrefix(raw, []byte("-"))
	var power []byte
	if e := bytes.IndexAny(mantissa, "eE"); e >= 0 {
		mantissa, power = mantissa[:e], mantissa[e+1:]
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	w.scratch = append(append(w.scratch[:0], whole...), fraction...)
	padded := bytes.TrimLeft(w.scratch, "0")
	digits := bytes.TrimRight(padded, "0")
	if len(digits) == 0 {
		w.out = append(w.out, '0')
		return nil
	}
	exponent := int64(len(padded) - len(digits) - len(fraction))
	if power != nil {
		written, err := strconv.ParseInt(string(power), 10, 62)
		if exponent += written; err != nil || exponent >= maxExponent || exponent <= -maxExponent {
			return errExponent
		}
	}
	if negative {
		w.out = append(w.out, '-')
	}
	w.out = append(w.out, digits...)
	if exponent != 0 {
		w.out = strconv.AppendInt(append(w.out, 'e'), exponent, 10)
	}
	return nil
}
