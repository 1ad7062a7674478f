package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/cli"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

type consumerSeek struct {
	To     seekTarget     `required:"" placeholder:"WHERE" help:"earliest, latest, an offset, an RFC 3339 time, or a time ago such as 2h."`
	Filter positionFilter `embed:""`
	cli.Confirm
	cli.Report
}

// seekTarget has exactly one field set.
type seekTarget struct {
	earliest, latest bool
	offset           *int64
	time             moment
}

func (t *seekTarget) UnmarshalText(written []byte) error {
	text := strings.ToLower(strings.TrimSpace(string(written)))
	*t = seekTarget{earliest: text == "earliest", latest: text == "latest"}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil {
		t.offset = &offset
	} else if !t.earliest && !t.latest {
		if err := t.time.UnmarshalText(written); err != nil {
			return fmt.Errorf("give earliest, latest, an offset or a time: %w", err)
		}
	}
	return nil
}

func (c *consumerSeek) Run(ctx context.Context, app *cli.App) error {
	pool, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	positions, err := c.Filter.positions(ctx, app, pool)
	if err != nil {
		return err
	}
	if err := c.checkSelection(app, positions); err != nil {
		return err
	}
	targets, err := c.To.resolve(ctx, app, positions)
	if err != nil {
		return err
	}
	for _, p := range positions {
		consequence, err := seekConsequence(ctx, app, pool, p, targets[p.Partition])
		if err != nil {
			return err
		}
		app.Notef("%s", cli.Text(fmt.Sprintf("%s on %s would go from offset %d to %d: %s.", p.Consumer, p.Key, p.NextOffset, targets[p.Partition], consequence)))
	}
	by, err := c.Ask(ctx, app, "Move "+plural(len(positions), "position")+".")
	if err != nil {
		return err
	}
	change := positionChange{action: "consumer seek", by: by, json: c.JSON}
	return change.apply(ctx, app, pool, positions, func(ctx context.Context, tx pgx.Tx, shown positionstore.Position) (move, error) {
		was, err := positionstore.NewStore(app.Schema).Seek(ctx, tx, shown.Key, targets[shown.Partition])
		return moveOf(was, targets[shown.Partition]), err
	})
}

func (c *consumerSeek) checkSelection(app *cli.App, positions []positionstore.Position) error {
	for _, number := range c.Filter.Partition {
		if !slices.ContainsFunc(positions, func(p positionstore.Position) bool { return p.Partition == number }) {
			return fmt.Errorf("no position is stored for partition %d; see: %s", number, suggest(app, "consumer show"))
		}
	}
	if len(positions) == 0 {
		return fmt.Errorf("no such position is stored (where a new consumer starts is its own setting); see: %s", suggest(app, "consumer show"))
	}
	if first, last := positions[0], positions[len(positions)-1]; first.Consumer != last.Consumer || first.Topic != last.Topic {
		return errors.New("a seek moves one consumer on one topic; say which with --consumer and --topic")
	}
	if c.To.offset != nil && len(positions) > 1 {
		return errors.New("an offset belongs to one partition; say which with --partition")
	}
	return nil
}

// resolve returns the target offset of each partition, all of one topic.
func (t seekTarget) resolve(ctx context.Context, app *cli.App, positions []positionstore.Position) (map[int32]int64, error) {
	client, err := app.Kafka.Client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 3*kafkaTimeout)
	defer cancel()
	admin, topic := kadm.NewClient(client), positions[0].Topic
	starts, err := admin.ListStartOffsets(ctx, topic)
	var ends, timed kadm.ListedOffsets
	if err == nil {
		ends, err = admin.ListCommittedOffsets(ctx, topic)
	}
	if err == nil && t.time.at != nil {
		// Kafka gives negative times other meanings.
		timed, err = admin.ListOffsetsAfterMilli(ctx, max(t.time.at.UnixMilli(), 0), topic)
	}
	if err != nil {
		return nil, kafkaFailure(err)
	}
	if err := errors.Join(starts.Error(), ends.Error(), timed.Error()); err != nil {
		return nil, fmt.Errorf("read the offsets of topic %s: %w", topic, err)
	}
	targets := map[int32]int64{}
	for _, p := range positions {
		end, exists := ends.Lookup(topic, p.Partition)
		if !exists {
			return nil, fmt.Errorf("topic %s no longer has partition %d; choose others with --partition", topic, p.Partition)
		}
		start := starts[topic][p.Partition]
		switch {
		case t.earliest:
			targets[p.Partition] = start.Offset
		case t.latest:
			targets[p.Partition] = end.Offset
		case t.offset == nil:
			targets[p.Partition] = min(timed[topic][p.Partition].Offset, end.Offset)
		case *t.offset < start.Offset || *t.offset > end.Offset:
			return nil, fmt.Errorf("offset %d is outside %s, where a position can be %d to %d", *t.offset, p.Key, start.Offset, end.Offset)
		default:
			targets[p.Partition] = *t.offset
		}
	}
	return targets, nil
}

// Expired batches are left out even if they are still there: a pruner may take
// them before the records are read again.
const selectOldestReceipt = `
	select min(o) from unnest((
		select offsets from {schema}.inbox_batch
		where consumer = $1 and topic = $2 and partition = $3 and cardinality(offsets) > 0
		  and received_at > now() - coalesce((select retention from {schema}.consumer_retention where consumer = $1), $4)
		order by received_at, id limit 1)) o`

func seekConsequence(ctx context.Context, app *cli.App, pool *pgxpool.Pool, p positionstore.Position, to int64) (string, error) {
	switch {
	case p.Pause == positionstore.TopicRecreated:
		return "that is in the new topic, whose earlier records would be skipped", nil
	case to == p.NextOffset:
		return "nothing changes", nil
	case to > p.NextOffset:
		return "up to " + plural(to-p.NextOffset, "record") + " would be SKIPPED and never applied", nil
	}
	var oldest *int64
	err := pool.QueryRow(ctx, app.Schema.SQL(selectOldestReceipt), p.Consumer, p.Topic, p.Partition, inboxstore.DefaultRetention).Scan(&oldest)
	covered := p.NextOffset
	if oldest != nil {
		covered = min(*oldest, covered)
	}
	text := "up to " + plural(p.NextOffset-to, "record") + " would be read again; those with a receipt are duplicates, and any that were skipped or discarded are handled"
	if to < covered {
		text += fmt.Sprintf("; the %d before offset %d are older than any receipt within retention, and may be APPLIED AGAIN", covered-to, covered)
	}
	return text, err
}
