package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/admin/doctor"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type doctorCommand struct {
	For         []doctor.Job  `placeholder:"JOB" help:"Fail unless this role has the grants for: enqueue, timers, requests, sql-claims, sql-effects, worker, relay, effects, operator or read."`
	Topic       []string      `placeholder:"NAME" help:"Check these topics as well as those in use."`
	SnapshotAge time.Duration `default:"5m" help:"Report a transaction older than this."`
	EventLimit  int64         `default:"1000000" placeholder:"BYTES" help:"The size of the largest event that your services may enqueue."`
	Strict      bool          `help:"Exit non-zero on a warning too."`
	cli.Report
}

func (c *doctorCommand) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.AnyPool(ctx)
	if err != nil {
		return err
	}
	client, err := app.OptionalKafka()
	if err != nil {
		return err
	}
	report := admin.New(pool, app.Schema, client).Doctor(ctx, doctor.Options{
		Jobs: c.For, Topics: c.Topic, SnapshotAge: c.SnapshotAge, EventLimit: c.EventLimit,
	})
	if err := errors.Join(ctx.Err(), c.print(app, report)); err != nil {
		return err
	}
	if failed, warned := report.Count(doctor.Fail), report.Count(doctor.Warn); failed > 0 || c.Strict && warned > 0 {
		return fmt.Errorf("%s and %s; each has its remedy above", prose.Plural(failed, "failure"), prose.Plural(warned, "warning"))
	}
	return nil
}

func (c *doctorCommand) print(app *cli.App, report doctor.Report) error {
	table := app.Table()
	return printList(app, c.Report, table, report, func(finding doctor.Finding) {
		table.Row(strings.ToUpper(string(finding.Level)), finding.Check, finding.Detail)
		if finding.Remedy != "" {
			table.Row(" ", " ", "-> "+finding.Remedy)
		}
	})
}
