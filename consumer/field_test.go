package consumer

import (
	"encoding/hex"
	stdjson "encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func with(value string, headers ...string) *kgo.Record {
	r := &kgo.Record{Key: []byte("key"), Value: []byte(value)}
	for i := 0; i < len(headers); i += 2 {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: headers[i], Value: []byte(headers[i+1])})
	}
	return r
}

func structuredEvent(members string) *kgo.Record {
	return with(`{"specversion": "1.0", "id": "e-1", "source": "/a", `+members+`}`, "Content-Type", "application/cloudevents+json; charset=UTF-8")
}

func TestFieldsAreFoundHoweverTheyAreSpelled(t *testing.T) {
	for name, c := range map[string]struct {
		field  Field
		record *kgo.Record
		want   fieldValue
	}{
		"key":                       {Key(), with(""), fieldValue{text: "key"}},
		"header's case":             {Header("id"), with("", "ID", "a"), fieldValue{text: "a"}},
		"header repeated":           {Header("id"), with("", "id", "a", "id", "a"), fieldValue{text: "a"}},
		"escapes and spacing":       {JSONField("id"), with("\xef\xbb\xbf {\r\n\"\\u0069d\" :\t\"\\u0061\"}\r\n"), fieldValue{text: "a"}},
		"a large integer":           {JSONField("id"), with(`{"id": 123456789012345678901234567890}`), fieldValue{text: "123456789012345678901234567890"}},
		"nested":                    {JSONField("meta", "id"), with(`{"id": "no", "meta": {"id": "a"}}`), fieldValue{text: "a"}},
		"field's case":              {JSONField("id"), with(`{"Id": "a"}`), fieldValue{text: "a"}},
		"the exact name wins":       {JSONField("id"), with(`{"ID": "no", "Id": "no", "id": "a", "iD": "no"}`), fieldValue{text: "a"}},
		"fallback":                  {JSONField("tenant").Or("default"), with(`{"tenant": null}`), fieldValue{text: "default"}},
		"binary CloudEvent":         {CloudEvents(), with("", "ce_id", "e-1", "ce_source", "/a"), fieldValue{text: "e-1", source: "/a"}},
		"structured":                {CloudEvents(), structuredEvent(`"data": {"id": "no"}`), fieldValue{text: "e-1", source: "/a"}},
		"inside structured":         {JSONField("id"), structuredEvent(`"data": {"id": "a"}`), fieldValue{text: "a"}},
		"inside a string":           {JSONField("id"), structuredEvent(`"data": "{\"id\": \"a\"}"`), fieldValue{text: "a"}},
		"inside Connect's":          {JSONField("id"), with(`{"schema": null, "payload": {"id": "a"}}`), fieldValue{text: "a", inEnvelope: true}},
		"through Connect's":         {JSONField("payload", "id"), with(`{"schema": null, "payload": {"id": "a"}}`), fieldValue{text: "a"}},
		"an undeclared event's own": {JSONField("id"), with(`{"specversion": "1.0", "id": "e-1", "type": "T", "data": {"id": "no"}}`), fieldValue{text: "e-1"}},
		"inside base64":             {JSONField("id"), structuredEvent(`"data_base64": "eyJpZCI6ImEifQ=="`), fieldValue{text: "a"}},
	} {
		got, err := c.field.in(c.record)
		require.NoError(t, err, name)
		require.Equal(t, c.want, got, name)
	}
}

func TestAFieldInDoubtIsNeverGuessed(t *testing.T) {
	for value, want := range map[string]string{
		`{"id": "a", "id": "b"}`:           "duplicate",
		`{"ID": "a", "Id": "b"}`:           "given twice",
		`{"id": 1.0}`:                      "integer written in digits",
		`{"id": true}`:                     "must be a string",
		`{"id": "\ud800"}`:                 "surrogate",
		`{"id": "a"} {"id": "b"}`:          "after top-level value",
		`["id", "a"]`:                      "not an object",
		``:                                 "null or empty",
		`{"a":` + strings.Repeat("[", 1e6): "depth",
	} {
		_, err := JSONField("id").Or("fallback").in(with(value))
		require.ErrorContains(t, err, want)
	}
}

// Receipts store the hash of these bytes.
func TestTheDefaultFingerprintNeverChanges(t *testing.T) {
	content := func(r *kgo.Record) string {
		content, err := contentOf(r)
		require.NoError(t, err)
		return hex.EncodeToString(content)
	}
	require.Equal(t, "6e6e", content(&kgo.Record{}))
	require.Equal(t, "62000000000000000062", content(&kgo.Record{Key: []byte{}, Value: []byte{}}))
	require.Equal(t, "6200000000000000036b657962ff", content(with("\xff")))
	require.Equal(t, "6200000000000000036b65796a7b226e223a3365317d", content(with(`{"n": 30}`)))
	require.Equal(t, content(with(`{"n": 30}`)), content(structuredEvent(`"time": "2026-01-01T00:00:00Z", "data": {"n": 3e1}`)))
}

func FuzzJSONFieldAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"id":"a"}`, `{"x":{"id":1},"id":-12}`, `{"ID":"\n"}`, `{"id":`, `null`, `{"id":"a","ID":"b"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := jsonText(data, "id")
		if err != nil {
			return
		}
		var members map[string]stdjson.RawMessage
		require.NoError(t, stdjson.Unmarshal(withoutBOM(data), &members))
		raw := members["id"]
		for name, value := range members {
			if raw == nil && strings.EqualFold(name, "id") {
				raw = value
			}
		}
		want := string(raw)
		if raw[0] == '"' {
			require.NoError(t, stdjson.Unmarshal(raw, &want))
		}
		require.Equal(t, want, got)
	})
}
