package main

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/migrations"
)

type migrateCommand struct{}

func (migrateCommand) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Pool(ctx)
	if err != nil {
		return err
	}
	if err := migrations.Apply(ctx, pool, app.Schema.String()); err != nil {
		return err
	}
	if err := books.Migrate(ctx, pool); err != nil {
		return fmt.Errorf("create the ledger's tables: %w", err)
	}
	app.Notef("Schemas %s and ledger are up to date.", app.Schema)
	return nil
}
