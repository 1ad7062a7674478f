package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type consumerCommand struct {
	Show      consumerShow      `cmd:"" default:"withargs" aliases:"list" help:"Show each partition's stored position, lag and pause."`
	Seek      consumerSeek      `cmd:"" help:"Move positions, to skip records or read them again. Workers may keep running."`
	AcceptGap consumerAcceptGap `cmd:"" help:"Carry on without records that Kafka no longer has, or that cannot be read."`
	Resume    consumerResume    `cmd:"" help:"Carry on after a run of failures that really are broken records."`
	Rename    consumerRename    `cmd:"" help:"Give a consumer or inbox another name, keeping its receipts, positions, quarantine and IDs."`
	Bind      consumerBind      `cmd:"" help:"Hand a Kafka group to another consumer, which has none of the first one's receipts."`
	Reset     consumerReset     `cmd:"" help:"Forget what a stopped consumer has applied, so that it reads its topics again from the start."`
	Remove    consumerRemove    `cmd:"" help:"Delete all that is stored of a stopped consumer or inbox, and its Kafka groups."`
}

type positionFilter struct {
	Consumer  string  `placeholder:"NAME" help:"Only this consumer."`
	Topic     string  `placeholder:"NAME" help:"Only this topic."`
	Partition []int32 `placeholder:"N" help:"Only these partitions."`
}

func (f positionFilter) filter() admin.PositionFilter {
	return admin.PositionFilter{Consumer: f.Consumer, Topic: f.Topic, Partitions: f.Partition}
}

type consumerShow struct {
	Filter positionFilter `embed:""`
	cli.Report
}

func (c *consumerShow) Run(ctx context.Context, app *cli.App) error {
	a, err := connectWithKafka(ctx, app)
	if err != nil {
		return err
	}
	positions, err := a.Positions(ctx, c.Filter.filter())
	if err != nil {
		return err
	}
	if positions.KafkaErr != nil {
		app.Notef("Lag is not known: %s", cli.Text(positions.KafkaErr))
	}
	if len(positions.Partitions) == 0 && !c.JSON {
		app.Notef("No positions: a worker stores one when it is first assigned a partition.")
	}
	table := app.Table("CONSUMER", "GROUP", "TOPIC", "PARTITION", "NEXT OFFSET", "LAG", "UPDATED", "STATE")
	return printList(app, c.Report, table, positions.Partitions, func(p admin.PartitionStatus) {
		state := "ok"
		if p.Pause != "" {
			state = fmt.Sprintf("paused (%s): %s", p.Pause, p.PauseDetail)
		} else if cause := positions.UnavailableCause(p.Topic, p.Partition); cause != "" {
			state = "unavailable: " + cause
		} else if p.Stall != nil {
			state = fmt.Sprintf("stalled for %s: %s", cli.Text(p.Stall.Age()), p.Stall)
		}
		table.Row(p.Consumer, p.Group, p.Topic, p.Partition, p.NextOffset, p.Lag, p.UpdatedAt, state)
	})
}

type consumerAcceptGap struct {
	From   moment         `placeholder:"WHEN" help:"Start a re-created or mirrored topic here, not at its first record: an RFC 3339 time, or a time ago such as 2h."`
	Filter positionFilter `embed:""`
	cli.Confirm
	cli.Report
}

func (c *consumerAcceptGap) Run(ctx context.Context, app *cli.App) error {
	a, err := connectWithKafka(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanAcceptGap(ctx, c.Filter.filter(), c.From.at)
	if errors.Is(err, admin.ErrNoKafka) {
		return fmt.Errorf("a topic was re-created, and only Kafka can say what reading it would apply again: %w", cli.ErrNoBrokers)
	} else if err != nil {
		return err
	}
	var withoutReceipt int64
	for _, gap := range plan.Gaps {
		noteEscaped(app, "%s on %s would go from offset %d to %d. %s: %s", gap.Key.Consumer, gap.Key, gap.From, gap.To, gap.Pause, gap.Detail)
		if gap.NewTopic != nil {
			app.Notef("  %s.", describeNewTopicStart(*gap.NewTopic, gap.To, "--from"))
			withoutReceipt += gap.NewTopic.WithoutReceipt
		}
	}
	question := "Accept that the missing records of " + prose.Plural(len(plan.Gaps), "partition") + " will never be applied"
	if withoutReceipt > 0 {
		question += ", and that up to " + prose.Plural(withoutReceipt, "record") + " may be applied again"
	}
	by, err := c.Ask(ctx, app, question+".")
	if err != nil {
		return err
	}
	moves, err := a.AcceptGap(ctx, by, plan)
	if err != nil {
		return err
	}
	return printMoves(app, c.Report, moves)
}

type consumerResume struct {
	Filter positionFilter `embed:""`
	Allow  int64          `placeholder:"N" help:"Let so many more records fail in a row, beyond the worker's own limit, before the next pause."`
	cli.Confirm
	cli.Report
}

func (c *consumerResume) Run(ctx context.Context, app *cli.App) error {
	if c.Allow < 0 {
		return errors.New("--allow must be 0 or more")
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanResume(ctx, c.Filter.filter(), c.Allow)
	if err != nil {
		return err
	}
	// This needs no confirmation: what fails from here on is kept in quarantine.
	moves, err := a.Resume(ctx, c.By(), plan)
	if err != nil {
		return err
	}
	return printMoves(app, c.Report, moves)
}

func printMoves(app *cli.App, format cli.Report, moves []admin.Move) error {
	table := app.Table()
	return printList(app, format, table, moves, func(move admin.Move) { table.Row(move.String() + ".") })
}
