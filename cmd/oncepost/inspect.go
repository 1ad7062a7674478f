package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

type inspectCommand struct {
	MessageID string `arg:"" help:"The message's ID, or the request's idempotency key."`
	Tenant    string `placeholder:"NAME" help:"Only this tenant's (default: every tenant's)."`
	Consumer  string `placeholder:"NAME" help:"Only this consumer's."`
	cli.Report
}

// story is what became of one identity.
type story struct {
	Consumer  string `json:"consumer"`
	Tenant    string `json:"tenant"`
	Source    string `json:"source,omitzero"`
	MessageID string `json:"message_id"`
	// Outcome is applied or refused if there is a receipt, and otherwise quarantined, held or discarded.
	Outcome    string     `json:"outcome"`
	ReceivedAt *time.Time `json:"received_at,omitzero"`
	// Topic is nil for a request.
	Topic     *string `json:"topic,omitzero"`
	Partition *int32  `json:"partition,omitzero"`
	Offset    *int64  `json:"offset,omitzero"`
	// Result is text if it can be; ResultBytes is always exact.
	Result      string                   `json:"result,omitzero"`
	ResultBytes nullBytes                `json:"result_base64"`
	Events      []outboxstore.EventState `json:"events"`
	Effects     []effectstore.Summary    `json:"effects"`
	Quarantine  []quarantined            `json:"quarantine"`
	Discards    []auditEntry             `json:"discards"`

	batch int64 // 0 without a receipt
	slot  int32
}

// storyLimit bounds each list: one ID can recur in every tenant, or conflict without end.
const storyLimit = 100

const (
	selectReceipts = `
		select i.consumer, i.tenant, i.source, i.batch, i.slot, case when b.refused[i.slot] then 'refused' else 'applied' end,
			b.received_at, b.topic, b.partition, b.offsets[i.slot], b.results[i.slot]
		from {schema}.consumer_inbox i left join {schema}.inbox_batch b on b.id = i.batch
		where i.message_id = $1 and $2 in ('', i.consumer) and $3 in ('', i.tenant) order by 1, 2, 3 limit $4`
	selectDiscards = `
		select at, actor, action, subject, reason from {schema}.audit
		where action = $1 and right(subject, length($2)) = $2 order by id limit $3`
)

func (c *inspectCommand) Run(ctx context.Context, app *cli.App) error {
	if err := safetext.Check("the message ID", c.MessageID, identity.MaxID); err != nil {
		return err
	}
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	stories, err := c.stories(ctx, app, pool)
	if err != nil {
		return err
	}
	if len(stories) == 0 {
		return fmt.Errorf("nothing is recorded of message %q, which does not prove that it never took effect: it may be on its way (%s), "+
			"in quarantine with no readable ID (%s), or older than the receipts' retention",
			c.MessageID, suggest(app, "status"), suggest(app, "quarantine list"))
	}
	for i, s := range stories {
		if c.JSON {
			err = app.PrintJSON(s)
		} else {
			if i > 0 {
				app.Printf("\n")
			}
			err = s.print(app)
		}
		if err != nil {
			return err
		}
	}
	if len(stories) >= storyLimit {
		app.Notef("There may be more; give --tenant or --consumer.")
	}
	return nil
}

func (c *inspectCommand) stories(ctx context.Context, app *cli.App, pool *pgxpool.Pool) (stories []*story, err error) {
	// One snapshot, or a replay could move the message between two of the reads.
	err = pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) (err error) {
		if stories, err = c.receipts(ctx, app, tx); err != nil {
			return err
		}
		if stories, err = c.addQuarantine(ctx, app, tx, stories); err != nil {
			return err
		}
		stories, err = c.addDiscards(ctx, app, tx, stories)
		return err
	})
	for _, s := range stories {
		if err != nil || s.batch == 0 {
			continue
		}
		var eventsErr error
		s.Effects, err = effectstore.New(app.Schema).OfReceipt(ctx, pool, s.batch, s.slot)
		s.Events, eventsErr = outboxstore.New(pool, app.Schema).EventsOf(ctx, s.batch, s.slot)
		err = errors.Join(err, eventsErr)
	}
	return stories, err
}

func (c *inspectCommand) receipts(ctx context.Context, app *cli.App, tx pgx.Tx) ([]*story, error) {
	rows, _ := tx.Query(ctx, app.Schema.SQL(selectReceipts), c.MessageID, c.Consumer, c.Tenant, storyLimit)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*story, error) {
		s := &story{MessageID: c.MessageID}
		err := row.Scan(&s.Consumer, &s.Tenant, &s.Source, &s.batch, &s.slot, &s.Outcome, &s.ReceivedAt, &s.Topic, &s.Partition, &s.Offset, &s.ResultBytes)
		if utf8.Valid(s.ResultBytes) {
			s.Result = string(s.ResultBytes)
		}
		return s, err
	})
}

