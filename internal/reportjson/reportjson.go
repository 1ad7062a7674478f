// Package reportjson writes the JSON of the commands' --json and of the console's API, so that the two agree.
package reportjson

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var options = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.Deterministic(true),
	json.WithMarshalers(json.MarshalToFunc(func(out *jsontext.Encoder, d time.Duration) error {
		return out.WriteToken(jsontext.Float(d.Seconds()))
	})))

// Marshal replaces invalid UTF-8 in a string, so give exact bytes as []byte. Durations are written as seconds.
func Marshal(value any, more ...json.Options) ([]byte, error) {
	return json.Marshal(value, options, json.JoinOptions(more...))
}
