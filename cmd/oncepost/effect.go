package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type effectCommand struct {
	List    effectList    `cmd:"" default:"withargs" help:"List unfinished effects, oldest first."`
	Show    effectShow    `cmd:"" help:"Show an effect with the history of its attempts."`
	Retry   effectRetry   `cmd:"" help:"Try waiting effects now, or call the provider again for unknown ones."`
	Resolve effectResolve `cmd:"" help:"Give an effect the answer that you got from the provider."`
	Pause   effectPause   `cmd:"" help:"Stop runners from claiming effects."`
	Resume  effectResume  `cmd:"" help:"Let runners claim effects again."`
}

// effectKey ignores the spaces that come with pasting; no key has any.
type effectKey string

func (k *effectKey) UnmarshalText(text []byte) error {
	*k = effectKey(strings.TrimSpace(string(text)))
	return nil
}

type effectState admin.EffectState

func (s *effectState) UnmarshalText(text []byte) error {
	state := admin.EffectState(cli.Word(text))
	if !slices.Contains(admin.EffectStates, state) {
		return fmt.Errorf("%q is not a state; the states are %s", text, strings.Trim(fmt.Sprint(admin.EffectStates), "[]"))
	}
	*s = effectState(state)
	return nil
}

type effectFilter struct {
	State []effectState `placeholder:"STATE" help:"scheduled, pending, running, answered, unknown, succeeded, declined or cancelled."`
	Kind  string        `placeholder:"NAME" help:"Only this kind."`
}

func (f effectFilter) filter() admin.EffectFilter {
	filter := admin.EffectFilter{Kind: f.Kind}
	for _, state := range f.State {
		filter.States = append(filter.States, admin.EffectState(state))
	}
	return filter
}

// notePause says so if effects are paused, since nothing will then move.
func notePause(ctx context.Context, app *cli.App, a *admin.Admin) error {
	pause, err := a.EffectsPaused(ctx)
	if pause != nil {
		app.Notef("Effects have been paused since %s (%s); see: %s", cli.Text(pause.Since), cli.Text(pause.Why()), suggest(app, "effect resume"))
	}
	return err
}

type effectList struct {
	Filter effectFilter `embed:"" group:"Filters"`
	Limit  int          `default:"100" placeholder:"N" help:"List at most so many (default: 100)."`
	cli.Report
}

func (c *effectList) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	table := app.Table("KEY", "KIND", "STATE", "NAME", "MESSAGE", "ATTEMPTS", "SINCE", "DUE", "LAST")
	list := listPrinter[admin.Effect]{app: app, format: c.Report, table: table, addRow: func(e admin.Effect) {
		table.Row(e.Key, e.Kind, e.State, cli.Shorten(e.Name, 40), cli.Shorten(e.MessageID, 40), e.Attempts, e.CreatedAt, e.DueAt, cli.Shorten(e.Detail, 80))
	}}
	more, err := a.Effects(ctx, c.Filter.filter(), c.Limit, list.print)
	if err != nil {
		return err
	}
	err = table.Flush()
	if more {
		app.Notef("There are more than these %d; use a filter or --limit.", c.Limit)
	} else if list.count == 0 && !c.JSON {
		app.Notef("No effects. Finished ones are listed with --state succeeded,declined,cancelled.")
	}
	return errors.Join(err, notePause(ctx, app, a))
}

type effectShow struct {
	Key effectKey `arg:"" help:"The effect's key, from the list."`
	cli.Report
}

func (c *effectShow) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	story, err := a.Effect(ctx, string(c.Key))
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(story)
	}
	return errors.Join(printEffect(app, story), notePause(ctx, app, a))
}

func printEffect(app *cli.App, story admin.EffectDetail) error {
	table := app.Table()
	table.Row("Key", story.Key)
	table.Row("Name", story.Name)
	table.Row("Kind", story.Kind)
	table.Row("State", story.State)
	table.Row("Tenant", story.Tenant)
	table.Row("Message", story.MessageID)
	table.Row("Recorded", story.CreatedAt)
	table.Row("Ambiguous since", story.AmbiguousSince)
	table.Row("Due", story.DueAt)
	table.Row("Cancel asked", story.CancelledAt)
	table.Row("Finished", story.FinishedAt)
	table.Row("Payload", describeBytes(story.Payload))
	if story.Answer != nil {
		table.Row("Answer", describeBytes(story.Answer))
	}
	if key := cli.Quote(story.Key); story.State == admin.EffectUnknown {
		table.Row("Next", "ask the provider about this key, and then")
		table.Row(" ", "if it acted: "+suggest(app, "effect resolve %s --as succeeded", key))
		table.Row(" ", "if it did not, and should: "+suggest(app, "effect retry %s", key))
		table.Row(" ", "if it did not, and never will: "+suggest(app, "effect resolve %s --as declined", key))
	}
	if err := table.Flush(); err != nil || len(story.History) == 0 {
		return err
	}
	app.Printf("\n")
	table = app.Table("ATTEMPT", "STARTED", "BY", "OUTCOME", "DETAIL")
	for _, attempt := range story.History {
		outcome := string(attempt.Outcome)
		if attempt.Fenced {
			outcome = "fenced"
		} else if attempt.EndedAt == nil {
			outcome = "no recorded end"
		}
		table.Row(attempt.Number, attempt.StartedAt, attempt.Actor, outcome, attempt.Detail)
	}
	return table.Flush()
}