// storyOf finds the identity's story, or adds one with the given outcome.
func storyOf(stories []*story, id identity.Identity, outcome string) ([]*story, *story) {
	for _, s := range stories {
		if s.Consumer == id.Consumer && s.Tenant == id.Tenant && s.Source == id.Source {
			return stories, s
		}
	}
	s := &story{Consumer: id.Consumer, Tenant: id.Tenant, Source: id.Source, MessageID: id.MessageID, Outcome: outcome}
	return append(stories, s), s
}

func (c *inspectCommand) addQuarantine(ctx context.Context, app *cli.App, tx pgx.Tx, stories []*story) ([]*story, error) {
	found := 0
	for q, err := range (quarantineFilter{MessageID: c.MessageID, Consumer: c.Consumer, Tenant: c.Tenant}).records(ctx, tx, app.Schema, nil) {
		if found++; err != nil || found > storyLimit {
			return stories, err
		}
		outcome := "quarantined"
		if q.Reason == positionstore.Held {
			outcome = "held"
		}
		var s *story
		stories, s = storyOf(stories, q.identity(), outcome)
		s.Quarantine = append(s.Quarantine, q)
	}
	return stories, nil
}

func (c *inspectCommand) addDiscards(ctx context.Context, app *cli.App, tx pgx.Tx, stories []*story) ([]*story, error) {
	renames, err := namestore.NewStore(app.Schema).Renames(ctx, tx)
	if err != nil {
		return stories, err
	}
	rows, _ := tx.Query(ctx, app.Schema.SQL(selectDiscards), discardAction, fmt.Sprintf(messageLabel, c.MessageID), storyLimit)
	entries, err := pgx.CollectRows(rows, pgx.RowToStructByPos[auditEntry])
	for _, entry := range entries {
		id, ok := discardedIdentity(entry.Subject)
		id.Consumer = cmp.Or(renames[id.Consumer], id.Consumer) // the audit keeps the name of the time
		if ok && (c.Consumer == "" || c.Consumer == id.Consumer) && (c.Tenant == "" || c.Tenant == id.Tenant) {
			var s *story
			stories, s = storyOf(stories, id, "discarded")
			s.Discards = append(s.Discards, entry)
		}
	}
	return stories, err
}

func (s *story) print(app *cli.App) error {
	table := app.Table()
	table.Row("Message", s.MessageID)
	table.Row("Outcome", s.Outcome)
	table.Row("Consumer", s.Consumer)
	table.Row("Tenant", s.Tenant)
	if s.Source != "" {
		table.Row("Source", s.Source)
	}
	if s.batch != 0 {
		from := "a request"
		if s.Topic != nil {
			from = fmt.Sprintf("%s/%s@%s", *s.Topic, cli.Text(s.Partition), cli.Text(s.Offset))
		}
		table.Row("Received", cli.Text(s.ReceivedAt)+" from "+from)
		table.Row("Result", describeBytes(s.ResultBytes))
		if len(s.Events) == 0 {
			table.Row("Events", "none on record: it made none, or they were discarded, or their delivery records have expired")
		}
	}
	for _, e := range s.Events {
		table.Row("Event", describeEvent(app, e))
	}
	for _, e := range s.Effects {
		table.Row("Effect", fmt.Sprintf("%s %s: %s after %s; %s", e.Kind, e.Key, e.State, plural(e.Attempts, "attempt"), suggest(app, "effect show %s", cli.Quote(e.Key))))
	}
	for _, q := range s.Quarantine {
		table.Row("Quarantine", fmt.Sprintf("%s since %s, %s: %s", q.place(), cli.Text(q.QuarantinedAt), q.state(), q.Cause))
		table.Row(" ", suggest(app, "quarantine show %d", q.ID))
	}
	for _, d := range s.Discards {
		record, _, _ := strings.Cut(d.Subject, ": ")
		table.Row("Discarded", fmt.Sprintf("%s, by %s at %s, because: %s", record, d.Actor, cli.Text(d.At), cli.Text(d.Reason)))
	}
	return table.Flush()
}

func describeEvent(app *cli.App, e outboxstore.EventState) string {
	switch {
	case e.Offset != nil:
		return fmt.Sprintf("%s delivered to %s/%s@%d at %s", e.ID, e.Topic, cli.Text(e.Partition), *e.Offset, cli.Text(e.At))
	case e.State == "held":
		return fmt.Sprintf("%s held for %s: %s; %s", e.ID, e.Topic, e.Reason, suggest(app, "outbox list"))
	}
	return fmt.Sprintf("%s %s for %s since %s", e.ID, e.State, e.Topic, cli.Text(e.At))
}
