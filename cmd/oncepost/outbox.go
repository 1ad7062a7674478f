package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/safetext"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

type outboxCommand struct {
	List    outboxListCommand    `cmd:"" default:"withargs" help:"List the topics and keys whose events are held, and why."`
	Retry   outboxRetryCommand   `cmd:"" help:"Have the relay try held events now, sooner than it would by itself."`
	Discard outboxDiscardCommand `cmd:"" help:"Delete the event that Kafka refuses, which releases those behind it."`
}

type outboxListCommand struct {
	cli.Report
	Topic string `help:"Only this topic."`
	Limit uint16 `default:"100" help:"The most holds to list."`
}

func (c *outboxListCommand) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	holds, err := outboxstore.New(pool, app.Schema).Holds(ctx, outboxstore.HoldFilter{Topic: strings.TrimSpace(c.Topic)}, int(c.Limit)+1)
	if err != nil {
		return err
	}
	if len(holds) > int(c.Limit) {
		holds = holds[:c.Limit]
		defer app.Notef("There are more; raise --limit or give --topic.")
	} else if len(holds) == 0 && !c.JSON {
		app.Notef("No events are held.")
	}
	table := app.Table("HOLD", "TOPIC", "KEY", "EVENTS", "FIRST EVENT", "SINCE", "REASON")
	for _, hold := range holds {
		if !c.JSON {
			table.Row(hold.ID, hold.Topic, heldKey(hold), hold.Events, cli.Shorten(hold.FirstEvent, 40), hold.Since, hold.Reason)
		} else if err := app.PrintJSON(hold); err != nil {
			return err
		}
	}
	return table.Flush()
}

func heldKey(hold outboxstore.Hold) string {
	switch hold.Scope {
	case outboxstore.ScopeTopic:
		return "(all)"
	case outboxstore.ScopeEvent:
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
	filter := outboxstore.HoldFilter{ID: c.Hold, Topic: strings.TrimSpace(c.Topic)}
	if filter == (outboxstore.HoldFilter{}) && !c.All {
		return fmt.Errorf("say what to retry: --all, --topic, or a hold's number from %s", app.Schema.Command("outbox list"))
	}
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	holds, err := outboxstore.New(pool, app.Schema).Retry(ctx, filter, c.By())
	if err != nil {
		return err
	}
	if holds == 0 && c.Hold != 0 {
		return noSuchHold(app, c.Hold)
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
	if c.Hold <= 0 {
		return noSuchHold(app, c.Hold)
	}
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	outbox := outboxstore.New(pool, app.Schema)
	holds, err := outbox.Holds(ctx, outboxstore.HoldFilter{ID: c.Hold}, 1)
	if err != nil {
		return err
	}
	if len(holds) == 0 {
		return noSuchHold(app, c.Hold)
	}
	// Going by seq spares the events that arrive while the operator reads the plan.
	hold := holds[0]
	lastSeq, topic := hold.FirstSeq, safetext.Escape(hold.Topic)
	plan := fmt.Sprintf("Discard event %s for topic %s for good, and try the %d behind it.", safetext.Escape(hold.FirstEvent), topic, hold.Events-1)
	if c.AllEvents {
		lastSeq, plan = hold.LastSeq, fmt.Sprintf("Discard all %d events of hold %d, for topic %s, for good.", hold.Events, hold.ID, topic)
	}
	by, err := c.Ask(ctx, app, plan)
	if err != nil {
		return err
	}
	progress := app.Progress("events discarded")
	discarded, err := outbox.Discard(ctx, hold, lastSeq, by, progress.Set)
	progress.Done()
	if c.JSON {
		return errors.Join(err, app.PrintJSON(struct {
			Discarded int64 `json:"discarded"`
		}{discarded}))
	}
	app.Printf("Events discarded: %d\n", discarded)
	return err
}

func noSuchHold(app *cli.App, hold int64) error {
	return fmt.Errorf("there is no hold %d: its events may have gone out; see %s", hold, app.Schema.Command("outbox list"))
}
