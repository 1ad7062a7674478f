package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/cli"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// repairStep is how many records one transaction retries or discards. Their
// partitions wait for it.
const repairStep = 500

type quarantineCommand struct {
	List    quarantineList    `cmd:"" default:"withargs" help:"List quarantined and held records, oldest first."`
	Show    quarantineShow    `cmd:"" help:"Show a record with its cause and its exact bytes."`
	Retry   quarantineRetry   `cmd:"" help:"Mark records for their partition's worker to replay."`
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
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	table := app.Table("ID", "CONSUMER", "RECORD", "KEY", "MESSAGE", "REASON", "SINCE", "CAUSE")
	var listed int64
	for q, err := range c.Filter.records(ctx, pool, app.Schema, nil) {
		if err != nil {
			return err
		}
		if listed++; limit > 0 && listed > limit {
			defer app.Notef("There are more than these %d; use a filter or --limit.", limit)
			break
		}
		if !c.JSON {
			table.Row(q.ID, q.Consumer, q.place(), cli.Shorten(string(q.Key), 32), cli.Shorten(q.MessageID, 40), q.state(), q.QuarantinedAt, cli.Shorten(q.Cause, 80))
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
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	q, err := readQuarantined(ctx, pool, app.Schema, c.ID)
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
	table.Row("Record", q.place())
	table.Row("Produced", q.Timestamp)
	table.Row("Tenant", q.Tenant)
	table.Row("Message", q.MessageID)
	table.Row("Reason", q.state())
	table.Row("Cause", q.Cause)
	table.Row("Attempts", q.Attempts)
	table.Row("Since", q.QuarantinedAt)
	if q.Behind > 0 {
		table.Row("Holds", plural(q.Behind, "later record")+" of its key")
	}
	table.Row("Key", describeBytes(q.Key))
	for _, header := range q.Headers {
		table.Row("Header", header.Name+": "+describeBytes(header.Value))
	}
	table.Row("Value", describeBytes(q.Value))
	table.Row("Next", q.nextStep(app, q.WaitsFor))
	return table.Flush()
}

func describeBytes(b []byte) string {
	const shown = 4096
	switch {
	case b == nil:
		return "(null)"
	case len(b) == 0:
		return "(empty)"
	case len(b) > shown:
		return fmt.Sprintf("%s (%d bytes; --json gives all)", cli.Shorten(string(b), shown), len(b))
	}
	return string(b)
}

// QuarantineSelection is what a repair applies to.
type QuarantineSelection struct {
	IDs    []int64          `arg:"" optional:"" name:"id" help:"Records' IDs, from the list."`
	All    bool             `help:"Every record, or every one that the filters match."`
	Filter quarantineFilter `embed:"" group:"Filters"`
}

// selected returns the records' IDs in order, and describes them. Records that
// arrive later are left alone: nobody has seen them.
func (s *QuarantineSelection) selected(ctx context.Context, db positionstore.Querier, app *cli.App) (ids []int64, summary string, err error) {
	if len(s.IDs) == 0 && !s.All && s.Filter.empty() {
		return nil, "", errors.New("say which records: give their IDs, a filter such as --with-reason failed, or --all")
	}
	if len(s.IDs) > 0 && s.All {
		return nil, "", errors.New("give IDs or --all, not both")
	}
	counts := map[positionstore.Reason]int{}
	for q, err := range s.Filter.records(ctx, db, app.Schema, s.IDs) {
		if err != nil {
			return nil, "", err
		}
		ids = append(ids, q.ID)
		counts[q.Reason]++
	}
	for _, id := range s.IDs {
		if _, found := slices.BinarySearch(ids, id); !found {
			return nil, "", fmt.Errorf("nothing was changed: %w", errNotQuarantined(id))
		}
	}
	var parts []string
	for _, reason := range reasons {
		if counts[reason] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[reason], reason))
		}
	}
	return ids, fmt.Sprintf("%s (%s)", plural(len(ids), "record"), strings.Join(parts, ", ")), nil
}

type quarantineRetry struct {
	QuarantineSelection
	cli.Confirm
	cli.Report
}

func (c *quarantineRetry) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	ids, _, err := c.selected(ctx, pool, app)
	if err != nil {
		return err
	}
	marked, err := inSteps(app, "marked", ids, func(step []int64) (n int64, err error) {
		err = txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error {
			if n, err = positionstore.NewStore(app.Schema).Retry(ctx, tx, step); err != nil {
				return err
			}
			return installstore.Audit(ctx, tx, app.Schema, c.By(), "quarantine retry", "IDs "+strings.Trim(fmt.Sprint(step), "[]"))
		})
		return n, err
	})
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
		app.Printf("Marked %s. A running worker replays them, each key's in order; what fails again stays in quarantine.\n", plural(marked, "record"))
	}
	return nil
}

type quarantineDiscard struct {
	QuarantineSelection
	cli.Confirm
	cli.Report
}

func (c *quarantineDiscard) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	ids, summary, err := c.selected(ctx, pool, app)
	if err != nil {
		return err
	}
	var by installstore.By
	if len(ids) > 0 {
		by, err = c.Ask(ctx, app, "Discard "+summary+" for good: they will never be applied, and other records held behind them will.")
		if err != nil {
			return err
		}
	}
	// Newest first, or a worker would replay the held records that one step
	// released before the next step could discard them.
	slices.Reverse(ids)
	discarded, err := inSteps(app, "discarded", ids, func(step []int64) (n int64, err error) {
		err = txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error {
			n, err = discardRecords(ctx, tx, app, by, step)
			return err
		})
		return n, err
	})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return app.PrintJSON(struct {
			Discarded int64 `json:"discarded"`
		}{discarded})
	}
	app.Printf("Discarded %s.\n", plural(discarded, "record"))
	return nil
}

// discardRecords audits each record, so that inspect can say what became of its message.
func discardRecords(ctx context.Context, tx pgx.Tx, app *cli.App, by installstore.By, ids []int64) (int64, error) {
	store := positionstore.NewStore(app.Schema)
	// Retry locks the partitions, so no replay can resolve a record that is audited here.
	if _, err := store.Retry(ctx, tx, ids); err != nil {
		return 0, err
	}
	for q, err := range (quarantineFilter{}).records(ctx, tx, app.Schema, ids) {
		if err == nil {
			err = installstore.Audit(ctx, tx, app.Schema, by, discardAction, q.auditSubject())
		}
		if err != nil {
			return 0, err
		}
	}
	return store.Discard(ctx, tx, ids)
}

func inSteps(app *cli.App, done string, ids []int64, change func([]int64) (int64, error)) (changed int64, err error) {
	progress := app.Progress("records " + done)
	defer progress.Done()
	for step := range slices.Chunk(ids, repairStep) {
		n, err := change(step)
		if err != nil {
			return changed, fmt.Errorf("stopped with at least %d of %d records %s (list them, and run this again for the rest): %w", changed, len(ids), done, err)
		}
		changed += n
		progress.Set(changed)
	}
	return changed, nil
}
