package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

type quarantineEdit struct {
	ID             int64    `arg:"" help:"The record's ID, from the list."`
	Value          *string  `xor:"value" placeholder:"TEXT" help:"The new value."`
	ValueFile      string   `xor:"value" placeholder:"FILE" help:"A file with the new value's exact bytes, or - for standard input."`
	NullValue      bool     `xor:"value" help:"Make the value null."`
	Header         []string `sep:"none" placeholder:"NAME=VALUE" help:"Set a header, in place of those with its name in any case."`
	HeaderFile     []string `sep:"none" placeholder:"NAME=FILE" help:"The same, to a file's exact bytes."`
	RemoveHeader   []string `sep:"none" placeholder:"NAME" help:"Remove the headers with this name in any case."`
	IfEdits        *int     `placeholder:"N" help:"Change nothing unless the record has had exactly so many edits, as when you read it."`
	OnlyThisOffset bool     `help:"Take the original's bytes at another offset for another message, not for a repeat."`
	cli.Confirm
	cli.Report
}

func (c *quarantineEdit) Run(ctx context.Context, app *cli.App) error {
	if c.Value == nil && c.ValueFile == "" && !c.NullValue && len(c.Header)+len(c.HeaderFile)+len(c.RemoveHeader) == 0 {
		return errors.New("say what to change: --value, --value-file, --null-value, --header, --header-file or --remove-header")
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	record, err := a.Record(ctx, c.ID)
	if err != nil {
		return err
	}
	request := admin.EditRequest{ID: c.ID, Edits: record.Edits, OnlyThisOffset: c.OnlyThisOffset}
	if c.IfEdits != nil {
		request.Edits = *c.IfEdits
	}
	if request.Content.Value, err = c.value(app, record.Value); err != nil {
		return err
	}
	if request.Content.Headers, err = c.headers(app, record.Headers); err != nil {
		return err
	}
	plan, err := a.PlanEdit(ctx, request)
	if err != nil {
		return err
	}
	for _, line := range slices.Concat(describeChange(plan.Before, plan.After), plan.Notes) {
		noteEscaped(app, "%s", line)
	}
	by, err := c.Ask(ctx, app, fmt.Sprintf("Edit record %d at %s, and have it replayed.", c.ID, recordPlace(plan.Record)))
	if err != nil {
		return err
	}
	done, err := a.EditRecord(ctx, by, plan)
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(done)
	}
	app.Printf("Edited record %d. It leaves quarantine once it has applied; until then: %s\n", c.ID, suggest(app, "quarantine show %d", c.ID))
	return nil
}

func (c *quarantineEdit) value(app *cli.App, present []byte) ([]byte, error) {
	switch {
	case c.Value != nil:
		return append([]byte{}, *c.Value...), nil
	case c.ValueFile != "":
		return readContent(app, c.ValueFile)
	case c.NullValue:
		return nil, nil
	}
	return present, nil
}

func (c *quarantineEdit) headers(app *cli.App, present []admin.Header) ([]admin.Header, error) {
	var set []admin.Header
	for i, written := range slices.Concat(c.Header, c.HeaderFile) {
		name, text, found := strings.Cut(written, "=")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, fmt.Errorf("%.40q is not a header: write its name, then =, then its value or its file", written)
		}
		value := append([]byte{}, text...)
		if isFile := i >= len(c.Header); isFile {
			var err error
			if value, err = readContent(app, text); err != nil {
				return nil, err
			}
		}
		set = append(set, admin.Header{Name: name, Value: value})
	}
	return admin.ChangeHeaders(present, set, c.RemoveHeader)
}

// readContent reads no more of a file than an edit may have.
func readContent(app *cli.App, path string) ([]byte, error) {
	from := app.In
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	content, err := io.ReadAll(io.LimitReader(from, admin.MaxEditBytes+1))
	if len(content) > admin.MaxEditBytes {
		return nil, fmt.Errorf("%s is over the limit of %d bytes for an edit", path, admin.MaxEditBytes)
	}
	return content, err
}

// describeChange gives a line for each side of what differs.
func describeChange(before, after admin.Content) (lines []string) {
	if string(before.Value) != string(after.Value) || (before.Value == nil) != (after.Value == nil) {
		lines = append(lines, "Value before:   "+describeBytes(before.Value), "Value after:    "+describeBytes(after.Value))
	}
	if was, is := describeHeaders(before.Headers), describeHeaders(after.Headers); was != is {
		lines = append(lines, "Headers before: "+was, "Headers after:  "+is)
	}
	return lines
}

func describeHeaders(headers []admin.Header) string {
	if len(headers) == 0 {
		return "(none)"
	}
	pairs := make([]string, len(headers))
	for i, h := range headers {
		pairs[i] = h.Name + "=" + describeBytes(h.Value)
	}
	return strings.Join(pairs, ", ")
}

type quarantineEdits struct {
	ID        int64  `arg:"" optional:"" help:"A record's ID. Its edits are kept after it has left quarantine."`
	Consumer  string `placeholder:"NAME" help:"Of this consumer."`
	MessageID string `placeholder:"ID" help:"With this message ID, before or after the edit."`
	Key       string `placeholder:"TEXT" help:"With this key."`
	cli.Report
}

func (c *quarantineEdits) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	listed := 0
	for e, err := range a.Edits(ctx, admin.EditFilter{RecordID: c.ID, Consumer: c.Consumer, MessageID: c.MessageID, Key: c.Key}, 0) {
		if listed++; err != nil {
			return err
		}
		if c.JSON {
			if err := app.PrintJSON(e); err != nil {
				return err
			}
			continue
		}
		app.Printf("%s\n", cli.Text(fmt.Sprintf("Edit %d of record %d, of %s at %s/%d@%d, made %s", e.Number, e.RecordID, e.Consumer, e.Topic, e.Partition, e.Offset, cli.Text(e.At))))
		for _, line := range describeEdit(e) {
			app.Printf("  %s\n", cli.Text(line))
		}
	}
	if listed == 0 && !c.JSON {
		app.Notef("No edits.")
	}
	return nil
}

func describeEdit(e admin.Edit) []string {
	if e.Erased {
		return []string{"Its content was erased."}
	}
	return describeChange(e.Before, e.After)
}
