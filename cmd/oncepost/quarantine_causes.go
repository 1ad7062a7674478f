package main

import (
	"context"
	"errors"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

type quarantineCauses struct {
	Filter quarantineFilter `embed:"" group:"Filters"`
	Limit  int              `default:"100" help:"Show the largest so many groups."`
	cli.Report
}

func (c *quarantineCauses) Run(ctx context.Context, app *cli.App) error {
	if c.Limit < 1 || c.Limit > 1_000_000 {
		return errors.New("--limit must be from 1 to 1000000")
	}
	filter, err := c.Filter.filter()
	if err != nil {
		return err
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	if err := groupOldRecords(ctx, app, a); err != nil {
		return err
	}
	page, err := a.Causes(ctx, filter, 0, c.Limit)
	if err != nil {
		return err
	}
	table := app.Table("CAUSE ID", "CONSUMER", "REASON", "RECORDS", "FIRST SEEN", "LAST SEEN", "NEXT TRY", "LATEST ERROR")
	err = printList(app, c.Report, table, page.Causes, func(cause admin.Cause) {
		table.Row(cause.ID, cause.Consumer, cause.Reason, cause.Records, cause.FirstSeen, cause.LastSeen, cause.NextRetry, cli.Shorten(cause.Example, 120))
	})
	if page.More {
		app.Notef("There are more than these %d; use a filter or --limit.", c.Limit)
	}
	switch {
	case c.JSON:
	case len(page.Causes) == 0:
		app.Notef("No records.")
	default:
		app.Notef("For a group's records: %s. Retry and discard take --cause-id too.", suggest(app, "quarantine list --cause-id %s", page.Causes[0].ID))
	}
	return err
}

func groupOldRecords(ctx context.Context, app *cli.App, a *admin.Admin) error {
	progress := app.Progress("older quarantined records grouped by cause")
	defer progress.Done()
	return a.GroupOldRecords(ctx, progress.Set)
}
