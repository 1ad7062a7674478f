package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type consumerSeek struct {
	To     seekTarget     `required:"" placeholder:"WHERE" help:"earliest, latest, an offset, an RFC 3339 time, or a time ago such as 2h."`
	Filter positionFilter `embed:""`
	cli.Confirm
	cli.Report
}

type seekTarget admin.SeekTarget

func (t *seekTarget) UnmarshalText(written []byte) error {
	word := cli.Word(written)
	*t = seekTarget{Earliest: word == "earliest", Latest: word == "latest"}
	if offset, err := strconv.ParseInt(word, 10, 64); err == nil {
		t.Offset = &offset
	} else if !t.Earliest && !t.Latest {
		var when moment
		if err := when.UnmarshalText(written); err != nil {
			return fmt.Errorf("give earliest, latest, an offset or a time: %w", err)
		}
		t.Time = when.at
	}
	return nil
}

func (c *consumerSeek) Run(ctx context.Context, app *cli.App) error {
	a, err := connectWithKafka(ctx, app)
	if err != nil {
		return err
	}
	plan, err := a.PlanSeek(ctx, c.Filter.filter(), admin.SeekTarget(c.To))
	if errors.Is(err, admin.ErrNoKafka) {
		return cli.ErrNoBrokers
	} else if err != nil {
		return err
	}
	for _, step := range plan.Steps {
		noteEscaped(app, "%s on %s would go from offset %d to %d: %s.", step.Key.Consumer, step.Key, step.From, step.To, describeSeek(step))
	}
	by, err := c.Ask(ctx, app, "Move "+prose.Plural(len(plan.Steps), "position")+".")
	if err != nil {
		return err
	}
	moves, err := a.Seek(ctx, by, plan)
	if err != nil {
		return err
	}
	return printMoves(app, c.Report, moves)
}

func describeSeek(step admin.SeekStep) string {
	switch {
	case step.NewTopic != nil:
		return describeNewTopicStart(*step.NewTopic, step.To, "--to")
	case step.Skipped > 0:
		return "up to " + prose.Plural(step.Skipped, "record") + " would be SKIPPED and never applied"
	case step.Reread == 0:
		return "nothing changes"
	}
	text := "up to " + prose.Plural(step.Reread, "record") + " would be read again; those with a receipt are duplicates, and any that were skipped or discarded are handled"
	if step.WithoutReceipt > 0 {
		text += fmt.Sprintf("; the %d before offset %d are older than any receipt within retention, and may be APPLIED AGAIN", step.WithoutReceipt, step.To+step.WithoutReceipt)
	}
	return text
}

// describeNewTopicStart offers timeFlag as the way to start later.
func describeNewTopicStart(start admin.NewTopicStart, to int64, timeFlag string) string {
	text := fmt.Sprintf("offset %d is in the new topic, where records with a receipt are duplicates", to)
	if start.Skipped > 0 {
		text += "; up to " + prose.Plural(start.Skipped, "record") + " before it would be SKIPPED, and never applied unless the old topic delivered them"
	}
	if start.WithoutReceipt > 0 {
		// The time is printed in whole seconds, and an earlier one would not do.
		text += fmt.Sprintf("; the %d before offset %d are older than any receipt within retention, and if this is a mirror of the old topic they may be APPLIED AGAIN"+
			"; to leave them out, give %s a time after %s and before the first record that the old topic had not delivered",
			start.WithoutReceipt, to+start.WithoutReceipt, timeFlag, cli.Text(start.ReceiptsSince.Add(time.Second)))
	}
	return text
}
