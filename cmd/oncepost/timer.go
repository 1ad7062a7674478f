package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

type timerCommand struct {
	List   timerList   `cmd:"" default:"withargs" help:"List waiting timers, in the order in which they will fire."`
	Show   timerShow   `cmd:"" help:"Show a timer with its event."`
	Cancel timerCancel `cmd:"" help:"Delete a timer, so that its event is never sent."`
	Fire   timerFire   `cmd:"" help:"Make a timer due now."`
}

type timerList struct {
	Tenant  string `placeholder:"NAME" help:"Only this tenant's (default: every tenant's)."`
	Prefix  string `placeholder:"TEXT" help:"Only those whose name starts with this."`
	Topic   string `placeholder:"NAME" help:"Only those for this topic."`
	Key     string `placeholder:"TEXT" help:"Only those whose event has this key."`
	Overdue bool   `help:"Only those whose time has come."`
	Limit   uint16 `default:"100" help:"The most timers to list, up to 65535."`
	cli.Report
}

func (c *timerList) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	filter := admin.TimerFilter{Tenant: c.Tenant, Prefix: c.Prefix, Topic: strings.TrimSpace(c.Topic), Key: c.Key, Overdue: c.Overdue}
	timers, more, err := a.Timers(ctx, filter, int(c.Limit))
	if err != nil {
		return err
	}
	if more {
		defer app.Notef("There are more than these %d; use a filter or --limit.", c.Limit)
	} else if len(timers) == 0 && !c.JSON {
		app.Notef("No timers.")
	}
	table := app.Table("DUE", "TENANT", "NAME", "TOPIC", "TYPE", "KEY")
	return printList(app, c.Report, table, timers, func(t admin.Timer) {
		table.Row(t.DueAt, cli.Shorten(t.Tenant, 40), cli.Shorten(t.Name, 80), t.Topic, cli.Shorten(t.Type, 40), cli.Shorten(string(t.Key), 40))
	})
}

// TimerSelection names one timer.
type TimerSelection struct {
	Name   string `arg:"" help:"The timer's name."`
	Tenant string `default:"default" help:"The tenant that it belongs to."`
}

func (s TimerSelection) read(ctx context.Context, app *cli.App) (a *admin.Admin, timer admin.TimerDetail, err error) {
	if a, err = connect(ctx, app); err == nil {
		timer, err = a.Timer(ctx, admin.TimerName{Tenant: s.Tenant, Name: s.Name})
	}
	return a, timer, err
}

type timerShow struct {
	TimerSelection
	cli.Report
}

func (c *timerShow) Run(ctx context.Context, app *cli.App) error {
	_, t, err := c.read(ctx, app)
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(t)
	}
	table := app.Table()
	table.Row("Name", t.Name)
	table.Row("Tenant", t.Tenant)
	table.Row("Due", t.DueAt)
	table.Row("Scheduled", t.ScheduledAt)
	if t.MessageID != "" {
		table.Row("By", "message "+t.MessageID+" of "+t.Consumer)
	}
	table.Row("Event", t.EventID)
	table.Row("Type", t.Type)
	table.Row("Topic", t.Topic)
	table.Row("Key", describeBytes(t.Key))
	for _, header := range t.Headers {
		table.Row("Header", header.Name+": "+describeBytes(header.Value))
	}
	table.Row("Value", describeBytes(t.Value))
	return table.Flush()
}

type timerCancel struct {
	TimerSelection
	cli.Confirm
	cli.Report
}

func (c *timerCancel) Run(ctx context.Context, app *cli.App) error {
	a, t, err := c.read(ctx, app)
	if err != nil {
		return err
	}
	by, err := c.Ask(ctx, app, "Cancel timer "+describeTimer(t.Summary)+". The event will never be sent.")
	if err == nil {
		err = a.CancelTimer(ctx, by, t.Summary)
	}
	switch {
	case err != nil:
		return err
	case c.JSON:
		return app.PrintJSON(struct {
			Cancelled bool `json:"cancelled"`
		}{true})
	}
	app.Printf("Cancelled.\n")
	return nil
}

type timerFire struct {
	TimerSelection
	cli.Confirm
	cli.Report
}

func (c *timerFire) Run(ctx context.Context, app *cli.App) error {
	a, t, err := c.read(ctx, app)
	if err != nil {
		return err
	}
	by, err := c.Ask(ctx, app, "Fire timer "+describeTimer(t.Summary)+". The event will be sent now.")
	if err == nil {
		err = a.FireTimer(ctx, by, t.Summary)
	}
	switch {
	case err != nil:
		return err
	case c.JSON:
		return app.PrintJSON(admin.Fired{Due: true, EventID: t.EventID})
	}
	app.Printf("It is due now, and the active relay will send event %s.\n", cli.Text(t.EventID))
	return nil
}

func describeTimer(t admin.Timer) string {
	return fmt.Sprintf("%s of tenant %s, due at %s: %s %s for %s", t.Name, t.Tenant, cli.Text(t.DueAt), t.Type, t.EventID, t.Topic)
}

func describeTimers(r admin.Status) string {
	timers := r.Timers
	text := fmt.Sprintf("%d waiting", timers.Waiting)
	if timers.Estimated {
		text = "about " + text
	}
	switch {
	case timers.NextDue == nil:
		return "none"
	case timers.Overdue > 0:
		return fmt.Sprintf("%s; %s overdue, the oldest for %s", text, r.OverdueTimers(), cli.Text(timers.Lateness()))
	}
	return text + "; the next is due at " + cli.Text(timers.NextDue)
}
