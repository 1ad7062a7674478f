package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

type consumerBind struct {
	Group string `arg:"" help:"The Kafka consumer group."`
	Name  string `arg:"" help:"The consumer that is to work under it."`
	cli.Confirm
	cli.Report
}

// binding is what bind did to a group.
type binding struct {
	Group string `json:"group"`
	From  string `json:"from,omitzero"`
	To    string `json:"to"`
}

func (b binding) String() string {
	return fmt.Sprintf("group %s to %s, in place of %s", b.Group, b.To, cmp.Or(b.From, "no name"))
}

func (c *consumerBind) Run(ctx context.Context, app *cli.App) error {
	err := errors.Join(safetext.Check("the group", c.Group, identity.MaxGroup), safetext.Check("the name", c.Name, identity.MaxName))
	if err != nil {
		return err
	}
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	names, change := namestore.NewStore(app.Schema), binding{Group: c.Group, To: c.Name}
	if change.From, err = names.BoundTo(ctx, pool, c.Group); err != nil {
		return err
	}
	if change.From == change.To {
		return fmt.Errorf("group %q is already bound to %q", c.Group, c.Name)
	}
	if err := change.noteConsequences(ctx, app, pool); err != nil {
		return err
	}
	by, err := c.Ask(ctx, app, fmt.Sprintf("Bind %s.", change))
	if err != nil {
		return err
	}
	err = txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error {
		if err := names.Bind(ctx, tx, change.Group, change.From, change.To); err != nil {
			return err
		}
		return installstore.Audit(ctx, tx, app.Schema, by, "consumer bind", change.String())
	})
	switch {
	case errors.Is(err, txn.ErrUnknown):
		return fmt.Errorf("%w; to see whether it happened, run: %s", err, suggest(app, "audit"))
	case err != nil:
		return err
	case c.JSON:
		return app.PrintJSON(change)
	}
	app.Printf("Bound %s.\n", cli.Text(change))
	return nil
}

func (b binding) noteConsequences(ctx context.Context, app *cli.App, pool *pgxpool.Pool) error {
	note := func(format string, args ...any) { app.Notef("%s", cli.Text(fmt.Sprintf(format, args...))) }
	note("%s would carry on from its own positions, and where it has none from the group's offsets. What another name has applied is new to it.", b.To)
	if b.From == "" {
		return nil
	}
	note("The workers of %s in this group would stop. To keep its receipts instead, run: %s",
		b.From, suggest(app, "consumer rename %s %s", cli.Quote(b.From), cli.Quote(b.To)))
	positions, err := positionstore.NewStore(app.Schema).List(ctx, pool, "")
	next := map[positionstore.Key]int64{}
	for _, p := range positions {
		next[p.Key] = p.NextOffset
	}
	for _, p := range positions {
		if p.Consumer != b.From {
			continue
		}
		if resume, found := next[positionstore.Key{Consumer: b.To, Topic: p.Topic, Partition: p.Partition}]; found && resume < p.NextOffset {
			note("%s: up to %s that %s has handled would be APPLIED AGAIN, unless %s first seeks to offset %d.",
				p.Key, plural(p.NextOffset-resume, "record"), b.From, b.To, p.NextOffset)
		}
		if p.Held > 0 {
			note("%s: new records would OVERTAKE up to %s failed or held under %s.", p.Key, plural(p.Held, "record"), b.From)
		}
	}
	return err
}
