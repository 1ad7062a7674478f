package repair

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/moment"
	"github.com/oncepost/oncepost/internal/prose"
)

type retryHolds struct {
	Hold  int64  `json:"hold"`
	Topic string `json:"topic" doc:"Every hold of this topic."`
	All   bool   `json:"all" doc:"Every hold."`
}

type holdsRetried struct {
	Holds int64 `json:"holds"`
}

func (r retryHolds) plan(ctx context.Context, p *planning) (admin.HoldFilter, error) {
	filter := admin.HoldFilter{ID: r.Hold, Topic: strings.TrimSpace(r.Topic)}
	if filter == (admin.HoldFilter{}) && !r.All {
		return filter, badRequestf("Say what to retry: give hold, topic or all.")
	}
	if filter.ID == 0 {
		return filter, nil
	}
	_, err := p.admin.PlanDiscardEvents(ctx, filter.ID, false) // fails if there is no such hold
	return filter, err
}

func (retryHolds) describe(filter admin.HoldFilter) Plan {
	which := "every hold"
	if filter.ID != 0 {
		which = fmt.Sprint("hold ", filter.ID)
	} else if filter.Topic != "" {
		which += " of " + filter.Topic
	}
	plan := Plan{Summary: "Have the relay try " + which + " now."}
	plan.notef("It would do so later by itself. Events that Kafka refuses again stay held.")
	return plan
}

func (retryHolds) run(ctx context.Context, j *job, filter admin.HoldFilter) (holdsRetried, string, error) {
	count, err := j.admin.RetryHolds(ctx, j.by, filter)
	return holdsRetried{count}, fmt.Sprintf("The active relay will try %s again.", prose.Plural(count, "hold")), err
}

type discardEvents struct {
	Hold      int64 `json:"hold"`
	AllEvents bool  `json:"all_events" doc:"Delete every event of the hold, not only its first."`
}

func (d discardEvents) plan(ctx context.Context, p *planning) (admin.DiscardEventsPlan, error) {
	plan, err := p.admin.PlanDiscardEvents(ctx, d.Hold, d.AllEvents)
	if p.pins.Last != 0 { // events that have joined the hold since it was shown are left alone
		plan.Hold.LastSeq = min(plan.Hold.LastSeq, p.pins.Last)
	}
	p.pins.Last = plan.Hold.LastSeq
	return plan, err
}

func (discardEvents) describe(events admin.DiscardEventsPlan) Plan {
	hold := events.Hold
	plan := Plan{Destructive: true, Count: 1, basis: hold.FirstSeq}
	plan.Summary = fmt.Sprintf("Discard event %s for topic %s for good, and try the %d behind it.", hold.FirstEvent, hold.Topic, hold.Events-1)
	if events.AllEvents {
		plan.Summary, plan.Count = fmt.Sprintf("Discard all %d events of hold %d, for topic %s, for good.", hold.Events, hold.ID, hold.Topic), hold.Events
	}
	plan.notef("Kafka refused it: %s", hold.Reason)
	plan.warnf("The topic's readers will never get what is discarded.")
	return plan
}

func (discardEvents) run(ctx context.Context, j *job, plan admin.DiscardEventsPlan) (discarded, string, error) {
	count, err := j.admin.DiscardEvents(ctx, j.by, plan, j.stage("events discarded"))
	return discarded{count}, fmt.Sprintf("Discarded %s.", prose.Plural(count, "event")), err
}

type verify struct {
	Topic string `json:"topic" doc:"The topic that the events went to."`
}

type verdicts = view.Page[admin.PartitionVerdict]

func (v verify) plan(ctx context.Context, p *planning) (struct{}, error) {
	if !p.backend.HasKafka() {
		return struct{}{}, admin.ErrNoKafka
	}
	return struct{}{}, p.withKafka(ctx)
}

func (v verify) describe(struct{}) Plan {
	return Plan{Summary: fmt.Sprintf("Check that Kafka still has the events that were delivered to %.300s. This changes nothing.", v.Topic)}
}

func (v verify) run(ctx context.Context, j *job, _ struct{}) (verdicts, string, error) {
	topic := strings.TrimSpace(v.Topic)
	verified, err := j.admin.Verify(ctx, topic, j.stage("events compared"))
	var delivered int64
	for _, p := range verified.Partitions {
		delivered += p.Delivered
	}
	summary := fmt.Sprintf("Nothing is lost of the %s delivered to %s.", prose.Plural(delivered, "event"), topic)
	switch lost, notArchived := verified.Lost(); {
	case lost > 0:
		summary = fmt.Sprintf("%s lacks %s, of which %d can be sent again from the archive.", topic, prose.Plural(lost, "delivered event"), lost-notArchived)
	case verified.Reported:
		summary += " The relay reads no records, so it still reports a loss; republishing the lost events ends that."
	case delivered == 0:
		summary = fmt.Sprintf("No delivery to %s is on record.", topic)
	}
	return verdicts{Items: verified.Partitions}, summary, err
}

