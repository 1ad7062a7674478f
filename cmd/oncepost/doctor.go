package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/doctor"
	"github.com/oncepost/oncepost/internal/pg"
)

type doctorCommand struct {
	For         []doctor.Job  `placeholder:"JOB" help:"Fail unless this role has the grants for: enqueue, requests, worker, relay, effects, operator or read."`
	Topic       []string      `placeholder:"NAME" help:"Check these topics as well as those in use."`
	SnapshotAge time.Duration `default:"5m" help:"Report a transaction older than this."`
	EventLimit  int64         `default:"1000000" placeholder:"BYTES" help:"The size of the largest event that your services may enqueue."`
	Strict      bool          `help:"Exit non-zero on a warning too."`
	cli.Report
}

// A sample is enough to find the topics in use, however long the backlog.
const selectTopicUses = `
	select topic, bool_or(consumed), max(size) from (
		select topic, true as consumed, 0::bigint as size from {schema}.consumer_position
		union all (select topic, false, ` + eventSize + ` from {schema}.outbox where held order by seq limit 10000)
		union all (select topic, false, ` + eventSize + ` from {schema}.outbox where not held order by seq limit 10000)
		union all select unnest(topics), false, 0 from (select topics from {schema}.outbox_delivery order by delivered_at desc limit 50) recent
	) uses group by topic`

const eventSize = `coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0)`

func (c *doctorCommand) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.AnyPool(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	admin, closeAdmin, err := optionalAdmin(app)
	if err != nil {
		return err
	}
	defer closeAdmin()

	var report doctor.Report
	uses := map[string]doctor.Use{}
	for _, topic := range c.Topic {
		uses[strings.TrimSpace(topic)] = doctor.Use{}
	}
	if err := pg.Bounded(ctx, pool, pg.Timeout, pool.Ping); err != nil {
		report = append(report, doctor.Finding{Check: "server", Level: doctor.Fail, Detail: cli.Explain(err), Remedy: "mend that, and run this again"})
	} else {
		doctor.Database{Pool: pool, Schema: app.Schema, Jobs: c.For, SnapshotAge: c.SnapshotAge}.Examine(ctx, &report)
		if err := addTopicUses(ctx, app, pool, uses); err != nil && admin != nil {
			report = append(report, doctor.Finding{
				Check: "topics", Level: doctor.Warn, Detail: "those in use could not be read: " + err.Error(), Remedy: "name them with --topic",
			})
		}
	}
	c.examineKafka(ctx, app, admin, uses, &report)
	if err := errors.Join(ctx.Err(), c.print(app, report)); err != nil {
		return err
	}
	if failed, warned := report.Count(doctor.Fail), report.Count(doctor.Warn); failed > 0 || c.Strict && warned > 0 {
		return fmt.Errorf("%s and %s; each has its remedy above", plural(failed, "failure"), plural(warned, "warning"))
	}
	return nil
}

func addTopicUses(ctx context.Context, app *cli.App, pool *pgxpool.Pool, uses map[string]doctor.Use) error {
	var topic string
	var use doctor.Use
	rows, _ := pool.Query(ctx, app.Schema.SQL(selectTopicUses), pgx.QueryExecModeExec)
	_, err := pgx.ForEachRow(rows, []any{&topic, &use.Consumed, &use.LargestEvent}, func() error {
		uses[topic] = use
		return nil
	})
	return err
}

func (c *doctorCommand) examineKafka(ctx context.Context, app *cli.App, admin *kadm.Client, uses map[string]doctor.Use, report *doctor.Report) {
	if admin == nil {
		*report = append(*report, doctor.Finding{Check: "brokers", Level: doctor.Warn, Detail: "Kafka was not checked", Remedy: "give --brokers"})
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*kafkaTimeout)
	defer cancel()
	topics := doctor.Topics{Admin: admin, Uses: uses, EventLimit: c.EventLimit, RetryHeld: suggest(app, "outbox retry --all")}
	if err := topics.Examine(ctx, report); err != nil {
		*report = append(*report, doctor.Finding{Check: "brokers", Level: doctor.Fail, Detail: cli.Explain(kafkaFailure(err)), Remedy: "mend that, and run this again"})
	}
}

func (c *doctorCommand) print(app *cli.App, report doctor.Report) error {
	table := app.Table()
	for _, finding := range report {
		if c.JSON {
			if err := app.PrintJSON(finding); err != nil {
				return err
			}
			continue
		}
		table.Row(strings.ToUpper(string(finding.Level)), finding.Check, finding.Detail)
		if finding.Remedy != "" {
			table.Row(" ", " ", "-> "+finding.Remedy)
		}
	}
	return table.Flush()
}
