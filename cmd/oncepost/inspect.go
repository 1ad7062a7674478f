package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type inspectCommand struct {
	MessageID string  `arg:"" optional:"" help:"The message's ID, or the request's idempotency key."`
	Key       *string `placeholder:"TEXT" help:"In place of an ID: tell the story of this Kafka key, or of an effect's name."`
	Tenant    string  `placeholder:"NAME" help:"Only this tenant's (default: every tenant's)."`
	Consumer  string  `placeholder:"NAME" help:"Only this consumer's."`
	Limit     int     `default:"100" help:"With --key, how many of the latest entries to show, up to 1000."`
	Before    string  `placeholder:"CURSOR" help:"With --key, show the entries before those of an earlier call, which printed this."`
	cli.Report
}

func (c *inspectCommand) Run(ctx context.Context, app *cli.App) error {
	if (c.MessageID == "") == (c.Key == nil) {
		return errors.New("give either a message ID or --key")
	}
	if c.Key == nil && c.Before != "" {
		return errors.New("--before goes with --key")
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

func describeRecord(q admin.Record) string {
	if q.PostponedSince != nil {
		return fmt.Sprintf("%s since %s, until %s: %s", recordPlace(q), cli.Text(q.PostponedSince), cli.Text(q.NextRetry), q.Cause)
	}
	return fmt.Sprintf("%s since %s, %s: %s", recordPlace(q), cli.Text(q.QuarantinedAt), recordState(q), q.Cause)
}

func addRecordRows(app *cli.App, table *cli.Table, q admin.Record) {
	if q.PostponedSince != nil {
		table.Row("Postponed", describeRecord(q))
	} else {
		table.Row("Quarantine", describeRecord(q))
	}
	table.Row(" ", suggest(app, "quarantine show %d", q.ID))
}

// describeArrival takes a nil topic for a request.
func describeArrival(topic *string, partition *int32, offset *int64) string {
	switch {
	case topic == nil:
		return "a request"
	case offset == nil:
		return fmt.Sprintf("%s/%s", *topic, cli.Text(partition))
	}
	return fmt.Sprintf("%s/%s@%d", *topic, cli.Text(partition), *offset)
}

func describeResult(result []byte, erased bool) string {
	if erased {
		return "(erased)"
	}
	return describeBytes(result)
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
		table.Row("Received", cli.Text(s.ReceivedAt)+" from "+describeArrival(s.Topic, s.Partition, s.Offset))
		table.Row("Result", describeResult(s.ResultBytes, s.Erased))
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
	for _, e := range s.Effects {
		table.Row("Effect", describeEffect(e)+"; "+suggest(app, "effect show %s", cli.Quote(e.Key)))
	}
	if s.Truncated {
		table.Row(" ", "it made more than these; each is in its key's story")
	}
	for _, q := range s.Quarantine {
		addRecordRows(app, table, q)
	}
	for _, d := range s.Discards {
		table.Row("Discarded", fmt.Sprintf("%s, by %s at %s, because: %s", d.Facts.Record, d.Actor, cli.Text(d.At), cli.Text(d.Reason)))
	}
	return table.Flush()
}

func describeEffect(e admin.Effect) string {
	return fmt.Sprintf("%s %s: %s after %s", e.Kind, e.Key, e.State, prose.Plural(e.Attempts, "attempt"))
}

func describeEvent(app *cli.App, e admin.Event) string {
	switch {
	case e.Erased:
		e.Erased = false
		return describeEvent(app, e) + ", and erased from the archive"
	case e.Offset != nil:
		return fmt.Sprintf("%s delivered to %s/%s@%d at %s", e.ID, e.Topic, cli.Text(e.Partition), *e.Offset, cli.Text(e.At))
	case e.State == "held":
		return fmt.Sprintf("%s held for %s: %s; %s", e.ID, e.Topic, e.Reason, suggest(app, "outbox list"))
	}
	return fmt.Sprintf("%s %s for %s since %s", e.ID, e.State, e.Topic, cli.Text(e.At))
}
