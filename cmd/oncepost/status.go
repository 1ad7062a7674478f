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
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

type statusCommand struct {
	Watch    bool          `short:"w" help:"Report again and again, until interrupted."`
	Interval time.Duration `default:"2s" help:"How often, with --watch."`
	Stale    time.Duration `default:"1m" help:"How long work may wait before it needs attention."`
	Check    bool          `help:"Exit non-zero if anything needs attention."`
	cli.Report
}

type statusReport struct {
	At            time.Time           `json:"at"`
	Attention     []attention         `json:"attention"`
	Partitions    []positionReport    `json:"partitions"`
	Quarantine    []quarantineCount   `json:"quarantine"`
	Outbox        outboxstore.Status  `json:"outbox"`
	Effects       []effectstore.Count `json:"effects"`
	EffectsPaused *effectstore.Pause  `json:"effects_paused"`

	brokers brokerView
}

type quarantineCount struct {
	Consumer string               `json:"consumer"`
	Reason   positionstore.Reason `json:"reason"`
	Records  int64                `json:"records"`
	// AtLeast says that counting stopped early.
	AtLeast bool `json:"at_least,omitzero"`
}

// Each consumer is counted apart, so that one's flood hides nothing of another's.
const (
	quarantineCountLimit  = 100_000
	selectQuarantineCount = `
		select c.consumer, reason, count(*), sum(count(*)) over (partition by c.consumer) >= $1
		from (select distinct consumer from {schema}.consumer_position) c,
			lateral (select reason from {schema}.quarantine q where q.consumer = c.consumer limit $1) q
		group by 1, 2 order by 1, 2`
)

func (c *statusCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Interval < 100*time.Millisecond {
		return errors.New("--interval must be at least 100ms")
	}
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
	if c.Watch {
		return c.watch(ctx, app, pool, admin)
	}
	report, err := c.read(ctx, app, pool, admin)
	if err == nil {
		err = c.print(app, report)
	}
	if err == nil && c.Check && len(report.Attention) > 0 {
		return errors.New(plural(len(report.Attention), "thing") + " to attend to")
	}
	return err
}

// watch outlasts an outage, which is when it is most likely to be running.
func (c *statusCommand) watch(ctx context.Context, app *cli.App, pool *pgxpool.Pool, admin *kadm.Client) error {
	for {
		report, err := c.read(ctx, app, pool, admin)
		if ctx.Err() != nil {
			return nil
		}
		if !c.JSON && cli.IsTerminal(app.Out) {
			app.Printf("\x1b[H\x1b[2J")
		}
		if err != nil {
			app.Notef("%s: %s", cli.Text(time.Now()), cli.Explain(err))
		} else if err := c.print(app, report); err != nil {
			return err
		}
		if outage.Sleep(ctx, c.Interval) != nil {
			return nil
		}
	}
}

func (c *statusCommand) read(ctx context.Context, app *cli.App, pool *pgxpool.Pool, admin *kadm.Client) (r statusReport, err error) {
	err = pg.Bounded(ctx, pool, kafkaTimeout+2*pg.Timeout, func(ctx context.Context) (err error) {
		if r.Partitions, r.brokers, err = readPositions(ctx, app, pool, admin, positionFilter{}); err != nil {
			return err
		}
		// Ages are measured on the clock that made the rows.
		if err = pool.QueryRow(ctx, `select now()`).Scan(&r.At); err != nil {
			return err
		}
		rows, _ := pool.Query(ctx, app.Schema.SQL(selectQuarantineCount), quarantineCountLimit)
		if r.Quarantine, err = pgx.CollectRows(rows, pgx.RowToStructByPos[quarantineCount]); err != nil {
			return err
		}
		if r.Outbox, err = outboxstore.New(pool, app.Schema).Status(ctx); err != nil {
			return err
		}
		effects := effectstore.New(app.Schema)
		if r.Effects, err = effects.Counts(ctx, pool); err != nil {
			return err
		}
		r.EffectsPaused, err = effects.Paused(ctx, pool)
		return err
	})
	r.Attention = r.needs(app, c.Stale)
	return r, err
}

