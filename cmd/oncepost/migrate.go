package main

import (
	"context"
	"errors"
	"io"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/migrations"
)

type migrateCommand struct {
	Print        bool `help:"Write the SQL to standard output instead; needs no database."`
	FromVersion  int  `placeholder:"N" help:"With --print, the version that is already installed (default: none)."`
	Concurrently bool `help:"With --print, build indexes while writes go on. Such SQL cannot run in a transaction."`
}

func (c *migrateCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Print {
		script := migrations.SQL
		if c.Concurrently {
			script = migrations.ConcurrentSQL
		}
		statements, err := script(app.Schema.String(), c.FromVersion)
		if err == nil {
			_, err = io.WriteString(app.Out, statements)
		}
		return err
	}
	if c.FromVersion != 0 {
		return errors.New("--from-version goes with --print; a migration reads the installed version itself")
	}
	pool, err := app.Pool(ctx)
	if err != nil {
		return err
	}
	if err := migrations.Apply(ctx, pool, app.Schema.String()); err != nil {
		return err
	}
	a := admin.New(pool, app.Schema, nil)
	if err := groupOldRecords(ctx, app, a); err != nil {
		return err
	}
	version, err := a.SchemaVersion(ctx)
	if err == nil {
		app.Printf("Schema %s is at version %d.\n", app.Schema, version)
	}
	return err
}
