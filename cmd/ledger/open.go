package main

import (
	"context"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/internal/cli"
)

type openCommand struct {
	Accounts []string `arg:"" name:"account" help:"The accounts' IDs."`
	Tenant   string   `default:"default" help:"The tenant that they belong to."`
}

func (c *openCommand) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Pool(ctx)
	if err != nil {
		return err
	}
	if err := books.CheckTables(ctx, pool); err != nil {
		return err
	}
	opened, err := books.Open(ctx, pool, c.Tenant, c.Accounts...)
	if err != nil {
		return err
	}
	app.Notef("Opened %d of %d; any others were open already.", opened, len(c.Accounts))
	return nil
}
