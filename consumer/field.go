package consumer

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/identity"
)

// Field says where in a record to find its message ID, its tenant or its type.
type Field struct {
	find     func(*kgo.Record) (fieldValue, error)
	fallback string
}

// fieldValue is what a [Field] finds. Only a CloudEvent has a source.
type fieldValue struct {
	text, source string
	// inEnvelope says that it was found inside an envelope that no header declares.
	inEnvelope bool
}

var errMissing = identity.ErrMissing

// Header finds the value of a header, whatever the case of its name. A record
// in which that header has two different values has none.
func Header(name string) Field {
	return Field{find: func(r *kgo.Record) (fieldValue, error) {
		text, err := header(r, name)
		return fieldValue{text: text}, err
	}}
}

// JSONField finds a string, or an integer's digits, in the record's JSON.
// Several names lead into nested objects. A name in another case is taken when
// there is no exact match.
//
// It looks inside the envelopes that [JSON] reads. Unless a header declares the
// event, an envelope's own member of that name comes first.
func JSONField(path ...string) Field {
	return Field{find: func(r *kgo.Record) (fieldValue, error) {
		data, err := declaredData(r)
		if err != nil {
			return fieldValue{}, err
		}
		if len(path) > 0 && structured(r) {
			data = objectIn(data)
		}
		text, err := jsonText(data, path...)
		if !errors.Is(err, errMissing) {
			return fieldValue{text: text}, err
		}
		for e := range envelopes(r, data) {
			content, _ := e.content()
			if content = objectIn(withoutBOM(content)); jsontext.Value(content).Kind() != '{' {
				break
			}
			if text, err := jsonText(content, path...); !errors.Is(err, errMissing) {
				return fieldValue{text: text, inEnvelope: true}, err
			}
		}
		return fieldValue{}, err
	}}
}

// Key finds the record's key. As an identity it suits only topics whose every
// operation has a key of its own, not those keyed by account or order.
func Key() Field {
	return Field{find: func(r *kgo.Record) (fieldValue, error) {
		if r.Key == nil {
			return fieldValue{}, fmt.Errorf("the key %w", errMissing)
		}
		return fieldValue{text: string(r.Key)}, nil
	}}
}

// CloudEvents finds the ID of an event in binary or structured JSON mode. As
// the specification has it, equal IDs from different sources are different messages.
func CloudEvents() Field { return Field{find: cloudEventID} }

// Topic finds the record's topic, for a [Route] with a handler for each of the consumer's topics.
func Topic() Field {
	return Field{find: func(r *kgo.Record) (fieldValue, error) { return fieldValue{text: r.Topic}, nil }}
}

// CloudEventsType finds an event's type, for [Route], wherever [CloudEvents] finds its ID.
func CloudEventsType() Field { return Field{find: cloudEventType} }

// Offset takes a record's place in the log as its ID, for producers that give none, such as
// change capture. The place is the topic's ID, the partition, the offset and the leader
// epoch, so a record that gets an old offset after a topic is made again or cut back is new.
//
// It catches every redelivery and replay. It cannot catch a producer that sends one message
// twice, or a copy of the topic on another cluster: those have other places, and apply again.
func Offset() Field {
	return Field{find: func(r *kgo.Record) (fieldValue, error) {
		// This is a stored format. The topic's ID is spelled as Kafka's tools print it.
		topicID := topicIDIn(r.Context)
		return fieldValue{text: fmt.Sprintf("%s/%d@%d:%d:%s", r.Topic, r.Partition, r.Offset, r.LeaderEpoch, base64.RawURLEncoding.EncodeToString(topicID[:]))}, nil
	}}
}

// Func finds what find returns. It must give one answer for one record, always.
// An empty answer says that the record lacks the field, which [Field.Or] can
// fill. An error quarantines the record, unless it is [Transient].
// The record has a Context, as for a decoder.
func Func(find func(*kgo.Record) (string, error)) Field {
	return Field{find: func(r *kgo.Record) (fieldValue, error) {
		text, err := find(r)
		if err == nil && text == "" {
			err = errFuncFoundNothing
		}
		return fieldValue{text: text}, err
	}}
}

var errFuncFoundNothing = fmt.Errorf("the field that Func looks for %w", errMissing)

// Or gives the tenant, or the type, of a record in which the field is missing or null.
func (f Field) Or(fallback string) Field {
	f.fallback = fallback
	return f
}

func (f Field) in(r *kgo.Record) (fieldValue, error) {
	result, err := f.find(r)
	if f.fallback != "" && errors.Is(err, errMissing) {
		return fieldValue{text: f.fallback}, nil
	}
	return result, err
}

func header(r *kgo.Record, name string) (string, error) {
	var value []byte
	for _, h := range r.Headers {
		if h.Value == nil || !strings.EqualFold(h.Key, name) {
			continue
		}
		if value != nil && !bytes.Equal(value, h.Value) {
			return "", fmt.Errorf("header %q has two different values", name)
		}
		value = h.Value
	}
	if value == nil {
		return "", fmt.Errorf("header %q %w", name, errMissing)
	}
	return string(value), nil
}

// optionalHeader returns "" for a missing header. Unlike [header], it allocates no error, which matters for one that most records lack.
func optionalHeader(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if strings.EqualFold(h.Key, name) {
			return string(h.Value)
		}
	}
	return ""
}
