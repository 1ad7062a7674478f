package main

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/internal/cli"
)

type consumerRename struct {
	Old string `arg:"" help:"The name that it has."`
	New string `arg:"" help:"A name that nothing has run under."`
	cli.Confirm
	cli.Report
}

func (c *consumerRename) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanRename(ctx, c.Old, c.New)
	if err != nil {
		return err
	}
	app.Notef("Would rename %s. Event IDs and effect keys stay as they are.", cli.Text(plan))
	app.Notef("Neither name can work while the rows move. After that, workers under the old name stop and its requests fail.")
	by, err := c.Ask(ctx, app, fmt.Sprintf("Rename %s to %s.", c.Old, c.New))
	if err != nil {
		return err
	}
	done, err := a.Rename(ctx, by, plan)
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(done)
	}
	app.Printf("Renamed %s.\n", cli.Text(done))
	return nil
}
