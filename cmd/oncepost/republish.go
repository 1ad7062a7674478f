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

type outboxRepublishCommand struct {
	Topic   string `required:"" help:"The topic that the events went to."`
	Lost    bool   `help:"Send the events that Kafka lacks, and after each the later events of its partition."`
	Since   moment `placeholder:"WHEN" help:"Send all that were delivered since an RFC 3339 time, or a time ago such as 2h."`
	ToTopic string `placeholder:"TOPIC" help:"Send them to this topic instead, which must exist."`
	cli.Confirm
	cli.Report
}

func (outboxRepublishCommand) Help() string {
	return "The events come from the archive, with the same IDs, headers and bytes, and each key's last record ends up as its latest. " +
		"The relay keeps running. If this is interrupted, run it again. It exits with status 1 if some of the events are not archived."
}

func (c *outboxRepublishCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Lost == (c.Since.at != nil) {
		return errors.New("say what to send: either --lost or --since WHEN")
	}
	a, err := connectWithKafka(ctx, app)
	if err != nil {
		return err
	}
	request := admin.RepublishRequest{Topic: strings.TrimSpace(c.Topic), ToTopic: strings.TrimSpace(c.ToTopic), Since: c.Since.at}
	progress := app.Progress("events compared")
	plan, err := a.PlanRepublish(ctx, request, progress.Set)
	if progress.Done(); errors.Is(err, admin.ErrNoKafka) {
		return cli.ErrNoBrokers
	} else if err != nil {
		return err
	}
	describeRepublish(app, plan)
	var by admin.By
	if !plan.Idle() {
		if by, err = c.Ask(ctx, app, fmt.Sprintf("Send %s to %s.", prose.Plural(plan.Events, "archived event"), plan.ToTopic)); err != nil {
			return err
		}
	}
	progress = app.ProgressBar("events sent", plan.Events)
	done, err := a.Republish(ctx, by, plan, progress.Set)
	progress.Done()
	if c.JSON {
		err = errors.Join(err, app.PrintJSON(done))
	} else {
		app.Printf("Events sent to %s: %d\n", done.ToTopic, done.Sent)
	}
	if err == nil && done.NotArchived > 0 {
		return fmt.Errorf("%s could not be sent: not archived", prose.Plural(done.NotArchived, "event"))
	}
	if err == nil && done.Gaps > 0 {
		return fmt.Errorf("%s could not be sent after the older ones: not archived", prose.Plural(done.Gaps, "later event"))
	}
	return err
}

func describeRepublish(app *cli.App, plan admin.RepublishPlan) {
	switch {
	case plan.Since != nil:
		app.Notef("The archive has %s to send from %s on.", prose.Plural(plan.Events, "event"), cli.Text(plan.Since))
	case plan.Lost == 0:
		app.Notef("No event of %s is lost.", plan.Topic)
	default:
		app.Notef("%s lacks %s. Each is followed by the later events of its partition, so that a key's last record is its latest.",
			plan.Topic, prose.Plural(plan.Lost, "delivered event"))
	}
	if plan.Resumes {
		app.Notef("This also finishes a republish that was interrupted.")
	}
	if plan.NotArchived > 0 {
		reach := "is empty"
		if plan.Archive.Since != nil {
			reach = "reaches back to " + cli.Text(plan.Archive.Since)
		}
		app.Notef("%s CANNOT BE SENT: not archived. The archive %s, and lacks what an older release delivered or a relay with --archive-size 0.",
			prose.Plural(plan.NotArchived, "event"), reach)
	}
	if plan.Erased > 0 {
		app.Notef("It leaves out %s.", prose.Plural(plan.Erased, "erased event"))
	}
	if plan.Gaps > 0 {
		app.Notef("%s that followed these are not archived, so a key's last record MAY NOT BE ITS LATEST afterwards.", prose.Plural(plan.Gaps, "event"))
	}
	if plan.Clears {
		app.Notef("Status will then no longer report a loss for %s.", plan.Topic)
	}
	if plan.Events > 0 && plan.Topic == plan.ToTopic {
		app.Notef("A reader with no inbox handles again the events that it has already seen.")
	}
}
