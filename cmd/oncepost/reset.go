package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

// ResetFlags are what a reset and a removal share.
type ResetFlags struct {
	Name   string `arg:"" help:"The consumer or the inbox."`
	DryRun bool   `help:"Show the plan, and change nothing."`
	cli.Confirm
	cli.Report
}

type consumerReset struct {
	ResetFlags
	Effects admin.EffectsChoice `placeholder:"keep|repeat" help:"Keep its finished effects, so that recording one again fails, or have their providers called again."`
}

func (c *consumerReset) Run(ctx context.Context, app *cli.App) error {
	return c.run(ctx, app, "Reset", "Reset", func(a *admin.Admin) (admin.ResetPlan, error) { return a.PlanReset(ctx, c.Name, c.Effects) })
}

type consumerRemove struct{ ResetFlags }

func (c *consumerRemove) Run(ctx context.Context, app *cli.App) error {
	return c.run(ctx, app, "Remove", "Removed", func(a *admin.Admin) (admin.ResetPlan, error) { return a.PlanRemove(ctx, c.Name) })
}

func (c *ResetFlags) run(ctx context.Context, app *cli.App, verb, past string, makePlan func(*admin.Admin) (admin.ResetPlan, error)) error {
	a, err := connectWithKafka(ctx, app)
	if err != nil {
		return err
	}
	plan, err := makePlan(a)
	switch {
	case errors.Is(err, admin.ErrNoKafka):
		return fmt.Errorf("only Kafka can say whether its workers have stopped: %w", cli.ErrNoBrokers)
	case err != nil:
		return err
	case c.DryRun && c.JSON:
		return app.PrintJSON(plan)
	}
	for _, note := range plan.Notes {
		noteEscaped(app, "%s", note)
	}
	if c.DryRun {
		return nil
	}
	if err := plan.Check(); err != nil {
		return err
	}
	by, err := c.Ask(ctx, app, fmt.Sprintf("%s %s. That cannot be undone.", verb, c.Name))
	if err != nil {
		return err
	}
	progress := app.ProgressBar("receipts and records deleted", plan.Rows())
	done, err := a.Reset(ctx, by, plan, progress.Set)
	progress.Done()
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(done)
	}
	app.Printf("%s %s.\n", past, cli.Text(done))
	return nil
}
