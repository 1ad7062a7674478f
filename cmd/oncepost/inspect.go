package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type inspectCommand struct {
	MessageID string  `arg:"" optional:"" help:"The message's ID, or the request's idempotency key."`
	Key       *string `placeholder:"TEXT" help:"In place of an ID: the messages, events and timers that wait under this Kafka key."`
	Tenant    string  `placeholder:"NAME" help:"Only this tenant's (default: every tenant's)."`
	Consumer  string  `placeholder:"NAME" help:"Only this consumer's."`
	cli.Report
}

func (c *inspectCommand) Run(ctx context.Context, app *cli.App) error {
	if (c.MessageID == "") == (c.Key == nil) {
		return errors.New("give either a message ID or --key")
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	if c.Key != nil {
		return c.inspectKey(ctx, app, a)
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

func (c *inspectCommand) inspectKey(ctx context.Context, app *cli.App, a *admin.Admin) error {
	s, err := a.InspectKey(ctx, admin.KeyQuery{Key: *c.Key, Consumer: c.Consumer, Tenant: c.Tenant})
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(s)
	}
	table := app.Table()
	table.Row("Key", describeBytes(s.Key))
	for _, q := range s.Messages {
		table.Row("Message", fmt.Sprintf("%s of %s", cmp.Or(q.MessageID, "(no ID)"), q.Consumer))
		addRecordRows(app, table, q)
	}
	for _, e := range s.Events {
		table.Row("Event", describeEvent(app, e))
	}
	for _, t := range s.Timers {
		table.Row("Timer", describeTimer(t))
	}
	defer app.Notef("Only what still waits is kept by key. For an applied message and its delivered events, give its ID.")
	if s.Truncated {
		defer app.Notef("There are more than these %d of a kind.", admin.StoryLimit)
	}
	return table.Flush()
}

func addRecordRows(app *cli.App, table *cli.Table, q admin.Record) {
	if q.PostponedSince != nil {
		table.Row("Postponed", fmt.Sprintf("%s since %s, until %s: %s", recordPlace(q), cli.Text(q.PostponedSince), cli.Text(q.NextRetry), q.Cause))
	} else {
		table.Row("Quarantine", fmt.Sprintf("%s since %s, %s: %s", recordPlace(q), cli.Text(q.QuarantinedAt), recordState(q), q.Cause))
	}
	table.Row(" ", suggest(app, "quarantine show %d", q.ID))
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
	for _, t := range s.Timers {
		table.Row("Timer", describeTimer(t))
	}
	if len(s.Timers) >= admin.StoryLimit {
		table.Row(" ", "there may be more: "+suggest(app, "timer list"))
	}
	for _, e := range s.Effects {
		table.Row("Effect", fmt.Sprintf("%s %s: %s after %s; %s", e.Kind, e.Key, e.State, prose.Plural(e.Attempts, "attempt"), suggest(app, "effect show %s", cli.Quote(e.Key))))
	}
	for _, q := range s.Quarantine {
		addRecordRows(app, table, q)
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
