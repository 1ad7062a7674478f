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

func (c *auditCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Limit < 1 {
		return errors.New("--limit must be at least 1")
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	table := app.Table("AT", "ACTOR", "ACTION", "REASON", "SUBJECT")
	list := listPrinter[admin.AuditEntry]{app: app, format: c.Report, table: table, addRow: func(e admin.AuditEntry) {
		table.Row(e.At, e.Actor, e.Action, e.Reason, cli.Shorten(e.Subject, 300))
	}}
	if err := a.Audit(ctx, admin.AuditFilter{Text: c.Search, Since: c.Since.at, Limit: c.Limit}, list.print); err != nil {
		return err
	}
	if list.count == 0 && !c.JSON {
		app.Notef("No entries.")
	}
	return table.Flush()
}
