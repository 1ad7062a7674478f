package main

import (
	"context"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

type pruneCommand struct {
	Consumer string `placeholder:"NAME" help:"Prune only this consumer's receipts."`
	cli.Confirm
	cli.Report
}

func (c *pruneCommand) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanPrune(ctx, c.Consumer)
	if err != nil {
		return err
	}
	for _, e := range plan.Receipts {
		app.Notef("%s: receipts from before %s would go; a new copy of such a message then counts as new.", cli.Text(e.Consumer), cli.Text(e.Before))
	}
	question := "Remove receipts, delivery records and finished effects that have passed their retention."
	if plan.ReceiptsOnly {
		question = "Remove these receipts."
	}
	by, err := c.Ask(ctx, app, question)
	if err != nil {
		return err
	}
	progress := app.Progress("")
	removed, err := a.Prune(ctx, by, plan, func(what string) admin.Progress {
		progress.Done()
		progress = app.Progress(what + " removed")
		return progress.Set
	})
	progress.Done()
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(removed)
	}
	app.Printf("Removed %s.\n", removed)
	return nil
}