func (c *statusCommand) print(app *cli.App, r statusReport) error {
	if c.JSON {
		return app.PrintJSON(r)
	}
	if len(r.Attention) == 0 {
		app.Printf("Nothing needs attention.\n")
	} else {
		app.Printf("Needs attention:\n")
	}
	for _, a := range r.Attention {
		app.Printf("  [%s] %s\n      %s\n", a.Kind, cli.Text(a.Problem), cli.Text(a.Next))
	}
	app.Printf("\n")
	if err := printTopics(app, r.Partitions); err != nil {
		return err
	}
	table := app.Table()
	table.Row("Quarantine", r.describeQuarantine())
	table.Row("Outbox", r.describeOutbox())
	if relay := r.Outbox.Relay; relay != nil {
		table.Row("Relay", relay.Name+", active for "+cli.Text(r.At.Sub(relay.Since)))
	} else {
		table.Row("Relay", "none is active")
	}
	table.Row("Effects", r.describeEffects())
	table.Row("As of", r.At)
	return table.Flush()
}

// printTopics sums up the partitions, which come in order, of each consumer and topic.
func printTopics(app *cli.App, positions []positionReport) error {
	if len(positions) == 0 {
		return nil
	}
	table := app.Table("CONSUMER", "TOPIC", "PARTITIONS", "PAUSED", "WORKERS", "LAG")
	for _, topic := range byTopic(positions) {
		paused, lag := 0, new(int64)
		for _, p := range topic {
			if p.Pause != "" {
				paused++
			}
			if p.Lag == nil {
				lag = nil
			} else if lag != nil {
				*lag += *p.Lag
			}
		}
		table.Row(topic[0].Consumer, topic[0].Topic, len(topic), paused, topic[0].Workers, lag)
	}
	err := table.Flush()
	if !app.Kafka.Configured() {
		app.Printf("Give --brokers to see workers and lag.\n")
	}
	app.Printf("\n")
	return err
}

func byTopic(positions []positionReport) (topics [][]positionReport) {
	for i, p := range positions {
		if i == 0 || p.Consumer != positions[i-1].Consumer || p.Topic != positions[i-1].Topic {
			topics = append(topics, nil)
		}
		topics[len(topics)-1] = append(topics[len(topics)-1], p)
	}
	return topics
}

func (q quarantineCount) String() string {
	return countOf(q.Records, q.AtLeast) + " " + string(q.Reason)
}

func countOf(n int64, atLeast bool) string {
	if atLeast {
		return fmt.Sprintf("%d+", n)
	}
	return fmt.Sprint(n)
}

func (r statusReport) describeQuarantine() string {
	var parts []string
	for _, count := range r.Quarantine {
		parts = append(parts, fmt.Sprintf("%s (%s)", count, count.Consumer))
	}
	return listOr(parts, "empty")
}

func (r statusReport) describeOutbox() string {
	text := fmt.Sprintf("%d pending", r.Outbox.Pending)
	if r.Outbox.Estimated {
		text = "about " + text
	}
	if r.Outbox.Pending > 0 {
		text += ", the oldest for " + cli.Text(r.backlogAge())
	}
	return fmt.Sprintf("%s; %d held", text, r.Outbox.Held)
}

func (r statusReport) backlogAge() time.Duration {
	return time.Duration(r.Outbox.OldestSeconds * float64(time.Second))
}

func (r statusReport) describeEffects() string {
	var parts []string
	if r.EffectsPaused != nil {
		parts = append(parts, "PAUSED")
	}
	for _, count := range r.Effects {
		if count.Count > 0 {
			parts = append(parts, countOf(count.Count, count.Count >= effectstore.CountLimit)+" "+string(count.State))
		}
	}
	return listOr(parts, "none")
}

func listOr(parts []string, otherwise string) string {
	if len(parts) == 0 {
		return otherwise
	}
	return strings.Join(parts, ", ")
}
