package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/prose"
)

type quarantineCommand struct {
	List    quarantineList    `cmd:"" default:"withargs" help:"List quarantined, postponed and held records, oldest first."`
	Causes  quarantineCauses  `cmd:"" help:"Sum the records up by cause, the largest group first."`
	Show    quarantineShow    `cmd:"" help:"Show a record with its cause and its exact bytes."`
	Retry   quarantineRetry   `cmd:"" help:"Mark records for their partition's worker to replay."`
	Edit    quarantineEdit    `cmd:"" help:"Mend a record's value or headers, and have it replayed in its place."`
	Edits   quarantineEdits   `cmd:"" help:"Show the edits that were made, each with the record before and after."`
	Discard quarantineDiscard `cmd:"" help:"Delete records for good, and release what they hold."`
}

type quarantineList struct {
	Filter quarantineFilter `embed:"" group:"Filters"`
	Limit  *int64           `placeholder:"N" help:"List at most so many; 0 for all (default: 100, or all with --json)."`
	cli.Report
}

func (c *quarantineList) Run(ctx context.Context, app *cli.App) error {
	limit := int64(100)
	if c.Limit != nil {
		limit = *c.Limit
	} else if c.JSON {
		limit = 0
	}
	if limit < 0 {
		return errors.New("--limit must be 0, for all, or more")
	}
	filter, err := c.Filter.filter()
	if err != nil {
		return err
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	table := app.Table("ID", "CONSUMER", "RECORD", "KEY", "MESSAGE", "REASON", "SINCE", "NEXT TRY", "CAUSE")
	var listed int64
	for q, err := range a.Records(ctx, filter, 0) {
		if err != nil {
			return err
		}
		if listed++; limit > 0 && listed > limit {
			defer app.Notef("There are more than these %d; use a filter or --limit.", limit)
			break
		}
		if !c.JSON {
			table.Row(q.ID, q.Consumer, recordPlace(q), cli.Shorten(string(q.Key), 32), cli.Shorten(q.MessageID, 40), recordState(q), q.QuarantinedAt, q.NextRetry, cli.Shorten(q.Cause, 80))
		} else if err := app.PrintJSON(q); err != nil {
			return err
		}
	}
	if listed == 0 && !c.JSON {
		app.Notef("No records.")
	}
	return table.Flush()
}

type quarantineShow struct {
	ID  int64 `arg:"" help:"The record's ID, from the list."`
	Raw bool  `help:"Write only the value's exact bytes, to a file or a pipe."`
	cli.Report
}

func (c *quarantineShow) Run(ctx context.Context, app *cli.App) error {
	if c.Raw && (c.JSON || cli.IsTerminal(app.Out)) {
		return errors.New("--raw writes unescaped bytes; send them to a file or a pipe, without --json")
	}
	a, err := connect(ctx, app)
	if err != nil {
		return err
	}
	q, err := a.Record(ctx, c.ID)
	switch {
	case err != nil:
		return err
	case c.Raw:
		_, err := app.Out.Write(q.Value)
		return err
	case c.JSON:
		return app.PrintJSON(q)
	}
	table := app.Table()
	table.Row("ID", q.ID)
	table.Row("Consumer", q.Consumer)
	table.Row("Record", recordPlace(q.RecordSummary))
	table.Row("Produced", q.Timestamp)
	table.Row("Tenant", q.Tenant)
	table.Row("Message", q.MessageID)
	table.Row("Reason", recordState(q.RecordSummary))
	table.Row("Cause", q.Cause)
	if q.CauseID != 0 {
		table.Row("Cause ID", q.CauseID)
	}
	if q.Edits > 0 {
		table.Row("Edited", prose.Plural(q.Edits, "time")+"; for the original: "+suggest(app, "quarantine edits %d", q.ID))
	}
	table.Row("Attempts", q.Attempts)
	for _, failure := range q.Errors {
		table.Row("Error", cli.Text(failure.At)+": "+failure.Error)
	}
	if q.NextRetry != nil {
		table.Row("Next try", *q.NextRetry)
	}
	table.Row("Since", q.QuarantinedAt)
	if q.Behind > 0 {
		table.Row("Holds", prose.Plural(q.Behind, "later record")+" of its key")
	}
	table.Row("Key", describeBytes(q.Key))
	for _, header := range q.Headers {
		table.Row("Header", header.Name+": "+describeBytes(header.Value))
	}
	table.Row("Value", describeBytes(q.Value))
	table.Row("Next", a.NextStep(q))
	return table.Flush()
}

func recordPlace(r admin.Record) string {
	return fmt.Sprintf("%s/%d@%d", r.Topic, r.Partition, r.Offset)
}

func recordState(r admin.Record) string {
	if r.Retry {
		return string(r.Reason) + ", to be retried"
	}
	return string(r.Reason)
}

type quarantineRetry struct {
	QuarantineSelection
	cli.Confirm
	cli.Report
}

func (c *quarantineRetry) Run(ctx context.Context, app *cli.App) error {
	a, plan, err := c.plan(ctx, app)
	if err != nil {
		return err
	}
	progress := app.Progress("records marked")
	marked, err := a.RetryRecords(ctx, c.By(), plan, progress.Set)
	progress.Done()
	switch {
	case err != nil:
		return err
	case c.JSON:
		return app.PrintJSON(struct {
			Marked int64 `json:"marked"`
		}{marked})
	case marked == 0:
		app.Printf("No records to retry.\n")
	default:
		app.Printf("Marked %s. A running worker replays them, each key's in order; what fails again stays in quarantine.\n", prose.Plural(marked, "record"))
	}
	return nil
}

type quarantineDiscard struct {
	QuarantineSelection
	cli.Confirm
	cli.Report
}

func (c *quarantineDiscard) Run(ctx context.Context, app *cli.App) error {
	a, plan, err := c.plan(ctx, app)
	if err != nil {
		return err
	}
	var by admin.By
	if len(plan.IDs) > 0 {
		by, err = c.Ask(ctx, app, "Discard "+describeRecords(plan)+" for good: they will never be applied, and other records held behind them will.")
		if err != nil {
			return err
		}
	}
	progress := app.Progress("records discarded")
	discarded, err := a.DiscardRecords(ctx, by, plan, progress.Set)
	progress.Done()
	switch {
	case err != nil:
		return err
	case c.JSON:
		return app.PrintJSON(struct {
			Discarded int64 `json:"discarded"`
		}{discarded})
	}
	app.Printf("Discarded %s.\n", prose.Plural(discarded, "record"))
	return nil
}

func describeRecords(plan admin.RecordsPlan) string {
	var parts []string
	for _, reason := range admin.Reasons {
		if count := plan.ByReason[reason]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, reason))
		}
	}
	return fmt.Sprintf("%s (%s)", prose.Plural(len(plan.IDs), "record"), strings.Join(parts, ", "))
}
