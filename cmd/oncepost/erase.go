package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type eraseCommand struct {
	Key    *string `placeholder:"TEXT" help:"The Kafka key, or effect's name, whose content to erase."`
	Tenant *string `placeholder:"NAME" help:"The tenant whose content to erase; with --key, only that key's."`
	DryRun bool    `help:"Show the plan, and change nothing."`
	cli.Confirm
	cli.Report
}

func (eraseCommand) Help() string {
	return "It removes results, stored answers, quarantined records, events, timers and effects' payloads and answers, for good. " +
		"Identities stay, so a repeat still changes nothing. Services may keep running. " +
		"It exits with status 1 if it is interrupted or has to leave something; run it again then."
}

// request refuses an empty flag, as from an unset shell variable, which would widen the erase to all keys or all tenants.
func (c *eraseCommand) request() (request admin.EraseRequest, err error) {
	if c.Key != nil {
		if request.Key = *c.Key; request.Key == "" {
			return request, errors.New("--key is empty")
		}
	}
	if c.Tenant != nil {
		if request.Tenant = *c.Tenant; request.Tenant == "" {
			return request, errors.New("--tenant is empty")
		}
	}
	return request, nil
}

func (c *eraseCommand) Run(ctx context.Context, app *cli.App) error {
	request, err := c.request()
	if err != nil {
		return err
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	progress := app.Progress("rows looked at")
	plan, err := a.PlanErase(ctx, request, progress.Set)
	if progress.Done(); err != nil {
		return err
	}
	if c.DryRun && c.JSON {
		return app.PrintJSON(plan)
	}
	if c.DryRun {
		app.Printf("Would erase: %s\n", plan.Counts)
	}
	if describeErase(app, plan); c.DryRun {
		return nil
	}
	by, err := c.Ask(ctx, app, fmt.Sprintf("Erase for good: %s.", plan.Counts))
	if err != nil {
		return err
	}
	progress = app.Progress("rows looked at")
	done, err := a.Erase(ctx, by, plan, progress.Set)
	progress.Done()
	if c.JSON {
		err = errors.Join(err, app.PrintJSON(done))
	} else {
		app.Printf("Erased: %s\n", done.Counts)
	}
	if err == nil && done.LeftCount > 0 {
		listWork(app, "Not erased:", done.Left, done.LeftCount)
		return fmt.Errorf("the content of %s is still stored; run this again later", prose.Plural(done.LeftCount, "thing"))
	}
	return err
}

func describeErase(app *cli.App, plan admin.ErasePlan) {
	if name := string(plan.Key) + plan.Tenant; plan.Counts.Total()+plan.LeftCount == 0 && name != strings.TrimSpace(name) {
		app.Notef("Nothing matches, and the name begins or ends with a space. It must match exactly.")
	}
	listWork(app, "This work is pending, and WOULD BE LOST:", plan.Lost, plan.Counts.Lost())
	listWork(app, "These cannot be erased yet:", plan.Left, plan.LeftCount)
	app.Notef("Out of reach:")
	for _, sentence := range plan.Unreachable {
		app.Notef("  %s", sentence)
	}
}

func listWork(app *cli.App, heading string, listed []admin.PendingWork, count int64) {
	if count > 0 {
		app.Notef("%s", heading)
	}
	for _, work := range listed {
		noteEscaped(app, "  %s", work)
	}
	if more := count - int64(len(listed)); more > 0 {
		app.Notef("  and %d more", more)
	}
}
