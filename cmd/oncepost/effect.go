package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/cli"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
)

// effectBulkLimit is how many effects one retry takes by filter.
const effectBulkLimit = 10_000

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

type effectState effectstore.State

func (s *effectState) UnmarshalText(text []byte) error {
	state := effectstore.State(strings.ToLower(strings.TrimSpace(string(text))))
	if !slices.Contains(effectstore.States, state) {
		return fmt.Errorf("%q is not a state; the states are %s", text, strings.Trim(fmt.Sprint(effectstore.States), "[]"))
	}
	*s = effectState(state)
	return nil
}

type effectFilter struct {
	State []effectState `placeholder:"STATE" help:"pending, running, answered, unknown, succeeded or declined."`
	Kind  string        `placeholder:"NAME" help:"Only this kind."`
}

func (f effectFilter) first(limit int) effectstore.Filter {
	filter := effectstore.Filter{Kind: f.Kind, Limit: limit}
	for _, state := range f.State {
		filter.States = append(filter.States, effectstore.State(state))
	}
	if len(filter.States) == 0 {
		filter.States = effectstore.OpenStates
	}
	return filter
}

func withEffects(ctx context.Context, app *cli.App, do func(*pgxpool.Pool, *effectstore.Store) error) error {
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	return do(pool, effectstore.New(app.Schema))
}

// whyPaused tells a restore from an ordinary pause when the operator gave no reason.
func whyPaused(pause *effectstore.Pause) string {
	if pause.LostFrom != nil {
		return cmp.Or(pause.Reason, "the database was restored")
	}
	return cmp.Or(pause.Reason, "an operator gave no reason")
}

// notePause explains why nothing moves.
func notePause(ctx context.Context, app *cli.App, pool *pgxpool.Pool, store *effectstore.Store) error {
	pause, err := store.Paused(ctx, pool)
	if pause != nil {
		app.Notef("Effects have been paused since %s (%s); see: %s", cli.Text(pause.Since), cli.Text(whyPaused(pause)), suggest(app, "effect resume"))
	}
	return err
}

type effectList struct {
	Filter effectFilter `embed:"" group:"Filters"`
	Limit  int          `default:"100" placeholder:"N" help:"List at most so many (default: 100)."`
	cli.Report
}

func (c *effectList) Run(ctx context.Context, app *cli.App) error {
	if c.Limit < 1 || c.Limit > effectstore.CountLimit {
		return fmt.Errorf("--limit must be 1 to %d", effectstore.CountLimit)
	}
	return withEffects(ctx, app, func(pool *pgxpool.Pool, store *effectstore.Store) error {
		effects, err := store.List(ctx, pool, c.Filter.first(c.Limit+1))
		if err != nil {
			return err
		}
		table := app.Table("KEY", "KIND", "STATE", "MESSAGE", "ATTEMPTS", "SINCE", "LAST")
		for _, e := range effects[:min(len(effects), c.Limit)] {
			if !c.JSON {
				table.Row(e.Key, e.Kind, e.State, cli.Shorten(e.MessageID, 40), e.Attempts, e.CreatedAt, cli.Shorten(e.Detail, 80))
			} else if err := app.PrintJSON(e); err != nil {
				return err
			}
		}
		err = table.Flush()
		if len(effects) > c.Limit {
			app.Notef("There are more than these %d; use a filter or --limit.", c.Limit)
		} else if len(effects) == 0 && !c.JSON {
			app.Notef("No effects. Finished ones are listed with --state succeeded,declined.")
		}
		return errors.Join(err, notePause(ctx, app, pool, store))
	})
}

type effectShow struct {
	Key effectKey `arg:"" help:"The effect's key, from the list."`
	cli.Report
}

func (c *effectShow) Run(ctx context.Context, app *cli.App) error {
	return withEffects(ctx, app, func(pool *pgxpool.Pool, store *effectstore.Store) error {
		story, err := store.Story(ctx, pool, string(c.Key))
		if err != nil {
			return err
		}
		if c.JSON {
			return app.PrintJSON(story)
		}
		return errors.Join(printEffect(app, story), notePause(ctx, app, pool, store))
	})
}

func printEffect(app *cli.App, story effectstore.Story) error {
	table := app.Table()
	table.Row("Key", story.Key)
	table.Row("Kind", story.Kind)
	table.Row("State", story.State)
	table.Row("Tenant", story.Tenant)
	table.Row("Message", story.MessageID)
	table.Row("Recorded", story.CreatedAt)
	table.Row("Ambiguous since", story.AmbiguousSince)
	table.Row("Due", story.DueAt)
	table.Row("Finished", story.FinishedAt)
	table.Row("Payload", describeBytes(story.Payload))
	if story.Answer != nil {
		table.Row("Answer", describeBytes(story.Answer))
	}
	if key := cli.Quote(story.Key); story.State == effectstore.Unknown {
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
	if byFilter := len(c.Filter.State) > 0 || c.Filter.Kind != ""; (len(c.Keys) > 0) == byFilter || byFilter && len(c.Filter.State) == 0 {
		return errors.New("say which effects: give either their keys, or --state (and --kind, to narrow it)")
	}
	return withEffects(ctx, app, func(pool *pgxpool.Pool, store *effectstore.Store) error {
		effects, err := c.selected(ctx, app, pool, store)
		if err != nil {
			return err
		}
		unknown := 0
		for _, e := range effects {
			if e.State == effectstore.Unknown {
				unknown++
			}
		}
		by := c.By()
		if unknown > 0 {
			by, err = c.Ask(ctx, app, "Call the provider again for "+plural(unknown, "unknown effect")+
				". If an earlier call landed, or still does, the provider may act twice: ask it first.")
			if err != nil {
				return err
			}
		}
		progress := app.Progress("effects retried")
		var retried int64
		var failures []error
		for _, e := range effects {
			if err := txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error { return store.Retry(ctx, tx, by, e.Key, e.State) }); err == nil {
				retried++
				progress.Set(retried)
			} else if failures = append(failures, err); len(failures) == 10 {
				break
			}
		}
		progress.Done()
		if len(failures) > 0 {
			return fmt.Errorf("retried %d of %d: %w", retried, len(effects), errors.Join(failures...))
		}
		if c.JSON {
			return app.PrintJSON(struct {
				Retried int64 `json:"retried"`
			}{retried})
		}
		app.Printf("Made %s due now, for a runner to take.\n", plural(retried, "effect"))
		return notePause(ctx, app, pool, store)
	})
}