type effectRetry struct {
	Keys   []effectKey  `arg:"" optional:"" name:"key" help:"Effects' keys, from the list."`
	Filter effectFilter `embed:"" group:"Filters"`
	cli.Confirm
	cli.Report
}

func (c *effectRetry) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	var keys []string
	for _, key := range c.Keys {
		keys = append(keys, string(key))
	}
	plan, err := a.PlanRetryEffects(ctx, keys, c.Filter.filter())
	if err != nil {
		return err
	}
	if plan.More {
		app.Notef("Taking the oldest %d; run this again for the rest.", len(plan.Effects))
	}
	by := c.By()
	if unknown := plan.Unknown(); unknown > 0 {
		by, err = c.Ask(ctx, app, "Call the provider again for "+prose.Plural(unknown, "unknown effect")+
			". If an earlier call landed, or still does, the provider may act twice: ask it first.")
		if err != nil {
			return err
		}
	}
	progress := app.Progress("effects retried")
	retried, err := a.RetryEffects(ctx, by, plan, progress.Set)
	progress.Done()
	if err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(struct {
			Retried int64 `json:"retried"`
		}{retried})
	}
	app.Printf("Made %s due now, for a runner to take.\n", prose.Plural(retried, "effect"))
	return notePause(ctx, app, a)
}

type effectResolve struct {
	Key    effectKey   `arg:"" help:"The effect's key, from the list."`
	As     effectState `required:"" placeholder:"succeeded|declined" help:"Whether the provider acted, or did not and never will."`
	Answer *string     `placeholder:"TEXT" help:"The answer's body, if the follow-up reads one."`
	cli.Confirm
	cli.Report
}

func (c *effectResolve) Run(ctx context.Context, app *cli.App) error {
	key, as := string(c.Key), admin.EffectState(c.As)
	answer := admin.EffectAnswer{Declined: as == admin.EffectDeclined}
	if answer.State() != as {
		return errors.New("--as must be succeeded or declined")
	}
	if c.Answer != nil {
		answer.Body = []byte(*c.Answer)
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanResolve(ctx, key, answer)
	if err != nil {
		return err
	}
	by, err := c.Ask(ctx, app, fmt.Sprintf("Resolve the %s %s %s (%s) as %s. Its follow-up then commits, and that cannot be undone.",
		plan.Effect.State, plan.Effect.Kind, key, cli.Shorten(string(plan.Effect.Payload), 200), as))
	if err != nil {
		return err
	}
	if err := a.Resolve(ctx, by, plan); err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(admin.Resolved{Key: key, As: as})
	}
	app.Printf("Resolved. A runner commits the follow-up; see: %s\n", suggest(app, "effect show %s", cli.Quote(key)))
	return notePause(ctx, app, a)
}

// effectsPaused is what pause and resume report.
type effectsPaused struct {
	Paused bool `json:"paused"`
}

type effectPause struct {
	Restored bool `help:"The database was restored from a backup, so calls may have been made that it does not know of."`
	cli.Confirm
	cli.Report
}

func (c *effectPause) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	if err := a.PauseEffects(ctx, c.By(), c.Restored); err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(effectsPaused{true})
	}
	app.Printf("Effects are paused; attempts under way run to their end. To go on: %s\n", suggest(app, "effect resume"))
	return nil
}

type effectResume struct {
	cli.Confirm
	cli.Report
}

func (c *effectResume) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanResumeEffects(ctx)
	if err != nil {
		return err
	}
	by := c.By()
	if pause := plan.Pause; pause != nil && pause.LostFrom != nil {
		by, err = c.Ask(ctx, app, fmt.Sprintf("Resume effects after a restore. Calls made since %s may be missing from this database, "+
			"so each unfinished effect, and each that an earlier message makes again, is looked up or repeated under its key where that is safe, "+
			"and otherwise stops as unknown. Calls for lost HTTP requests are known only to the provider: compare with its records.", cli.Text(pause.LostFrom)))
		if err != nil {
			return err
		}
	}
	if err := a.ResumeEffects(ctx, by, plan); err != nil {
		return err
	}
	if c.JSON {
		return app.PrintJSON(effectsPaused{false})
	}
	app.Printf("Effects are running.\n")
	return nil
}
