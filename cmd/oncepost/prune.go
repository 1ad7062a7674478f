package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/cli"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/internal/txn"
)

type pruneCommand struct {
	Consumer string `placeholder:"NAME" help:"Prune only this consumer's receipts."`
	cli.Confirm
	cli.Report
}

// The index is walked from one consumer to the next, not scanned.
const selectRetentions = `
	with recursive consumers as (
		select min(consumer) as name from {schema}.inbox_batch
		union all select (select min(consumer) from {schema}.inbox_batch where consumer > name) from consumers where name is not null)
	select name, now() - coalesce(retention, $1) from consumers left join {schema}.consumer_retention on consumer = name
	where name is not null order by name`

type expiry struct {
	Consumer string
	Before   time.Time
}

type pruned struct {
	Receipts   int64 `json:"receipts"`
	Deliveries int64 `json:"delivery_records"`
	Effects    int64 `json:"effects"`
}

func (p pruned) String() string {
	return fmt.Sprintf("%s, %s and %s", plural(p.Receipts, "receipt"), plural(p.Deliveries, "delivery record"), plural(p.Effects, "finished effect"))
}

func (c *pruneCommand) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	rows, _ := pool.Query(ctx, app.Schema.SQL(selectRetentions), inboxstore.DefaultRetention)
	expiries, err := pgx.CollectRows(rows, pgx.RowToStructByPos[expiry])
	if err != nil {
		return err
	}
	plan := "Remove receipts, delivery records and finished effects that have passed their retention."
	if c.Consumer != "" {
		if expiries = slices.DeleteFunc(expiries, func(e expiry) bool { return e.Consumer != c.Consumer }); len(expiries) == 0 {
			return fmt.Errorf("consumer %q has no receipts; check its name, or leave --consumer out", c.Consumer)
		}
		plan = "Remove these receipts."
	}
	for _, e := range expiries {
		app.Notef("%s: receipts from before %s would go; a new copy of such a message then counts as new.", cli.Text(e.Consumer), cli.Text(e.Before))
	}
	by, err := c.Ask(ctx, app, plan)
	if err != nil {
		return err
	}
	removed, err := c.prune(ctx, app, pool, expiries)
	if removed != (pruned{}) {
		// What an interrupted run removed is on record too.
		recorded := txn.RunInternal(context.WithoutCancel(ctx), pool, func(ctx context.Context, tx pgx.Tx) error {
			return installstore.Audit(ctx, tx, app.Schema, by, "prune", removed.String())
		})
		if err == nil {
			err = recorded
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("stopped after removing %s; it is safe to run again: %w", removed, err)
	case c.JSON:
		return app.PrintJSON(removed)
	}
	app.Printf("Removed %s.\n", removed)
	return nil
}

func (c *pruneCommand) prune(ctx context.Context, app *cli.App, pool *pgxpool.Pool, expiries []expiry) (removed pruned, err error) {
	for _, e := range expiries {
		progress := app.Progress("receipts of " + e.Consumer + " removed")
		count, err := inboxstore.NewStore(app.Schema, e.Consumer).Prune(ctx, pool, 0, progress.Set)
		progress.Done()
		if removed.Receipts += count; err != nil {
			return removed, err
		}
	}
	if c.Consumer != "" {
		return removed, nil
	}
	progress := app.Progress("delivery records removed")
	removed.Deliveries, err = outboxstore.New(pool, app.Schema).PruneDeliveries(ctx, progress.Set)
	if progress.Done(); err != nil {
		return removed, err
	}
	progress = app.Progress("finished effects removed")
	defer progress.Done()
	removed.Effects, err = effectstore.New(app.Schema).Prune(ctx, pool, progress.Set)
	return removed, err
}
