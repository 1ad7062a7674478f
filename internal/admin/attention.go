package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// Attention is something that has stopped, and what comes next.
type Attention struct {
	// Kind is stable, and is the anchor of its entry in docs/runbook.md.
	Kind    string  `json:"kind"`
	Problem string  `json:"problem"`
	Next    string  `json:"next"`
	Subject Subject `json:"subject,omitzero"`
}

// Subject is what a finding is about, so that a program can offer its remedy. Fields that do not apply are zero.
type Subject struct {
	Consumer  string      `json:"consumer,omitzero"`
	Topic     string      `json:"topic,omitzero"`
	Partition *int32      `json:"partition,omitzero"`
	Reason    Reason      `json:"reason,omitzero"`
	State     EffectState `json:"state,omitzero"`
}

func (p PartitionStatus) subject() Subject {
	return Subject{Consumer: p.Consumer, Topic: p.Topic, Partition: &p.Partition}
}

// healingLimit is how long a fault may last before it needs attention, though it is still being retried.
const healingLimit = 15 * time.Minute

// findings sorts what has stopped by whether it needs a person.
type findings struct{ attention, healing []Attention }

// add puts a finding under healing if it is expected to end by itself.
func (f *findings) add(heals bool, found Attention) {
	if heals {
		f.healing = append(f.healing, found)
	} else {
		f.attention = append(f.attention, found)
	}
}

// holdingReasons are those of the records that others can be held behind.
const holdingReasons = "failed,postponed,undecodable,no_identity"

// check puts what has stopped before what is merely waiting.
func (a *Admin) check(s Status, stale time.Duration) (f findings) {
	if a.checkLocation(&f, s); s.Location.CopyCause != "" {
		return f // all else that has stopped follows from that
	}
	a.checkResets(&f, s)
	a.checkPauses(&f, s)
	f.attention = slices.Concat(f.attention, a.checkStalls(s, stale), a.checkConsumers(s, stale), a.checkOutbox(s, stale), a.checkTimers(s), a.checkEffects(s, stale))
	a.checkSickPartitions(&f, s)
	a.checkQuarantine(&f, s)
	return f
}

func (a *Admin) checkPauses(f *findings, s Status) {
	if pause := s.EffectsPaused; pause != nil {
		f.add(false, Attention{"effects-paused", "Effects are paused: " + pause.Why(), "reconcile with the provider, then: " + a.command("effect resume"), Subject{}})
	}
	for _, p := range s.Partitions {
		problem := fmt.Sprintf("%s is paused on %s (%s): %s", p.Consumer, p.key(), p.Pause, p.PauseDetail)
		switch which := partitionFlags(p.key()); {
		case p.Pause.LosesRecords():
			f.add(false, Attention{"records-missing", problem, "to go on without them: " + a.command("consumer accept-gap %s", which), p.subject()})
		case p.Pause == positionstore.Failures:
			f.add(s.isHealing(p.Consumer), Attention{"run-of-failures", problem, "it goes on when a probe succeeds; after a fix: " +
				a.command("quarantine retry %s", which) + "; if the records really are broken: " + a.command("consumer resume %s", which), p.subject()})
		case p.Pause == positionstore.QuarantineFull:
			f.add(false, Attention{"quarantine-full", problem, "retry or discard records: " + a.command("quarantine list %s", which), p.subject()})
		case p.Pause != "":
			f.add(s.releasesHeld(p.Consumer),
				Attention{"too-many-held", problem, a.command("quarantine list --with-reason %s %s", holdingReasons, which), p.subject()})
		}
	}
}

func (a *Admin) checkStalls(s Status, stale time.Duration) (needs []Attention) {
	for _, p := range s.Partitions {
		if !s.isStalled(p, stale) {
			continue
		}
		next := "mend what it waits for, and it goes on by itself"
		if p.Stall.QuarantineID != 0 {
			next += "; it is a replay: " + a.command("quarantine show %d", p.Stall.QuarantineID)
		}
		needs = append(needs, Attention{"partition-stalled",
			fmt.Sprintf("%s has been stalled on %s for %s: %s", p.Consumer, p.key(), prose.Duration(p.Stall.Age()), p.Stall), next, p.subject()})
	}
	return needs
}

