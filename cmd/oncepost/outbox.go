package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

type outboxCommand struct {
	List       outboxListCommand       `cmd:"" default:"withargs" help:"List the topics, partitions and keys whose events are held, and why."`
	Retry      outboxRetryCommand      `cmd:"" help:"Have the relay try held events now, sooner than it would by itself."`
	Discard    outboxDiscardCommand    `cmd:"" help:"Delete the event that Kafka refuses, which releases those behind it."`
	Verify     outboxVerifyCommand     `cmd:"" help:"Check that Kafka still has the events that were delivered to a topic."`
	Republish  outboxRepublishCommand  `cmd:"" help:"Send delivered events again, from the archive."`
	AcceptLoss outboxAcceptLossCommand `cmd:"" help:"Stop reporting a topic's lost events, as when it was deleted on purpose."`
}

type outboxListCommand struct {
	cli.Report
	Topic string `help:"Only this topic."`
	Limit uint16 `default:"100" help:"The most holds to list."`
}

func (c *outboxListCommand) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	holds, more, err := a.Holds(ctx, admin.HoldFilter{Topic: strings.TrimSpace(c.Topic)}, int(c.Limit))
	if err != nil {
		return err
	}
	if more {
		defer app.Notef("There are more; raise --limit or give --topic.")
	} else if len(holds) == 0 && !c.JSON {
		app.Notef("No events are held.")
	}
	table := app.Table("HOLD", "TOPIC", "KEY", "EVENTS", "FIRST EVENT", "SINCE", "REASON")
	return printList(app, c.Report, table, holds, func(hold admin.Hold) {
		table.Row(hold.ID, hold.Topic, heldKey(hold), hold.Events, cli.Shorten(hold.FirstEvent, 40), hold.Since, hold.Reason)
	})
}

func heldKey(hold admin.Hold) string {
	switch hold.Scope {
	case admin.ScopeTopic:
		return "(all)"
	case admin.ScopePartition:
		return fmt.Sprintf("(partition %d)", *hold.Partition)
	case admin.ScopeEvent:
		return "(none)"
	default:
		return cli.Shorten(string(hold.Key), 40)
	}
}

type outboxRetryCommand struct {
	cli.Confirm
	cli.Report
	Hold  int64  `arg:"" optional:"" help:"A number from outbox list."`
	Topic string `help:"Every hold of this topic."`
	All   bool   `help:"Every hold."`
}

func (c *outboxRetryCommand) Run(ctx context.Context, app *cli.App) error {
	filter := admin.HoldFilter{ID: c.Hold, Topic: strings.TrimSpace(c.Topic)}
	if filter == (admin.HoldFilter{}) && !c.All {
		return fmt.Errorf("say what to retry: --all, --topic, or a hold's number from %s", suggest(app, "outbox list"))
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	holds, err := a.RetryHolds(ctx, c.By(), filter)
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(struct {
			Holds int64 `json:"holds"`
		}{holds})
	}
	app.Printf("Holds to be tried again by the active relay: %d. See: %s\n", holds, suggest(app, "outbox list"))
	return nil
}

type outboxDiscardCommand struct {
	cli.Confirm
	cli.Report
	Hold      int64 `arg:"" help:"A number from outbox list."`
	AllEvents bool  `help:"Delete every event of the hold, not only its first."`
}

func (c *outboxDiscardCommand) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanDiscardEvents(ctx, c.Hold, c.AllEvents)
	if err != nil {
		return err
	}
	hold := plan.Hold
	question := fmt.Sprintf("Discard event %s for topic %s for good, and try the %d behind it.", hold.FirstEvent, hold.Topic, hold.Events-1)
	if plan.AllEvents {
		question = fmt.Sprintf("Discard all %d events of hold %d, for topic %s, for good.", hold.Events, hold.ID, hold.Topic)
	}
	by, err := c.Ask(ctx, app, question)
	if err != nil {
		return err
	}
	progress := app.Progress("events discarded")
	discarded, err := a.DiscardEvents(ctx, by, plan, progress.Set)
	progress.Done()
	if c.JSON {
		return errors.Join(err, app.PrintJSON(struct {
			Discarded int64 `json:"discarded"`
		}{discarded}))
	}
	app.Printf("Events discarded: %d\n", discarded)
	return err
}
