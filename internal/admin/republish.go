package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"time"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/outage"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// RepublishRequest says which archived events to send again.
type RepublishRequest struct {
	Topic string
	// ToTopic is where they go. The default is Topic.
	ToTopic string
	// Since asks for all that were delivered from then on. If it is nil, the lost ones are
	// sent, and after each the later events of its partition.
	Since *time.Time
}

// RepublishPlan is what a republish would send. It also sends what the relay delivers to ToTopic meanwhile.
type RepublishPlan struct {
	Topic   string     `json:"topic"`
	ToTopic string     `json:"to_topic"`
	Since   *time.Time `json:"since,omitzero"`
	// Events counts those to send, and Lost the events that Kafka lacks, if the plan had to find out.
	Events int64 `json:"events"`
	Lost   int64 `json:"lost"`
	// NotArchived counts the events that were asked for and cannot be sent.
	NotArchived int64 `json:"not_archived"`
	// Erased counts the events that were asked for, and are left out because an operator erased them.
	Erased int64 `json:"erased"`
	// Gaps counts the events that are not archived, though earlier ones of their partition
	// are sent. A key's last record may then not be its latest.
	Gaps int64 `json:"gaps"`
	// Resumes says that it also finishes a republish that was interrupted.
	Resumes bool `json:"resumes"`
	// Clears says that status will stop reporting a loss.
	Clears bool `json:"clears"`
	// Archive is how far back the archive reaches.
	Archive outboxstore.ArchiveStatus `json:"archive"`

	progress    outboxstore.RepublishProgress
	interrupted string // the token of the republish that it resumes
	last        outboxstore.Place
	repaired    outboxstore.Marks
	skipped     int64
}

// Idle reports that there is nothing to do.
func (p RepublishPlan) Idle() bool { return p.Events == 0 && !p.Resumes && !p.Clears }

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func checkTopicName(topic string) error {
	if !topicName.MatchString(topic) {
		return invalidf(`%q is not a Kafka topic name: 1 to 249 ASCII letters, digits, ".", "_" and "-"`, topic)
	}
	return nil
}

// PlanRepublish counts what would be sent. It tells progress how many events it has verified.
func (a *Admin) PlanRepublish(ctx context.Context, request RepublishRequest, progress Progress) (plan RepublishPlan, err error) {
	plan = RepublishPlan{Topic: request.Topic, ToTopic: cmp.Or(request.ToTopic, request.Topic), Since: request.Since}
	if a.brokers == nil {
		return plan, ErrNoKafka
	}
	if err := cmp.Or(checkTopicName(plan.Topic), checkTopicName(plan.ToTopic), a.requireOriginal(ctx)); err != nil {
		return plan, err
	}
	target, err := kafka.OpenTopicLog(ctx, a.brokers, plan.ToTopic)
	if err != nil {
		return plan, err
	}
	if target.Partitions() == 0 {
		return plan, notFoundf("the topic %s does not exist; create it, and run this again", plan.ToTopic)
	}
	interrupted, err := a.interruptedRepublish(ctx, plan)
	if err != nil {
		return plan, err
	}
	plan.progress = outboxstore.RepublishProgress{TopicID: target.ID(), Partitions: target.Partitions(), From: map[int32]outboxstore.Place{}}
	if plan.Since != nil {
		plan.progress.Since, plan.progress.All = plan.Since, &outboxstore.Place{DeliveredAt: *plan.Since}
	}
	plan.resume(interrupted)
	if err := a.planForLosses(ctx, &plan, progress); err != nil {
		return plan, err
	}
	if err := a.countRepublish(ctx, &plan); err != nil {
		return plan, err
	}
	status, err := a.outbox.Status(ctx)
	plan.Archive = status.Archive
	return plan, err
}

// interruptedRepublish waits for the lease of a republish that was killed to run out. It fails if that one turns out to be alive.
func (a *Admin) interruptedRepublish(ctx context.Context, plan RepublishPlan) (outboxstore.UnfinishedRepublish, error) {
	for first := (time.Time{}); ; {
		other, oldRelay, err := a.outbox.UnfinishedRepublish(ctx, plan.Topic, plan.ToTopic)
		if err == nil && oldRelay && plan.Topic == plan.ToTopic {
			err = errors.New("the active relay is of an older release, and a republish could overtake its events; upgrade it first")
		}
		if err != nil || !other.Running {
			return other, err
		}
		// A second's margin, since a killed process's last renewal can commit after its death.
		if first = cmp.Or(first, other.ExpiresAt); other.ExpiresAt.Sub(first) > time.Second {
			return other, fmt.Errorf("%w, for %s; nothing was changed", outboxstore.ErrOtherRepublish, other.Actor)
		}
		if err := outage.Sleep(ctx, 100*time.Millisecond); err != nil {
			return other, err
		}
	}
}

