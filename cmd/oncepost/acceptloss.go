package main

import (
	"context"
	"strings"

	"github.com/oncepost/oncepost/internal/cli"
)

type outboxAcceptLossCommand struct {
	Topic string `required:"" help:"A topic that status reports as events-lost."`
	cli.Confirm
	cli.Report
}

func (c *outboxAcceptLossCommand) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanAcceptLoss(ctx, strings.TrimSpace(c.Topic))
	if err != nil {
		return err
	}
	by, err := c.Ask(ctx, app, "Stop reporting the lost events of "+plan.Topic+", and leave them unsent.")
	if err != nil {
		return err
	}
	if err := a.AcceptLoss(ctx, by, plan); err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(plan)
	}
	app.Printf("The loss is accepted. While the archive has the events, this can still send them: %s\n", suggest(app, "outbox republish --topic %s --lost", plan.Topic))
	return nil
}