// isStalled does not count a failure to fetch if no record is waiting, or if Kafka
// or the partition is already reported as down.
func (s Status) isStalled(p PartitionStatus, stale time.Duration) bool {
	if p.Stall == nil || p.Stall.Age() <= stale {
		return false
	}
	return p.Stall.Offset != nil || s.KafkaErr == nil && s.UnavailableCause(p.Topic, p.Partition) == "" && (p.Lag == nil || *p.Lag > 0)
}

func (a *Admin) checkConsumers(s Status, stale time.Duration) (needs []Attention) {
	if s.KafkaErr != nil {
		needs = append(needs, Attention{"kafka-down", "Lag is not known: " + prose.Explain(s.KafkaErr), a.command("doctor"), Subject{}})
	}
	for _, unavailable := range s.Unavailable {
		needs = append(needs, Attention{"input-unavailable", unavailable.String(), "it goes on by itself once its broker is back; " + a.command("doctor"), Subject{Topic: unavailable.Topic}})
	}
	for _, topic := range s.ByTopic() {
		var waiting int64
		var unmoved []int32
		for _, p := range topic {
			if p.Lag != nil && *p.Lag > 0 && p.Pause == "" {
				if waiting += *p.Lag; s.At.Sub(p.UpdatedAt) > stale && !s.isStalled(p, stale) {
					unmoved = append(unmoved, p.Partition)
				}
			}
		}
		switch p := topic[0]; {
		case waiting > 0 && p.Workers != nil && *p.Workers == 0:
			needs = append(needs, Attention{"no-worker", fmt.Sprintf("%s has no worker, and a lag of %d on %s", p.Consumer, waiting, p.Topic),
				"start a worker in group " + p.Group + ", or read why the last one stopped", Subject{Consumer: p.Consumer, Topic: p.Topic}})
		case len(unmoved) > 0:
			needs = append(needs, Attention{"consumer-lag", fmt.Sprintf("%s has not moved for over %s on partitions %v of %s, where records wait", p.Consumer, stale, unmoved, p.Topic),
				"read the workers' logs; " + a.command("consumer show --consumer %s", safetext.ShellWord(p.Consumer)), Subject{Consumer: p.Consumer, Topic: p.Topic}})
		}
	}
	return needs
}

func (a *Admin) checkOutbox(s Status, stale time.Duration) (needs []Attention) {
	backlog := fmt.Sprintf("%s pending, the oldest for %s", prose.Plural(s.Outbox.Pending, "event"), prose.Duration(s.BacklogAge()))
	switch {
	case s.Outbox.Pending > 0 && s.Outbox.Relay == nil:
		needs = append(needs, Attention{"no-relay", "No relay is active: " + backlog, a.command("relay"), Subject{}})
	case s.Outbox.Pending > 0 && s.BacklogAge() > stale:
		needs = append(needs, Attention{"outbox-backlog", "The relay is behind: " + backlog, "read the log of " + s.Outbox.Relay.Name + "; " + a.command("doctor"), Subject{}})
	}
	if refused := s.Outbox.Refused(); refused > 0 {
		needs = append(needs, Attention{"events-held", prose.Plural(refused, "event") + " held by Kafka's refusal", a.command("outbox list"), Subject{}})
	}
	for _, loss := range s.Outbox.Losses {
		needs = append(needs, Attention{"events-lost", fmt.Sprintf("Kafka may have lost delivered events of %s, on partitions %v: %s", loss.Topic, loss.Partitions, loss.Cause),
			a.command("outbox verify --topic %s", safetext.ShellWord(loss.Topic)) + "; then: " + a.command("outbox republish --topic %s --lost", safetext.ShellWord(loss.Topic)),
			Subject{Topic: loss.Topic}})
	}
	for _, r := range s.Outbox.Republishes {
		if !r.Running && r.Topic == r.ToTopic {
			needs = append(needs, Attention{"republish-unfinished", fmt.Sprintf("A republish of %s by %s was interrupted, so a key's last record may not be its latest", r.Topic, r.Actor),
				a.command("outbox republish --topic %s --lost", safetext.ShellWord(r.Topic)), Subject{Topic: r.Topic}})
		}
	}
	return needs
}