// resume adds what an interrupted republish had left. Even if nothing is lost any
// more, it may have sent a key's older events and not yet its latest.
func (p *RepublishPlan) resume(interrupted outboxstore.UnfinishedRepublish) {
	old, next := interrupted.Progress, &p.progress
	if p.interrupted = interrupted.Token; p.interrupted == "" || old.TopicID != next.TopicID {
		return // what it sent has gone with its topic
	}
	p.Resumes = true
	if old.Since != nil && (next.Since == nil || !next.Since.Before(*old.Since)) {
		next.Since, next.All = old.Since, nil // it has sent the first of these events already
	}
	maps.Copy(next.From, old.From)
	next.All = earlier(next.All, old.All)
	if old.Partitions != next.Partitions { // keys have moved between partitions
		next.All = earlier(next.All, start(old))
	}
}

// planForLosses verifies the topic, if the request is for lost events or may happen to cover them.
func (a *Admin) planForLosses(ctx context.Context, plan *RepublishPlan, progress Progress) error {
	sameTopic := plan.Topic == plan.ToTopic
	v, err := a.newVerifier(ctx, plan.Topic)
	if err != nil {
		return err
	}
	if plan.last = v.last; plan.Since != nil && (!sameTopic || len(v.lostMarks) == 0) {
		return nil
	}
	verified, err := v.run(ctx, progress)
	if err != nil {
		return err
	}
	plan.Lost, plan.NotArchived = verified.Lost()
	covered := sameTopic
	for _, p := range verified.Partitions {
		switch {
		case p.resendFrom == nil || covers(plan.progress, p.Partition, *p.resendFrom):
		case plan.Since == nil:
			plan.progress.From[p.Partition] = *p.resendFrom
		default:
			covered = false
		}
	}
	if covered {
		plan.repaired, plan.Clears = v.lostMarks, verified.Reported && len(v.lostMarks) > 0
	}
	return nil
}

// countRepublish goes through the archive as the republish will.
func (a *Admin) countRepublish(ctx context.Context, plan *RepublishPlan) error {
	s := newSelector(a.outbox, *plan)
	for more := s.next != nil; more && s.next.Compare(plan.last) <= 0; {
		var err error
		if more, err = s.readPage(ctx, func(selected) error { plan.Events++; return nil }); err != nil {
			return err
		}
	}
	if plan.skipped, plan.Gaps, plan.Erased = s.skipped, s.gaps, s.erased; plan.Since != nil {
		plan.NotArchived = s.skipped
	}
	return nil
}

// Republished is what a republish did.
type Republished struct {
	Topic   string `json:"topic"`
	ToTopic string `json:"to_topic"`
	Sent    int64  `json:"sent"`
	// These are as in the plan, with what fell out of the archive meanwhile.
	Lost        int64 `json:"lost"`
	NotArchived int64 `json:"not_archived"`
	Gaps        int64 `json:"gaps"`
	Erased      int64 `json:"erased"`
	Finished    bool  `json:"finished"`
}

// Republish writes the audit entry, and sends the events. It returns what it has done, even if it fails.
func (a *Admin) Republish(ctx context.Context, by By, plan RepublishPlan, progress Progress) (Republished, error) {
	done := Republished{Topic: plan.Topic, ToTopic: plan.ToTopic, Lost: plan.Lost, NotArchived: plan.NotArchived, Gaps: plan.Gaps, Erased: plan.Erased, Finished: plan.Idle()}
	if plan.Idle() {
		return done, nil
	}
	sender, err := kafka.NewSender(a.brokers, plan.ToTopic)
	if err != nil {
		return done, err
	}
	defer sender.Close()
	facts := installstore.Republished{
		Topic: plan.Topic, ToTopic: plan.ToTopic, Since: plan.Since, Events: plan.Events, Lost: plan.Lost, NotArchived: plan.NotArchived,
	}
	lease, err := a.outbox.StartRepublish(ctx, by, facts, plan.progress, plan.interrupted)
	if errors.Is(err, outboxstore.ErrOtherRepublish) {
		return done, fmt.Errorf("%w; nothing was changed", err)
	} else if err != nil {
		return done, err
	}
	r := &republisher{selector: newSelector(a.outbox, plan), plan: plan, lease: lease, sender: sender, report: progress}
	err = r.run(ctx)
	done.Sent, done.Gaps, done.Finished = r.sent, max(done.Gaps, r.gaps), err == nil
	done.Erased = max(done.Erased, r.erased)
	done.NotArchived += max(r.skipped-plan.skipped, 0)
	if err != nil {
		return done, fmt.Errorf("the republish stopped, and a key's last record may not be its latest until it is run again: %w", err)
	}
	return done, nil
}
