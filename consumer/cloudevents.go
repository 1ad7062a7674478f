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
// if that is a CloudEvent in structured JSON mode. Decoders start from it.
func Data(r *kgo.Record) ([]byte, error) {
	if !structured(r) {
		return r.Value, nil
	}
	var event struct {
		ContentType string         `json:"datacontenttype"`
		Data        jsontext.Value `json:"data"`
		Binary      []byte         `json:"data_base64"`
	}
	err := json.Unmarshal(withoutBOM(r.Value), &event)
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

func structured(r *kgo.Record) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(optionalHeader(r, "content-type"))), "application/cloudevents+json")
}

func cloudEventID(r *kgo.Record) (found, error) {
	attribute := func(name string) (string, error) { return header(r, "ce_"+name) }
	if structured(r) {
		attribute = func(name string) (string, error) { return jsonText(r.Value, name) }
	}
	id, err := attribute("id")
	if err != nil {
		return found{}, err
	}
	// Some producers leave the source out, which makes it no less a name for them.
	source, err := attribute("source")
	if errors.Is(err, errMissing) {
		err = nil
	}
	return found{text: id, source: source}, err
}
