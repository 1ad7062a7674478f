package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/cli"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

type consumerCommand struct {
	Show      consumerShow      `cmd:"" default:"withargs" aliases:"list" help:"Show each partition's stored position, lag and pause."`
	Seek      consumerSeek      `cmd:"" help:"Move positions, to skip records or read them again. Workers may keep running."`
	AcceptGap consumerAcceptGap `cmd:"" help:"Carry on without records that Kafka no longer has."`
	Resume    consumerResume    `cmd:"" help:"Carry on after a run of failures that really are broken records."`
	Rename    consumerRename    `cmd:"" help:"Give a consumer or inbox another name, keeping its receipts, positions, quarantine and IDs."`
	Bind      consumerBind      `cmd:"" help:"Hand a Kafka group to another consumer, which has none of the first one's receipts."`
}

type positionFilter struct {
	Consumer  string  `placeholder:"NAME" help:"Only this consumer."`
	Topic     string  `placeholder:"NAME" help:"Only this topic."`
	Partition []int32 `placeholder:"N" help:"Only these partitions."`
}

func (f positionFilter) positions(ctx context.Context, app *cli.App, pool *pgxpool.Pool) ([]positionstore.Position, error) {
	positions, err := positionstore.NewStore(app.Schema).List(ctx, pool, f.Consumer)
	return slices.DeleteFunc(positions, func(p positionstore.Position) bool {
		return f.Topic != "" && p.Topic != f.Topic || len(f.Partition) > 0 && !slices.Contains(f.Partition, p.Partition)
	}), err
}

// naming returns the flags that select one partition.
func naming(key positionstore.Key) string {
	return fmt.Sprintf("--consumer %s --topic %s --partition %d", cli.Quote(key.Consumer), cli.Quote(key.Topic), key.Partition)
}

type consumerShow struct {
	Filter positionFilter `embed:""`
	cli.Report
}

func (c *consumerShow) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	admin, closeAdmin, err := optionalAdmin(app)
	if err != nil {
		return err
	}
	defer closeAdmin()
	positions, view, err := readPositions(ctx, app, pool, admin, c.Filter)
	if err != nil {
		return err
	}
	if view.err != nil {
		app.Notef("Lag is not known: %s", cli.Text(view.err))
	}
	if len(positions) == 0 && !c.JSON {
		app.Notef("No positions: a worker stores one when it is first assigned a partition.")
	}
	table := app.Table("CONSUMER", "GROUP", "TOPIC", "PARTITION", "NEXT OFFSET", "LAG", "UPDATED", "STATE")
	for _, p := range positions {
		state := "ok"
		if p.Pause != "" {
			state = fmt.Sprintf("paused (%s): %s", p.Pause, p.PauseDetail)
		} else if p.Stall != nil {
			state = fmt.Sprintf("stalled for %s: %s", cli.Text(p.Stall.age()), p.Stall)
		}
		if !c.JSON {
			table.Row(p.Consumer, p.Group, p.Topic, p.Partition, p.NextOffset, p.Lag, p.UpdatedAt, state)
		} else if err := app.PrintJSON(p); err != nil {
			return err
		}
	}
	return table.Flush()
}

type consumerAcceptGap struct {
	Filter positionFilter `embed:""`
	cli.Confirm
	cli.Report
}

func (c *consumerAcceptGap) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	positions, err := c.Filter.positions(ctx, app, pool)
	if err != nil {
		return err
	}
	positions = slices.DeleteFunc(positions, func(p positionstore.Position) bool { return !p.Pause.LosesRecords() })
	if len(positions) == 0 {
		return errors.New("no such partition is paused for missing records; see: " + suggest(app, "consumer show"))
	}
	for _, p := range positions {
		app.Notef("%s", cli.Text(fmt.Sprintf("%s on %s would go from offset %d to %d. %s: %s", p.Consumer, p.Key, p.NextOffset, p.ResumeOffset, p.Pause, p.PauseDetail)))
	}
	by, err := c.Ask(ctx, app, "Accept that the missing records of "+plural(len(positions), "partition")+" will never be applied.")
	if err != nil {
		return err
	}
	change := positionChange{action: "consumer accept-gap", by: by, json: c.JSON}
	return change.apply(ctx, app, pool, positions, func(ctx context.Context, tx pgx.Tx, shown positionstore.Position) (move, error) {
		was, err := positionstore.NewStore(app.Schema).AcceptGap(ctx, tx, shown.Key)
		if err == nil && (was.ResumeOffset != shown.ResumeOffset || was.Pause != shown.Pause) {
			err = fmt.Errorf("nothing was changed: the gap in %s is no longer as shown; run this again", shown.Key)
		}
		return moveOf(was, was.ResumeOffset), err
	})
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
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	positions, err := c.Filter.positions(ctx, app, pool)
	if err != nil {
		return err
	}
	positions = slices.DeleteFunc(positions, func(p positionstore.Position) bool { return p.Pause != positionstore.Failures })
	if len(positions) == 0 {
		return errors.New("no such partition is paused by a run of failures; for other pauses see: " + suggest(app, "status"))
	}
	// Nothing is asked: what fails from here on is kept in quarantine.
	change := positionChange{action: "consumer resume", by: c.By(), json: c.JSON}
	return change.apply(ctx, app, pool, positions, func(ctx context.Context, tx pgx.Tx, shown positionstore.Position) (move, error) {
		was, err := positionstore.NewStore(app.Schema).Resume(ctx, tx, shown.Key, c.Allow)
		resumed := moveOf(was, was.NextOffset)
		resumed.Allowed = c.Allow
		return resumed, err
	})
}

// move is what a command did to a position.
type move struct {
	Consumer  string              `json:"consumer"`
	Topic     string              `json:"topic"`
	Partition int32               `json:"partition"`
	From      int64               `json:"from"`
	To        int64               `json:"to"`
	Pause     positionstore.Pause `json:"was_paused_for,omitzero"`
	Allowed   int64               `json:"further_failures_allowed,omitzero"`
}

func moveOf(was positionstore.Position, to int64) move {
	return move{Consumer: was.Consumer, Topic: was.Topic, Partition: was.Partition, From: was.NextOffset, To: to, Pause: was.Pause}
}

func (m move) String() string {
	text := fmt.Sprintf("%s on %s/%d: was at offset %d (pause: %s), carries on at %d", m.Consumer, m.Topic, m.Partition, m.From, cmp.Or(m.Pause, "none"), m.To)
	if m.Allowed > 0 {
		text += ", allowing " + plural(m.Allowed, "further failure")
	}
	return text
}

type positionChange struct {
	action string
	by     installstore.By
	json   bool
}

// apply changes all of the positions or none, each with its audit entry.
func (c positionChange) apply(ctx context.Context, app *cli.App, pool *pgxpool.Pool, positions []positionstore.Position,
	change func(context.Context, pgx.Tx, positionstore.Position) (move, error),
) error {
	var moves []move
	err := txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error {
		for _, p := range positions {
			moved, err := change(ctx, tx, p)
			if err == nil {
				err = installstore.Audit(ctx, tx, app.Schema, c.by, c.action, moved.String())
			}
			if err != nil {
				return err
			}
			moves = append(moves, moved)
		}
		return nil
	})
	if errors.Is(err, txn.ErrUnknown) {
		return fmt.Errorf("%w; to see whether it happened, run: %s", err, suggest(app, "audit"))
	} else if err != nil {
		return err
	}
	for _, moved := range moves {
		if !c.json {
			app.Printf("%s.\n", cli.Text(moved))
		} else if err := app.PrintJSON(moved); err != nil {
			return err
		}
	}
	return nil
}