// checkSickPartitions counts a partition as healing only while a relay is there to release it.
func (a *Admin) checkSickPartitions(f *findings, s Status) {
	for _, p := range s.Outbox.Partitions {
		age := time.Duration(p.Seconds * float64(time.Second))
		next := "they go out in order when the partition takes writes; " + a.command("outbox list --topic %s", safetext.ShellWord(p.Topic))
		if s.Outbox.Relay == nil {
			next = "no relay is active to send them: " + a.command("relay")
		}
		f.add(age < healingLimit && s.Outbox.Relay != nil, Attention{"partition-sick",
			fmt.Sprintf("Events for %s/%d have been held for %s: %s", p.Topic, p.Partition, prose.Duration(age), p.Reason), next, Subject{Topic: p.Topic, Partition: &p.Partition}})
	}
}

func (a *Admin) checkEffects(s Status, stale time.Duration) (needs []Attention) {
	for _, count := range s.Effects {
		if count.Count == 0 || count.Oldest == nil {
			continue
		}
		age, list := s.At.Sub(*count.Oldest), a.command("effect list --state %s", count.State)
		switch {
		case count.State == effectstore.Unknown:
			needs = append(needs, Attention{"effect-unknown", prose.Plural(count.Count, "effect") + " may or may not have happened", list, Subject{State: count.State}})
		case slices.Contains(effectstore.OpenStates, count.State) && age > stale && s.EffectsPaused == nil:
			needs = append(needs, Attention{"effects-late", fmt.Sprintf("%s %s, the oldest first due %s ago", prose.Plural(count.Count, "effect"), count.State, prose.Duration(age)), list, Subject{State: count.State}})
		}
	}
	return needs
}

func (a *Admin) checkQuarantine(f *findings, s Status) {
	for _, count := range s.Quarantine {
		list := a.command("quarantine list --consumer %s --with-reason %s", safetext.ShellWord(count.Consumer), count.Reason)
		problem := fmt.Sprintf("%s has %s in quarantine", count.Consumer, count)
		subject := Subject{Consumer: count.Consumer, Reason: count.Reason}
		switch count.Reason {
		case positionstore.Failed:
			if count.Retrying > 0 {
				f.add(s.isHealing(count.Consumer), Attention{"message-retrying", fmt.Sprintf("%s has %s being retried, the oldest for %s; the next try is in %s",
					count.Consumer, prose.Plural(count.Retrying, "failed message"), prose.Duration(s.At.Sub(*count.FailingSince)), prose.Duration(max(count.NextRetry.Sub(s.At), 0))), list, subject})
			}
			if count.Records -= count.Retrying; count.Records > 0 {
				f.add(false, Attention{"message-failed", fmt.Sprintf("%s has %s in quarantine, with no retry to come", count.Consumer, count), list, subject})
			}
		case positionstore.Postponed:
			a.checkPostponed(f, s, count)
		case positionstore.Conflict:
			f.add(false, Attention{"message-conflict", problem, list, subject})
		case positionstore.Held:
			f.add(s.releasesHeld(count.Consumer), Attention{"messages-held", problem + ", each behind an earlier message of its key",
				"they follow once those are resolved, with a worker running: " + a.command("quarantine list --consumer %s --with-reason %s", safetext.ShellWord(count.Consumer), holdingReasons), subject})
		default:
			f.add(false, Attention{"record-unusable", problem, list, subject})
		}
	}
}

// isHealing reports whether the consumer has failed messages that are being retried, and not for too long.
func (s Status) isHealing(consumer string) bool {
	hasNoWorker := slices.ContainsFunc(s.Partitions, func(p PartitionStatus) bool { return p.Consumer == consumer && p.Workers != nil && *p.Workers == 0 })
	return !hasNoWorker && slices.ContainsFunc(s.Quarantine, func(c QuarantineCount) bool {
		return c.Consumer == consumer && c.Retrying > 0 && s.At.Sub(*c.FailingSince) < healingLimit
	})
}

// holdsForOperator reports whether the consumer has records that may hold a key and have no retry to come.
func (s Status) holdsForOperator(consumer string) bool {
	return slices.ContainsFunc(s.Quarantine, func(c QuarantineCount) bool {
		return c.Consumer == consumer && !slices.Contains([]Reason{positionstore.Held, positionstore.Conflict, positionstore.Postponed}, c.Reason) && c.Records > c.Retrying
	})
}

// partitionFlags returns the flags that select one partition.
func partitionFlags(key PartitionKey) string {
	return fmt.Sprintf("--consumer %s --topic %s --partition %d", safetext.ShellWord(key.Consumer), safetext.ShellWord(key.Topic), key.Partition)
}
