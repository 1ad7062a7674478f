package main

import (
	"context"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type databaseCommand struct {
	Replace databaseReplace `cmd:"" help:"Let a copy of the database take its original's place, as after a move or a restore from a dump."`
	Detach  databaseDetach  `cmd:"" help:"Make a copy of the database a new installation, as for staging."`
}

type databaseReplace struct {
	NothingLost bool `help:"It has all that the original committed, as after a planned move, so effects need not pause."`
	cli.Confirm
	cli.Report
}

func (c *databaseReplace) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanReplaceOriginal(ctx)
	if err != nil {
		return err
	}
	noteEscaped(app, "This database is a copy: %s.", plan.CopyCause)
	noteEscaped(app, "Its relay would publish %s and fire %s, and its workers would join the original's groups. Stop all that runs on the original first.",
		prose.Plural(plan.Events, "waiting event"), prose.Plural(plan.Timers, "timer"))
	if c.NothingLost {
		noteEscaped(app, "%s would go on. A call that the original made and this copy lacks would be MADE AGAIN.", prose.Plural(plan.Effects, "unfinished effect"))
	} else {
		noteEscaped(app, "Effects would pause, as after a restore. If the copy has all that the original committed, add --nothing-lost.")
	}
	by, err := c.Ask(ctx, app, "Let this copy replace its original.")
	if err != nil {
		return err
	}
	if err := a.ReplaceOriginal(ctx, by, plan, c.NothingLost); err != nil {
		return err
	}
	if c.JSON {
		plan.CopyCause = ""
		return app.PrintJSON(plan)
	}
	app.Printf("This database has replaced its original. Relays and workers that were waiting go on by themselves.\n")
	if !c.NothingLost {
		app.Printf("Effects are paused. Compare them with the provider's records, then run: %s\n", suggest(app, "effect resume"))
	}
	return nil
}

type databaseDetach struct {
	cli.Confirm
	cli.Report
}

func (c *databaseDetach) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanDetach(ctx)
	if err != nil {
		return err
	}
	if plan.CopyCause != "" {
		noteEscaped(app, "This database is a copy: %s.", plan.CopyCause)
	} else {
		noteEscaped(app, "NOTHING SHOWS THAT THIS DATABASE IS A COPY. On the original, this loses events and payments.")
	}
	noteEscaped(app, "It would get a new ID. %s, %s and %s would be DELETED, as the original's to carry out, and so would the delivery records and the archive.",
		prose.Plural(plan.Events, "waiting event"), prose.Plural(plan.Timers, "timer"), prose.Plural(plan.Effects, "unfinished effect"))
	by, err := c.Ask(ctx, app, "Make this database a new installation.")
	if err != nil {
		return err
	}
	if plan.Location, err = a.Detach(ctx, by, plan); err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(plan)
	}
	app.Printf("This database is now the installation %s. Give it groups, topics and providers of its own.\n", plan.ID)
	return nil
}
