package main

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type consumerBind struct {
	Group string `arg:"" help:"The Kafka consumer group."`
	Name  string `arg:"" help:"The consumer that is to work under it."`
	cli.Confirm
	cli.Report
}

func (c *consumerBind) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanBind(ctx, c.Group, c.Name)
	if err != nil {
		return err
	}
	showBindPlan(app, plan)
	by, err := c.Ask(ctx, app, fmt.Sprintf("Bind %s.", plan.Binding))
	if err != nil {
		return err
	}
	if err := a.Bind(ctx, by, plan); err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(plan.Binding)
	}
	app.Printf("Bound %s.\n", cli.Text(plan.Binding))
	return nil
}

func showBindPlan(app *cli.App, plan admin.BindPlan) {
	b := plan.Binding
	noteEscaped(app, "%s would carry on from its own positions, and where it has none from the group's offsets. What another name has applied is new to it.", b.To)
	if b.From == "" {
		return
	}
	noteEscaped(app, "The workers of %s in this group would stop. To keep its receipts instead, run: %s",
		b.From, suggest(app, "consumer rename %s %s", cli.Quote(b.From), cli.Quote(b.To)))
	for _, risk := range plan.Risks {
		if risk.Repeated > 0 {
			noteEscaped(app, "%s: up to %s that %s has handled would be APPLIED AGAIN, unless %s first seeks to offset %d.",
				risk.Key, prose.Plural(risk.Repeated, "record"), b.From, b.To, risk.HandledUpTo)
		}
		if risk.Overtaken > 0 {
			noteEscaped(app, "%s: new records would OVERTAKE up to %s failed or held under %s.", risk.Key, prose.Plural(risk.Overtaken, "record"), b.From)
		}
	}
}
