package main

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type inspectCommand struct {
	MessageID string `arg:"" help:"The message's ID, or the request's idempotency key."`
	Tenant    string `placeholder:"NAME" help:"Only this tenant's (default: every tenant's)."`
	Consumer  string `placeholder:"NAME" help:"Only this consumer's."`
	cli.Report
}

func (c *inspectCommand) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	stories, err := a.Inspect(ctx, admin.MessageQuery{MessageID: c.MessageID, Consumer: c.Consumer, Tenant: c.Tenant})
	if err != nil {
		return err
	}
	for i, s := range stories {
		if c.JSON {
			err = app.PrintJSON(s)
		} else {
			if i > 0 {
				app.Printf("\n")
			}
			err = printStory(app, s)
		}
		if err != nil {
			return err
		}
	}
	if len(stories) >= admin.StoryLimit {
		app.Notef("There may be more; give --tenant or --consumer.")
	}
	return nil
}

func printStory(app *cli.App, s *admin.Story) error {
	table := app.Table()
	table.Row("Message", s.MessageID)
	table.Row("Outcome", s.Outcome)
	table.Row("Consumer", s.Consumer)
	table.Row("Tenant", s.Tenant)
	if s.Source != "" {
		table.Row("Source", s.Source)
	}
	if s.HasReceipt() {
		from := "a request"
		if s.Topic != nil {
			from = fmt.Sprintf("%s/%s@%s", *s.Topic, cli.Text(s.Partition), cli.Text(s.Offset))
		}
		table.Row("Received", cli.Text(s.ReceivedAt)+" from "+from)
		table.Row("Result", describeBytes(s.ResultBytes))
		if len(s.Events) == 0 {
			table.Row("Events", "none on record: it made none, or they were discarded, or their delivery records have expired")
		}
	}
	for _, e := range s.Events {
		table.Row("Event", describeEvent(app, e))
	}
	for _, e := range s.Effects {
		table.Row("Effect", fmt.Sprintf("%s %s: %s after %s; %s", e.Kind, e.Key, e.State, prose.Plural(e.Attempts, "attempt"), suggest(app, "effect show %s", cli.Quote(e.Key))))
	}
	for _, q := range s.Quarantine {
		if q.PostponedSince != nil {
			table.Row("Postponed", fmt.Sprintf("%s since %s, until %s: %s", recordPlace(q), cli.Text(q.PostponedSince), cli.Text(q.NextRetry), q.Cause))
		} else {
			table.Row("Quarantine", fmt.Sprintf("%s since %s, %s: %s", recordPlace(q), cli.Text(q.QuarantinedAt), recordState(q), q.Cause))
		}
		table.Row(" ", suggest(app, "quarantine show %d", q.ID))
	}
	for _, d := range s.Discards {
		table.Row("Discarded", fmt.Sprintf("%s, by %s at %s, because: %s", d.Facts.Record, d.Actor, cli.Text(d.At), cli.Text(d.Reason)))
	}
	return table.Flush()
}

func describeEvent(app *cli.App, e admin.Event) string {
	switch {
	case e.Offset != nil:
		return fmt.Sprintf("%s delivered to %s/%s@%d at %s", e.ID, e.Topic, cli.Text(e.Partition), *e.Offset, cli.Text(e.At))
	case e.State == "held":
		return fmt.Sprintf("%s held for %s: %s; %s", e.ID, e.Topic, e.Reason, suggest(app, "outbox list"))
	}
	return fmt.Sprintf("%s %s for %s since %s", e.ID, e.State, e.Topic, cli.Text(e.At))
}
