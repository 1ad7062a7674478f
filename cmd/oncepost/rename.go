package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	namestore "github.com/oncepost/oncepost/internal/store/name"
)

type consumerRename struct {
	Old string `arg:"" help:"The name that it has."`
	New string `arg:"" help:"A name that nothing has run under."`
	cli.Confirm
	cli.Report
}

// A rename takes as long as its receipts take to move, so only its waits are bounded.
const limitRenameWaits = `
	select set_config('statement_timeout', '0', true), set_config('lock_timeout', '1min', true),
		set_config('idle_in_transaction_session_timeout', '1min', true)`

func (c *consumerRename) Run(ctx context.Context, app *cli.App) error {
	err := errors.Join(safetext.Check("the old name", c.Old, identity.MaxName), safetext.Check("the new name", c.New, identity.MaxName))
	if err != nil {
		return err
	}
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	names := namestore.NewStore(app.Schema)
	plan, err := names.PlanRename(ctx, pool, c.Old, c.New)
	if err != nil {
		return err
	}
	app.Notef("Would rename %s. Event IDs and effect keys stay as they are.", cli.Text(describeRename(plan)))
	app.Notef("Neither name can work while the rows move. After that, workers under the old name stop and its requests fail.")
	by, err := c.Ask(ctx, app, fmt.Sprintf("Rename %s to %s.", c.Old, c.New))
	if err != nil {
		return err
	}
	var done namestore.Rename
	err = pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
		if _, err := tx.Exec(ctx, limitRenameWaits); err != nil {
			return err
		}
		if done, err = names.Rename(ctx, tx, c.Old, c.New); err != nil {
			return err
		}
		return installstore.Audit(ctx, tx, app.Schema, by, "consumer rename", describeRename(done))
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w; a rename happens whole or not at all, and it is safe to run again", err)
	case c.JSON:
		return app.PrintJSON(done)
	}
	app.Printf("Renamed %s.\n", cli.Text(describeRename(done)))
	return nil
}

func describeRename(r namestore.Rename) string {
	return fmt.Sprintf("%s to %s, with %s, %s, %s in quarantine and the groups %q",
		r.From, r.To, plural(r.Receipts, "receipt"), plural(r.Positions, "position"), plural(r.Quarantined, "record"), r.Groups)
}
