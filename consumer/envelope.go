package consumer

import (
	"bytes"
	"iter"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"
)

// maxEnvelopes bounds how many are opened, one inside another. Debezium's CloudEvents have two.
const maxEnvelopes = 3

// envelope is a JSON object that is known by its members to wrap a message: a
// structured CloudEvent, or Kafka Connect's schema and payload.
type envelope struct {
	value   []byte
	members members
	isEvent bool
}

type members map[string]jsontext.Value

// membersOf returns nil for anything but a valid object.
func membersOf(data []byte) (m members) {
	if json.Unmarshal(withoutBOM(data), &m) != nil {
		return nil
	}
	return m
}

// openEnvelope reports whether data, which is the record's value or a part of it, is an envelope.
func openEnvelope(r *kgo.Record, data []byte) (e envelope, is bool) {
	labelled := len(data) == len(r.Value) && structuredInQuotes(r)
	// Most values are not envelopes, and a search for these names avoids parsing
	// them. The search for \u00 catches such a name written with escapes.
	if !labelled && !mentions(data, "specversion") && !mentions(data, "payload") && !mentions(data, `\u00`) || isMarkedV1(r) {
		return e, false
	}
	m := membersOf(data)
	e = envelope{value: data, members: m}
	e.isEvent = labelled && m != nil || m["specversion"] != nil && m["id"] != nil && (m["type"] != nil || m["source"] != nil)
	schema := m["schema"].Kind()
	return e, e.isEvent || len(m) == 2 && m["payload"] != nil && (schema == '{' || schema == 'n')
}

func mentions(data []byte, text string) bool { return bytes.Contains(data, []byte(text)) }

// envelopes yields the envelopes nested in data, from the outermost.
func envelopes(r *kgo.Record, data []byte) iter.Seq[envelope] {
	return func(yield func(envelope) bool) {
		for range maxEnvelopes {
			e, is := openEnvelope(r, data)
			if !is || !yield(e) {
				return
			}
			data, _ = e.content() // a caller that needs the content asks for it, and gets the error then
		}
	}
}

// contentNames are the members that can have the message in them.
func (e envelope) contentNames() []string {
	if e.isEvent {
		return []string{"data", "data_base64"}
	}
	return []string{"payload"}
}

func (e envelope) hasContent() bool {
	return slices.ContainsFunc(e.contentNames(), func(name string) bool { return e.members[name] != nil })
}

func (e envelope) content() ([]byte, error) {
	if e.isEvent {
		return eventData(e.value)
	}
	return e.members["payload"], nil
}

// objectIn returns the object that a JSON string has in it, and anything else
// as it is. Producers often fill an envelope with JSON that is already text.
func objectIn(content []byte) []byte {
	if jsontext.Value(content).Kind() != '"' {
		return content
	}
	text, err := jsontext.AppendUnquote(nil, bytes.TrimSpace(content))
	if err != nil || jsontext.Value(text).Kind() != '{' {
		return content
	}
	return text
}
