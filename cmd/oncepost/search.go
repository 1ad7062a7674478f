package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

type searchCommand struct {
	Text string `arg:"" help:"A key, a message ID, an idempotency key, an event ID or an effect's key."`
	cli.Report
}

func (searchCommand) Help() string {
	return "The whole text must match. Spaces and quotes around it, and a UUID's case, do not matter. It exits with status 1 if nothing has the text."
}

func (c *searchCommand) Run(ctx context.Context, app *cli.App) error {
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	found, err := a.Search(ctx, c.Text)
	if err != nil {
		return err
	}
	table := app.Table("KIND", "LATEST", "FOUND", "SEE")
	err = printList(app, c.Report, table, found.Matches, func(m admin.Match) {
		what, see := describeMatch(app, m)
		table.Row(m.Kind, m.At, what, see)
	})
	if found.Truncated {
		app.Notef("There are more than these %d of a kind.", admin.StoryLimit)
	}
	for _, sentence := range found.Unknown {
		app.Notef("%s", sentence)
	}
	if err == nil && len(found.Matches) == 0 {
		return errors.New("nothing stored has this key or ID; it may be on its way, or older than the retention")
	}
	return err
}

func describeMatch(app *cli.App, m admin.Match) (what, see string) {
	if m.Message != nil {
		see = suggest(app, "inspect %s", cli.Quote(m.Message.MessageID))
	}
	switch m.Kind {
	case admin.MatchKey:
		return m.Text, suggest(app, "inspect --key %s", cli.Quote(m.Text))
	case admin.MatchEvent:
		return describeEvent(app, *m.Event), see
	case admin.MatchEffect:
		return m.Text, suggest(app, "effect show %s", cli.Quote(m.Text))
	default:
		return fmt.Sprintf("%s: %s", describeName(*m.Message), m.Outcome), see
	}
}
