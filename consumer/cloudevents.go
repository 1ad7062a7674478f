package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Data returns what a record carries: its value, or the data inside the value
// if that is a CloudEvent in structured JSON mode, whether or not a header says
// so. Decoders start from it.
func Data(r *kgo.Record) ([]byte, error) {
	if !structured(r) {
		// In binary mode the value is the data, even if that is another event.
		if e, is := openEnvelope(r, r.Value); is && e.isEvent && optionalHeader(r, "ce_id") == "" {
			return e.content()
		}
	}
	return declaredData(r)
}

// declaredData opens only an event that the content-type header declares.
func declaredData(r *kgo.Record) ([]byte, error) {
	if structured(r) {
		return eventData(r.Value)
	}
	return r.Value, nil
}

func eventData(value []byte) ([]byte, error) {
	var event struct {
		ContentType string         `json:"datacontenttype"`
		Data        jsontext.Value `json:"data"`
		Binary      []byte         `json:"data_base64"`
	}
	err := json.Unmarshal(withoutBOM(value), &event)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the structured CloudEvent is not valid: %w", err)
	case event.Data == nil:
		return event.Binary, nil
	case event.Data.Kind() == '"' && !strings.Contains(strings.ToLower(cmp.Or(event.ContentType, "json")), "json"):
		return jsontext.AppendUnquote(nil, event.Data)
	}
	return event.Data, nil
}

func structured(r *kgo.Record) bool { return isStructuredType(optionalHeader(r, "content-type")) }

// structuredInQuotes is for producers, such as Spring's, that write each header as JSON.
func structuredInQuotes(r *kgo.Record) bool {
	quoted := strings.TrimSpace(optionalHeader(r, "content-type"))
	if !strings.HasPrefix(quoted, `"`) {
		return false
	}
	contentType, err := jsontext.AppendUnquote(nil, quoted)
	return err == nil && isStructuredType(string(contentType))
}

func isStructuredType(contentType string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(contentType)), "application/cloudevents+json")
}

// isEventAttribute reports whether the CloudEvents specification defines the attribute.
func isEventAttribute(name string) bool {
	switch name {
	case "specversion", "id", "source", "type", "datacontenttype", "dataschema", "subject", "time":
		return true
	}
	return false
}

func cloudEventID(r *kgo.Record) (fieldValue, error) { return findInEvent(r, eventID) }

func cloudEventType(r *kgo.Record) (fieldValue, error) {
	return findInEvent(r, func(attribute eventAttributes) (fieldValue, error) {
		text, err := attribute("type")
		return fieldValue{text: text}, err
	})
}

// eventAttributes returns an attribute by its name.
type eventAttributes func(name string) (string, error)

// findInEvent tries each place where a record can have its attributes, until find has what it needs.
func findInEvent(r *kgo.Record, find func(eventAttributes) (fieldValue, error)) (fieldValue, error) {
	if structured(r) {
		return find(membersAsAttributes(r.Value))
	}
	result, err := find(func(name string) (string, error) { return header(r, "ce_"+name) })
	if !errors.Is(err, errMissing) {
		return result, err
	}
	for e := range envelopes(r, r.Value) {
		if e.isEvent {
			result, err = find(membersAsAttributes(e.value))
			result.inEnvelope = true
			return result, err
		}
	}
	// Some producers use a CloudEvents SDK's HTTP binding, whose headers have a hyphen.
	if optionalHeader(r, "ce-id") != "" || optionalHeader(r, "ce-type") != "" {
		return find(func(name string) (string, error) { return header(r, "ce-"+name) })
	}
	return result, err
}

func membersAsAttributes(value []byte) eventAttributes {
	return func(name string) (string, error) { return jsonText(value, name) }
}

func eventID(attribute eventAttributes) (fieldValue, error) {
	id, err := attribute("id")
	if err != nil {
		return fieldValue{}, err
	}
	// The specification requires a source, but some producers leave it out. The ID then stands alone.
	source, err := attribute("source")
	if errors.Is(err, errMissing) {
		err = nil
	}
	return fieldValue{text: id, source: source}, err
}
