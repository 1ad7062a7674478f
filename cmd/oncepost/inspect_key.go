package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/identity"
)

// shownContent is how much of a result or an answer a line of a story has.
const shownContent = 200

func (c *inspectCommand) inspectKey(ctx context.Context, app *cli.App, a *admin.Admin) error {
	if c.Limit < 1 {
		return fmt.Errorf("--limit must be 1 to %d", admin.MaxStoryLimit)
	}
	story, err := a.InspectKey(ctx, admin.KeyQuery{Key: *c.Key, Consumer: c.Consumer, Tenant: c.Tenant, Before: c.Before, Limit: c.Limit})
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(story)
	}
	table := app.Table("TIME", "KIND", "WHAT HAPPENED")
	for _, e := range story.Entries {
		what := describeEntry(app, e)
		if e.Origin != nil {
			what += " (made by " + e.Origin.MessageID + ")"
		}
		table.Row(e.At, e.Kind, what)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if len(story.Entries) == 0 {
		noteEscaped(app, "Nothing is stored of this key. It may be on its way (%s), spelled otherwise (%s), or older than the retention.",
			suggest(app, "status"), suggest(app, "search TEXT"))
	}
	if story.Next != "" {
		app.Notef("For the earlier entries, add: --before %s", story.Next)
	}
	for _, sentence := range story.Unknown {
		app.Notef("%s", sentence)
	}
	return nil
}

func describeEntry(app *cli.App, e admin.StoryEntry) string {
	switch {
	case e.Message != nil:
		return describeReceipt(*e.Message)
	case e.Record != nil:
		name := admin.MessageName{Consumer: e.Record.Consumer, Tenant: e.Record.Tenant, MessageID: e.Record.MessageID}
		return fmt.Sprintf("%s: %s; %s", describeName(name), describeRecord(*e.Record), suggest(app, "quarantine show %d", e.Record.ID))
	case e.Discard != nil:
		d := e.Discard
		return fmt.Sprintf("%s at %s/%d@%d, by %s, because: %s", describeName(d.MessageName), d.Topic, d.Partition, d.Offset, d.Actor, cli.Text(d.Reason))
	case e.Event != nil:
		return describeEvent(app, *e.Event)
	case e.Hold != nil:
		return fmt.Sprintf("hold %d, of a %s of %s: %s", e.Hold.ID, e.Hold.Scope, e.Hold.Topic, e.Hold.Reason)
	case e.Timer != nil:
		return describeTimer(*e.Timer)
	case e.Effect.AnswerBytes != nil:
		return describeEffect(e.Effect.Summary) + "; answer: " + cli.Shorten(describeBytes(e.Effect.AnswerBytes), shownContent)
	case e.Effect.Detail != "":
		return describeEffect(e.Effect.Summary) + "; " + cli.Shorten(e.Effect.Detail, shownContent)
	}
	return describeEffect(e.Effect.Summary)
}

func describeReceipt(r admin.Receipt) string {
	text := fmt.Sprintf("%s: %s", describeName(r.MessageName), r.Outcome)
	if r.Topic != nil {
		text += ", from " + describeArrival(r.Topic, r.Partition, r.Offset)
	}
	if r.Outcome != admin.OutcomeErased && (r.Erased || r.ResultBytes != nil) {
		text += "; result: " + cli.Shorten(describeResult(r.ResultBytes, r.Erased), shownContent)
	}
	return text
}

func describeName(n admin.MessageName) string {
	text := cmp.Or(n.MessageID, "(no ID)") + " of " + n.Consumer
	if n.Tenant != "" && n.Tenant != identity.DefaultTenant {
		text += ", tenant " + n.Tenant
	}
	return text
}