func (c *effectRetry) selected(ctx context.Context, app *cli.App, pool *pgxpool.Pool, store *effectstore.Store) (effects []effectstore.Summary, err error) {
	if len(c.Keys) == 0 {
		effects, err = store.List(ctx, pool, c.Filter.first(effectBulkLimit))
		if len(effects) == effectBulkLimit {
			app.Notef("Taking the oldest %d; run this again for the rest.", effectBulkLimit)
		}
		return effects, err
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(c.Keys))) {
		story, err := store.Story(ctx, pool, string(key))
		if err != nil {
			return nil, fmt.Errorf("nothing was changed: %w", err)
		}
		effects = append(effects, story.Summary)
	}
	return effects, nil
}

type effectResolve struct {
	Key    effectKey   `arg:"" help:"The effect's key, from the list."`
	As     effectState `required:"" placeholder:"succeeded|declined" help:"Whether the provider acted, or did not and never will."`
	Answer *string     `placeholder:"TEXT" help:"The answer's body, if the follow-up reads one."`
	cli.Confirm
	cli.Report
}

func (c *effectResolve) Run(ctx context.Context, app *cli.App) error {
	key, as := string(c.Key), effectstore.State(c.As)
	answer := effectstore.Answer{Declined: as == effectstore.Declined}
	if answer.State() != as {
		return errors.New("--as must be succeeded or declined")
	}
	if c.Answer != nil {
		answer.Body = []byte(*c.Answer)
	}
	return withEffects(ctx, app, func(pool *pgxpool.Pool, store *effectstore.Store) error {
		story, err := store.Story(ctx, pool, key)
		if err != nil {
			return err
		}
		by, err := c.Ask(ctx, app, fmt.Sprintf("Resolve the %s %s %s (%s) as %s. Its follow-up then commits, and that cannot be undone.",
			story.State, story.Kind, key, cli.Shorten(string(story.Payload), 200), as))
		if err != nil {
			return err
		}
		if err := txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error { return store.Resolve(ctx, tx, by, key, answer) }); err != nil {
			return err
		}
		if c.JSON {
			return app.PrintJSON(struct {
				Key string            `json:"key"`
				As  effectstore.State `json:"resolved_as"`
			}{key, as})
		}
		app.Printf("Resolved. A runner commits the follow-up; see: %s\n", suggest(app, "effect show %s", cli.Quote(key)))
		return notePause(ctx, app, pool, store)
	})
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
	return withEffects(ctx, app, func(pool *pgxpool.Pool, store *effectstore.Store) error {
		if err := txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error { return store.Pause(ctx, tx, c.By(), c.Restored) }); err != nil {
			return err
		}
		if c.JSON {
			return app.PrintJSON(effectsPaused{true})
		}
		app.Printf("Effects are paused; attempts under way run to their end. To go on: %s\n", suggest(app, "effect resume"))
		return nil
	})
}

type effectResume struct {
	cli.Confirm
	cli.Report
}

func (c *effectResume) Run(ctx context.Context, app *cli.App) error {
	return withEffects(ctx, app, func(pool *pgxpool.Pool, store *effectstore.Store) error {
		pause, err := store.Paused(ctx, pool)
		if err == nil && pause != nil {
			err = c.resume(ctx, app, pool, store, *pause)
		}
		if err != nil {
			return err
		}
		if c.JSON {
			return app.PrintJSON(effectsPaused{false})
		}
		app.Printf("Effects are running.\n")
		return nil
	})
}

func (c *effectResume) resume(ctx context.Context, app *cli.App, pool *pgxpool.Pool, store *effectstore.Store, pause effectstore.Pause) (err error) {
	by := c.By()
	if pause.LostFrom != nil {
		by, err = c.Ask(ctx, app, fmt.Sprintf("Resume effects after a restore. Calls made since %s may be missing from this database, "+
			"so each unfinished effect, and each that an earlier message makes again, is looked up or repeated under its key where that is safe, "+
			"and otherwise stops as unknown. Calls for lost HTTP requests are known only to the provider: compare with its records.", cli.Text(pause.LostFrom)))
		if err != nil {
			return err
		}
	}
	return txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error { return store.Resume(ctx, tx, by, pause) })
}
