package main

import (
	"context"
	"errors"

	"github.com/oncepost/oncepost/cmd/ledger/internal/demo"
	"github.com/oncepost/oncepost/internal/cli"
)

type demoCommand struct {
	Commands int    `default:"50000" help:"How many different commands to send, from 100 to 1,000,000."`
	Keep     bool   `help:"Afterwards, leave everything running and print how to connect. Ctrl-C ends it."`
	Console  string `type:"existingfile" placeholder:"PROGRAM" help:"As --keep, and also run the console of this oncepost command, with traffic to look at."`
}

func (c *demoCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Commands < 100 || c.Commands > 1_000_000 {
		return errors.New("--commands must be from 100 to 1,000,000")
	}
	return demo.Run(ctx, demo.Config{Commands: c.Commands, Keep: c.Keep || c.Console != "", Console: c.Console, Out: app.Out, Logger: app.Logger})
}
