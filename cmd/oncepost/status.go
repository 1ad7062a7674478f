package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/prose"
)

type statusCommand struct {
	Watch     bool          `short:"w" help:"Report again and again, until interrupted."`
	Interval  time.Duration `default:"2s" help:"How often, with --watch."`
	Stale     time.Duration `default:"1m" help:"How long work may wait before it needs attention."`
	Postponed time.Duration `default:"15m" help:"How long a message may stay postponed before it needs attention."`
	Check     bool          `help:"Exit non-zero if anything needs attention."`
	cli.Report
}

func (c *statusCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Interval < 100*time.Millisecond {
		return errors.New("--interval must be at least 100ms")
	}
	a, err := connectWithKafka(ctx, app)
	if err != nil {
		return err
	}
	if c.Watch {
		return c.watch(ctx, app, a)
	}
	report, err := a.Status(ctx, c.limits())
	if err == nil {
		err = c.print(app, report)
	}
	if err == nil && c.Check && len(report.Attention) > 0 {
		return errors.New(prose.Plural(len(report.Attention), "thing") + " to attend to")
	}
	return err
}

func (c *statusCommand) limits() admin.Limits {
	return admin.Limits{Stale: c.Stale, Postponed: c.Postponed}
}

// watch prints an error and goes on, since it is most needed during an outage.
func (c *statusCommand) watch(ctx context.Context, app *cli.App, a *admin.Admin) error {
	for {
		report, err := a.Status(ctx, c.limits())
		if ctx.Err() != nil {
			return nil
		}
		if !c.JSON && cli.IsTerminal(app.Out) {
			app.Printf("\x1b[H\x1b[2J")
		}
		if err != nil {
			app.Notef("%s: %s", cli.Text(time.Now()), prose.Explain(err))
		} else if err := c.print(app, report); err != nil {
			return err
		}
		if outage.Sleep(ctx, c.Interval) != nil {
			return nil
		}
	}
}

func (c *statusCommand) print(app *cli.App, r admin.Status) error {
	if c.JSON {
		return app.PrintJSON(r)
	}
	if len(r.Attention) == 0 {
		app.Printf("Nothing needs attention.\n")
	}
	printFindings(app, "Needs attention", r.Attention)
	printFindings(app, "Healing by itself", r.Healing)
	app.Printf("\n")
	if err := printTopics(app, r.ByTopic()); err != nil {
		return err
	}
	table := app.Table()
	table.Row("Quarantine", describeQuarantine(r))
	if postponed := describePostponed(r); postponed != "" {
		table.Row("Postponed", postponed)
	}
	table.Row("Outbox", describeOutbox(r))
	table.Row("Timers", describeTimers(r))
	if relay := r.Outbox.Relay; relay != nil {
		table.Row("Relay", relay.Name+", active for "+cli.Text(r.At.Sub(relay.Since)))
	} else {
		table.Row("Relay", "none is active")
	}
	table.Row("Archive", describeArchive(r))
	table.Row("Effects", describeEffects(r))
	table.Row("Installation", r.Location.ID.String())
	table.Row("As of", r.At)
	return table.Flush()
}

func printFindings(app *cli.App, heading string, found []admin.Attention) {
	if len(found) > 0 {
		app.Printf("%s:\n", heading)
	}
	for _, a := range found {
		app.Printf("  [%s] %s\n      %s\n", a.Kind, cli.Text(a.Problem), cli.Text(a.Next))
	}
}

// printTopics sums up the partitions of each consumer and topic.
func printTopics(app *cli.App, topics [][]admin.PartitionStatus) error {
	if len(topics) == 0 {
		return nil
	}
	table := app.Table("CONSUMER", "TOPIC", "PARTITIONS", "PAUSED", "WORKERS", "LAG")
	for _, topic := range topics {
		paused := 0
		for _, p := range topic {
			if p.Pause != "" {
				paused++
			}
		}
		table.Row(topic[0].Consumer, topic[0].Topic, len(topic), paused, topic[0].Workers, describeLag(topic))
	}
	err := table.Flush()
	if !app.Kafka.Configured() {
		app.Printf("Give --brokers to see workers and lag.\n")
	}
	app.Printf("\n")
	return err
}

// describeLag adds a "+" to a sum that leaves out partitions whose lag is not known.
func describeLag(topic []admin.PartitionStatus) string {
	sum, known := admin.SumLag(topic)
	switch known {
	case len(topic):
		return fmt.Sprint(sum)
	case 0:
		return "-"
	}
	return fmt.Sprint(sum, "+")
}

func describeQuarantine(r admin.Status) string {
	var parts []string
	for _, count := range r.Quarantine {
		if count.PostponedSince == nil {
			parts = append(parts, fmt.Sprintf("%s (%s)", count, count.Consumer))
		}
	}
	return listOr(parts, "empty")
}

func describePostponed(r admin.Status) string {
	var parts []string
	for _, count := range r.Quarantine {
		if count.PostponedSince != nil {
			parts = append(parts, fmt.Sprintf("%s (%s), the oldest for %s", count, count.Consumer, cli.Text(max(r.At.Sub(*count.PostponedSince), 0))))
		}
	}
	return strings.Join(parts, "; ")
}

func describeOutbox(r admin.Status) string {
	text := fmt.Sprintf("%d pending", r.Outbox.Pending)
	if r.Outbox.Estimated {
		text = "about " + text
	}
	if r.Outbox.Pending > 0 {
		text += ", the oldest for " + cli.Text(r.BacklogAge())
	}
	text += fmt.Sprintf("; %d held", r.Outbox.Held)
	if r.Outbox.Healing > 0 {
		text += fmt.Sprintf(", %d of them until a partition recovers", r.Outbox.Healing)
	}
	return text
}

func describeArchive(r admin.Status) string {
	archive := r.Outbox.Archive
	switch limit := humanize.IBytes(uint64(archive.Limit)); {
	case archive.Limit == 0:
		return "off"
	case archive.Since == nil:
		return "empty, of " + limit
	default:
		return fmt.Sprintf("reaches back %s, to %s; %s of %s", cli.Text(max(r.At.Sub(*archive.Since), 0)), cli.Text(archive.Since), humanize.IBytes(uint64(archive.Bytes)), limit)
	}
}

func describeEffects(r admin.Status) string {
	var parts []string
	if r.EffectsPaused != nil {
		parts = append(parts, "PAUSED")
	}
	for _, count := range r.Effects {
		if count.Count >= admin.EffectLimit {
			parts = append(parts, fmt.Sprintf("%d+ %s", count.Count, count.State))
		} else if count.Count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count.Count, count.State))
		}
	}
	return listOr(parts, "none")
}

func listOr(parts []string, otherwise string) string {
	if len(parts) == 0 {
		return otherwise
	}
	return strings.Join(parts, ", ")
}
