package consumer

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncepost/oncepost/internal/txn"
)

// typeFields knows which members of a JSON object the type T reads. It finds out by
// decoding small objects, so tags, embedding, case and a type's own
// UnmarshalJSON count exactly as they do for a record.
type typeFields[T any] struct {
	// blank is what an empty object decodes to.
	blank probeResult[T]
	// open is set for a type, such as a map, that has no fixed fields.
	open bool

	// names caches the answers of reads.
	names  sync.Map // of string to bool
	cached atomic.Int64
}

// The names come from records, so only so many answers are kept.
const maxCachedNames, maxCachedNameBytes = 1024, 256

type probeResult[T any] struct {
	value   T
	failure string
}

var typeFieldsCache sync.Map // of reflect.Type to *typeFields

func typeFieldsOf[T any]() *typeFields[T] {
	key := reflect.TypeFor[T]()
	known, _ := typeFieldsCache.Load(key)
	if s, is := known.(*typeFields[T]); is {
		return s
	}
	s := &typeFields[T]{blank: probe[T](`{}`)}
	s.open = key == reflect.TypeFor[struct{}]() || s.reads("no type has this field") || probe[T](`[[true]]`).failure == ""
	typeFieldsCache.Store(key, s)
	return s
}

// probe decodes a small test value into a T.
func probe[T any](text string) (d probeResult[T]) {
	if err := txn.Protect(func() error { return json.Unmarshal([]byte(text), &d.value, strictJSON) }); err != nil {
		return probeResult[T]{failure: err.Error()}
	}
	return d
}

// reads reports whether a member of that name can make any difference to T.
func (s *typeFields[T]) reads(name string) bool {
	if answer, known := s.names.Load(name); known {
		return answer == true
	}
	quoted, _ := jsontext.AppendQuote(nil, name) // the name came from valid JSON
	reads := slices.ContainsFunc([]string{`1`, `"1"`, `true`, `{"a":1}`, `[1]`}, func(value string) bool {
		return !reflect.DeepEqual(probe[T](`{`+string(quoted)+`:`+value+`}`), s.blank)
	})
	if len(name) <= maxCachedNameBytes && s.cached.Add(1) <= maxCachedNames {
		s.names.Store(name, reads)
	}
	return reads
}

// fieldsIn returns the names of the members that T reads.
func (s *typeFields[T]) fieldsIn(m members) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(m)), func(name string) bool { return !s.reads(name) })
}

// expectsEnvelope reports whether T is written for the envelope, and not for the message in it.
func (s *typeFields[T]) expectsEnvelope(e envelope) bool {
	switch {
	case s.open:
		return false
	case e.isEvent && s.reads("specversion"):
		return true
	case !slices.ContainsFunc(e.contentNames(), s.reads):
		// An event with no data may say all it has to say in extension attributes.
		return !e.hasContent() && slices.ContainsFunc(s.fieldsIn(e.members), func(name string) bool { return !isEventAttribute(name) })
	}
	// T has a field called data or payload, but so may the message. T is taken to be
	// for the message if that has a field of T which the envelope lacks, and also has
	// either its own data or payload, or at least as many of T's fields as the envelope.
	content, _ := e.content()
	message := membersOf(objectIn(content))
	inner := s.fieldsIn(message)
	ofEnvelope := func(name string) bool { return e.members[name] != nil || e.isEvent && isEventAttribute(name) }
	if !slices.ContainsFunc(inner, func(name string) bool { return !ofEnvelope(name) }) {
		return true
	}
	return len(inner) < len(s.fieldsIn(e.members)) && !slices.ContainsFunc(e.contentNames(), func(name string) bool { return message[name] != nil })
}

// checkAnyRead fails if data is an object that has members, and value took none of them.
func (s *typeFields[T]) checkAnyRead(value *T, data []byte) error {
	if s.open || s.blank.failure != "" || !reflect.DeepEqual(value, &s.blank.value) {
		return nil
	}
	names := slices.Sorted(maps.Keys(membersOf(data)))
	if len(names) == 0 || slices.ContainsFunc(names, s.reads) {
		return nil
	}
	const shown = 10
	return fmt.Errorf("%w of %s; its members are %.64q", errNoFields, reflect.TypeFor[T](), names[:min(len(names), shown)])
}
