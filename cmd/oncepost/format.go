package main

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/oncepost/oncepost/internal/cli"
)

// suggest writes a command that a person can paste.
func suggest(app *cli.App, format string, args ...any) string {
	return app.Schema.Command(fmt.Sprintf(format, args...))
}

// plural gives "1 record" or "3 records".
func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// nullBytes is base64 in JSON, and keeps null apart from empty as Kafka does.
type nullBytes []byte

func (b nullBytes) MarshalJSON() ([]byte, error) {
	return json.Marshal([]byte(b), json.FormatNilSliceAsNull(true))
}
