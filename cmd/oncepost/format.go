package main

import (
	"fmt"

	"github.com/oncepost/oncepost/internal/cli"
)

// suggest writes a command that a person can paste.
func suggest(app *cli.App, format string, args ...any) string {
	return app.Schema.Command(fmt.Sprintf(format, args...))
}

// noteEscaped is [cli.App.Notef] for a line that has text from messages or names in it.
func noteEscaped(app *cli.App, format string, args ...any) {
	app.Notef("%s", cli.Text(fmt.Sprintf(format, args...)))
}

// printList prints each item as a line of JSON, or else as the rows that addRows gives the table.
func printList[Item any](app *cli.App, format cli.Report, table *cli.Table, items []Item, addRows func(Item)) error {
	for _, item := range items {
		if !format.JSON {
			addRows(item)
		} else if err := app.PrintJSON(item); err != nil {
			return err
		}
	}
	return table.Flush()
}

func describeBytes(b []byte) string {
	const shown = 4096
	switch {
	case b == nil:
		return "(null)"
	case len(b) == 0:
		return "(empty)"
	case len(b) > shown:
		return fmt.Sprintf("%s (%d bytes; --json gives all)", cli.Shorten(string(b), shown), len(b))
	}
	return string(b)
}
