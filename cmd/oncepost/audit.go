package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/cli"
)

type auditCommand struct {
	Search string `arg:"" optional:"" help:"Only entries that contain this text."`
	Since  moment `placeholder:"TIME" help:"Only entries since an RFC 3339 time, or within a duration such as 24h."`
	Limit  int64  `default:"100" help:"Show the latest so many."`
	cli.Report
}

type auditEntry struct {
	At      time.Time `json:"at"`
	Actor   string    `json:"actor"`
	Action  string    `json:"action"`
	Subject string    `json:"subject"`
	Reason  string    `json:"reason"`
}

const selectAudit = `
	select at, actor, action, subject, reason from {schema}.audit
	where strpos(lower(concat_ws(' ', actor, action, subject, reason)), lower($1)) > 0 and ($2::timestamptz is null or at >= $2)
	order by id desc limit $3`

func (c *auditCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Limit < 1 {
		return errors.New("--limit must be at least 1")
	}
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	rows, _ := pool.Query(ctx, app.Schema.SQL(selectAudit), c.Search, c.Since.at, c.Limit)
	entries, err := pgx.CollectRows(rows, pgx.RowToStructByPos[auditEntry])
	if err != nil {
		return err
	}
	if len(entries) == 0 && !c.JSON {
		app.Notef("No entries.")
	}
	table := app.Table("AT", "ACTOR", "ACTION", "REASON", "SUBJECT")
	for _, e := range slices.Backward(entries) {
		if !c.JSON {
			table.Row(e.At, e.Actor, e.Action, e.Reason, cli.Shorten(e.Subject, 300))
		} else if err := app.PrintJSON(e); err != nil {
			return err
		}
	}
	return table.Flush()
}
