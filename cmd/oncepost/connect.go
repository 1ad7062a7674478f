package main

import (
	"context"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

// connect fails at once if the database is down or of the wrong version. It ignores Kafka's flags.
func connect(ctx context.Context, app *cli.App) (*admin.Admin, error) {
	pool, err := app.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return admin.New(pool, app.Schema, nil), nil
}

// connectWithKafka is [connect] for a command that also asks the brokers, if any are set.
func connectWithKafka(ctx context.Context, app *cli.App) (*admin.Admin, error) {
	pool, err := app.Connect(ctx)
	if err != nil {
		return nil, err
	}
	client, err := app.OptionalKafka()
	if err != nil {
		return nil, err
	}
	return admin.New(pool, app.Schema, client), nil
}
