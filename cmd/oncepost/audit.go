package main

import (
	"context"
	"errors"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

type auditCommand struct {
	Search string `arg:"" optional:"" help:"Only entries that contain this text."`
	Since  moment `placeholder:"TIME" help:"Only entries since an RFC 3339 time, or within a duration such as 24h."`
	Limit  int64  `default:"100" help:"Show the latest so many."`
	cli.Report
}

// auditLine is an entry and, if it is for an edit, the record before and after.
type auditLine struct {
	admin.AuditEntry
	Edit *admin.Edit `json:"edit,omitzero"`
}

func (c *auditCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Limit < 1 {
		return errors.New("--limit must be at least 1")
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	table := app.Table("AT", "ACTOR", "ACTION", "REASON", "SUBJECT")
	list := listPrinter[auditLine]{app: app, format: c.Report, table: table, addRow: func(e auditLine) {
		table.Row(e.At, e.Actor, e.Action, e.Reason, cli.Shorten(e.Subject, 300))
		if e.Edit != nil {
			for _, line := range describeEdit(*e.Edit) {
				table.Row(" ", " ", " ", " ", cli.Shorten(line, 300))
			}
		}
	}}
	err = a.Audit(ctx, admin.AuditFilter{Text: c.Search, Since: c.Since.at, Limit: c.Limit}, func(e admin.AuditEntry) error {
		line := auditLine{AuditEntry: e}
		if e.Facts.Edit != nil {
			for edit, err := range a.Edits(ctx, admin.EditFilter{ID: e.Facts.Edit.Edit, RecordID: e.Facts.Edit.ID}, 0) {
				if line.Edit = &edit; err != nil {
					return err
				}
			}
		}
		return list.print(line)
	})
	if err != nil {
		return err
	}
	if list.count == 0 && !c.JSON {
		app.Notef("No entries.")
	}
	return table.Flush()
}