type republish struct {
	Topic   string        `json:"topic" doc:"The topic that the events went to."`
	Lost    bool          `json:"lost" doc:"Send the events that Kafka lacks, and after each the later events of its partition."`
	Since   moment.Moment `json:"since"`
	ToTopic string        `json:"to_topic" doc:"Send them to this topic instead, which must exist."`
}

func (r republish) plan(ctx context.Context, p *planning) (admin.RepublishPlan, error) {
	request := admin.RepublishRequest{Topic: strings.TrimSpace(r.Topic), ToTopic: strings.TrimSpace(r.ToTopic), Since: r.Since.Time(p.pins.At)}
	if r.Lost == (request.Since != nil) {
		return admin.RepublishPlan{}, badRequestf("Say what to send: give either lost or since.")
	}
	if err := p.withKafka(ctx); err != nil {
		return admin.RepublishPlan{}, err
	}
	return p.admin.PlanRepublish(ctx, request, nil)
}

func (republish) describe(r admin.RepublishPlan) Plan {
	plan := Plan{
		Summary: fmt.Sprintf("Send %s to %s.", prose.Plural(r.Events, "archived event"), r.ToTopic), Destructive: r.Events > 0, Idle: r.Idle(), Count: r.Events,
		// The count grows with each live event, which a republish follows in any case.
		basis: []any{r.Idle(), r.Lost, r.NotArchived > 0, r.Gaps > 0, r.Resumes},
	}
	switch {
	case r.Since != nil:
		plan.notef("They are those delivered from %s on, and any that the relay delivers meanwhile.", formatTime(*r.Since))
	case r.Lost == 0:
		plan.notef("No event of %s is lost.", r.Topic)
	default:
		plan.notef("%s lacks %s. Each is followed by the later events of its partition, so that a key's last record is its latest.",
			r.Topic, prose.Plural(r.Lost, "delivered event"))
	}
	if r.Resumes {
		plan.notef("This also finishes a republish that was interrupted.")
	}
	if r.NotArchived > 0 {
		reach := "is empty"
		if r.Archive.Since != nil {
			reach = "reaches back to " + formatTime(*r.Archive.Since)
		}
		plan.warnf("%s cannot be sent: not archived. The archive %s.", prose.Plural(r.NotArchived, "event"), reach)
	}
	if r.Gaps > 0 {
		plan.warnf("%s that followed these are not archived, so a key's last record may not be its latest afterwards.", prose.Plural(r.Gaps, "event"))
	}
	if r.Clears {
		plan.notef("A loss will then no longer be reported for %s.", r.Topic)
	}
	if r.Events > 0 && r.Topic == r.ToTopic {
		plan.warnf("A reader with no inbox handles again the events that it has already seen.")
	}
	return plan
}

func (republish) run(ctx context.Context, j *job, plan admin.RepublishPlan) (admin.Republished, string, error) {
	done, err := j.admin.Republish(ctx, j.by, plan, j.stage("events sent"))
	summary := fmt.Sprintf("Sent %s to %s.", prose.Plural(done.Sent, "event"), done.ToTopic)
	if unsent := max(done.NotArchived, done.Gaps); err == nil && unsent > 0 { // the command fails too
		err = access.Problemf(http.StatusConflict, "%s %s could not be sent: not archived.", summary, prose.Plural(unsent, "event"))
	}
	return done, summary, err
}

type acceptLoss struct {
	Topic string `json:"topic" doc:"A topic that status reports as events-lost."`
}

func (a acceptLoss) plan(ctx context.Context, p *planning) (admin.AcceptLossPlan, error) {
	return p.admin.PlanAcceptLoss(ctx, strings.TrimSpace(a.Topic))
}

func (acceptLoss) describe(loss admin.AcceptLossPlan) Plan {
	plan := Plan{Summary: "Stop reporting the lost events of " + loss.Topic + ", and leave them unsent.", Destructive: true}
	plan.notef("While the archive has the events, a republish can still send them.")
	return plan
}

func (acceptLoss) run(ctx context.Context, j *job, plan admin.AcceptLossPlan) (admin.AcceptLossPlan, string, error) {
	return plan, "The loss on " + plan.Topic + " is accepted.", j.admin.AcceptLoss(ctx, j.by, plan)
}
