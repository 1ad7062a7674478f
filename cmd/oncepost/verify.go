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

type outboxVerifyCommand struct {
	cli.Report
	Topic string `required:"" help:"The topic that the events went to."`
}

func (outboxVerifyCommand) Help() string {
	return "It reads the topic at each delivered event's offset, and then looks through it for those that are not there. " +
		"Retention and compaction are not loss. It changes nothing, and exits with status 1 if events are lost."
}

func (c *outboxVerifyCommand) Run(ctx context.Context, app *cli.App) error {
	a, err := connectWithKafka(ctx, app)
	if err != nil {
		return err
	}
	topic := strings.TrimSpace(c.Topic)
	progress := app.Progress("events compared")
	verified, err := a.Verify(ctx, topic, progress.Set)
	if progress.Done(); errors.Is(err, admin.ErrNoKafka) {
		return cli.ErrNoBrokers
	} else if err != nil {
		return err
	}
	var delivered, erased int64
	for _, p := range verified.Partitions {
		erased += p.Erased
		if delivered += p.Delivered; p.OpenTransaction != nil {
			app.Notef("A transaction that began at %s/%d@%d is still open, and read_committed readers wait for it. "+
				"If it hangs, abort it with Kafka's kafka-transactions.sh, and verify again.", topic, p.Partition, *p.OpenTransaction)
		}
	}
	table := app.Table("PARTITION", "DELIVERED", "PRESENT", "MOVED", "EXPIRED", "COMPACTED", "LOST", "NOT ARCHIVED", "FIRST LOST", "CAUSE")
	err = printList(app, c.Report, table, verified.Partitions, func(p admin.PartitionVerdict) {
		table.Row(p.Partition, p.Delivered, p.Present, p.Moved, p.Expired, p.Compacted, p.Lost, p.NotArchived, p.FirstLostAt, p.Cause)
	})
	if erased > 0 {
		app.Notef("%s also lacks %s, which is no loss.", topic, prose.Plural(erased, "erased event"))
	}
	republish := suggest(app, "outbox republish --topic %s --lost", topic)
	switch lost, notArchived := verified.Lost(); {
	case err != nil:
		return err
	case lost > 0 && lost == notArchived:
		return fmt.Errorf("%s lacks %s; they are not archived, so oncepost cannot send them again", topic, prose.Plural(lost, "delivered event"))
	case notArchived > 0:
		return fmt.Errorf("%s lacks %s, of which %d are not archived; to send the rest again: %s", topic, prose.Plural(lost, "delivered event"), notArchived, republish)
	case lost > 0:
		return fmt.Errorf("%s lacks %s; to send them again: %s", topic, prose.Plural(lost, "delivered event"), republish)
	case delivered == 0:
		app.Notef("No delivery to %s is on record.", topic)
	default:
		app.Notef("Nothing is lost of the %s to %s.", prose.Plural(delivered, "event")+" delivered", topic)
	}
	if verified.Reported {
		app.Notef("The relay reads no records, so it still reports a loss. To end that: %s", republish)
	}
	return nil
}
