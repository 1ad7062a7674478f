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

// Attention is something that will not mend itself.
type Attention struct {
	// Kind is stable, and is the anchor of its entry in docs/runbook.md.
	Kind    string `json:"kind"`
	Problem string `json:"problem"`
	Next    string `json:"next"`
}

// holdingReasons are those of the records that others can be held behind.
const holdingReasons = "failed,undecodable,no_identity"

// needsAttention puts what has stopped before what is merely waiting.
func (a *Admin) needsAttention(s Status, stale time.Duration) []Attention {
	return slices.Concat(a.checkPauses(s), a.checkStalls(s, stale), a.checkConsumers(s, stale),
		a.checkOutbox(s, stale), a.checkEffects(s, stale), a.checkQuarantine(s))
}

func (a *Admin) checkPauses(s Status) (needs []Attention) {
	if pause := s.EffectsPaused; pause != nil {
		needs = append(needs, Attention{"effects-paused", "Effects are paused: " + pause.Why(),
			"reconcile with the provider, then: " + a.command("effect resume")})
	}
	for _, p := range s.Partitions {
		problem := fmt.Sprintf("%s is paused on %s (%s): %s", p.Consumer, p.key(), p.Pause, p.PauseDetail)
		switch which := partitionFlags(p.key()); {
		case p.Pause.LosesRecords():
			needs = append(needs, Attention{"records-missing", problem, "to go on without them: " + a.command("consumer accept-gap %s", which)})
		case p.Pause == positionstore.Failures:
			needs = append(needs, Attention{"run-of-failures", problem, "after a fix: " + a.command("quarantine retry %s", which) +
				"; if the records really are broken: " + a.command("consumer resume %s", which)})
		case p.Pause != "":
			needs = append(needs, Attention{"too-many-held", problem, a.command("quarantine list --with-reason %s %s", holdingReasons, which)})
		}
	}
	return needs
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
			fmt.Sprintf("%s has been stalled on %s for %s: %s", p.Consumer, p.key(), prose.Duration(p.Stall.Age()), p.Stall), next})
	}
	return needs
}

// isStalled does not count a failure to fetch if no record is waiting, or if Kafka
// is already reported as down.
func (s Status) isStalled(p PartitionStatus, stale time.Duration) bool {
	if p.Stall == nil || p.Stall.Age() <= stale {
		return false
	}
	return p.Stall.Offset != nil || s.KafkaErr == nil && (p.Lag == nil || *p.Lag > 0)
}

func (a *Admin) checkConsumers(s Status, stale time.Duration) (needs []Attention) {
	if s.KafkaErr != nil {
		needs = append(needs, Attention{"kafka-down", "Lag is not known: " + prose.Explain(s.KafkaErr), a.command("doctor")})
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
				"start a worker in group " + p.Group + ", or read why the last one stopped"})
		case len(unmoved) > 0:
			needs = append(needs, Attention{"consumer-lag", fmt.Sprintf("%s has not moved for over %s on partitions %v of %s, where records wait", p.Consumer, stale, unmoved, p.Topic),
				"read the workers' logs; " + a.command("consumer show --consumer %s", safetext.ShellWord(p.Consumer))})
		}
	}
	return needs
}

func (a *Admin) checkOutbox(s Status, stale time.Duration) (needs []Attention) {
	backlog := fmt.Sprintf("%s pending, the oldest for %s", prose.Plural(s.Outbox.Pending, "event"), prose.Duration(s.BacklogAge()))
	switch {
	case s.Outbox.Pending > 0 && s.Outbox.Relay == nil:
		needs = append(needs, Attention{"no-relay", "No relay is active: " + backlog, a.command("relay")})
	case s.Outbox.Pending > 0 && s.BacklogAge() > stale:
		needs = append(needs, Attention{"outbox-backlog", "The relay is behind: " + backlog, "read the log of " + s.Outbox.Relay.Name + "; " + a.command("doctor")})
	}
	if s.Outbox.Held > 0 {
		needs = append(needs, Attention{"events-held", prose.Plural(s.Outbox.Held, "event") + " held by Kafka's refusal", a.command("outbox list")})
	}
	return needs
}

func (a *Admin) checkEffects(s Status, stale time.Duration) (needs []Attention) {
	for _, count := range s.Effects {
		if count.Count == 0 || count.Oldest == nil {
			continue
		}
		age, list := s.At.Sub(*count.Oldest), a.command("effect list --state %s", count.State)
		switch {
		case count.State == effectstore.Unknown:
			needs = append(needs, Attention{"effect-unknown", prose.Plural(count.Count, "effect") + " may or may not have happened", list})
		case slices.Contains(effectstore.OpenStates, count.State) && age > stale && s.EffectsPaused == nil:
			needs = append(needs, Attention{"effects-late", fmt.Sprintf("%s %s, the oldest recorded %s ago", prose.Plural(count.Count, "effect"), count.State, prose.Duration(age)), list})
		}
	}
	return needs
}

func (a *Admin) checkQuarantine(s Status) (needs []Attention) {
	for _, count := range s.Quarantine {
		list := a.command("quarantine list --consumer %s --with-reason %s", safetext.ShellWord(count.Consumer), count.Reason)
		problem := fmt.Sprintf("%s has %s in quarantine", count.Consumer, count)
		switch count.Reason {
		case positionstore.Failed:
			needs = append(needs, Attention{"message-failed", problem, list})
		case positionstore.Conflict:
			needs = append(needs, Attention{"message-conflict", problem, list})
		case positionstore.Held:
			needs = append(needs, Attention{"messages-held", problem + ", each behind an earlier message of its key",
				"resolve those, with a worker running: " + a.command("quarantine list --consumer %s --with-reason %s", safetext.ShellWord(count.Consumer), holdingReasons)})
		default:
			needs = append(needs, Attention{"record-unusable", problem, list})
		}
	}
	return needs
}

// partitionFlags returns the flags that select one partition.
func partitionFlags(key PartitionKey) string {
	return fmt.Sprintf("--consumer %s --topic %s --partition %d", safetext.ShellWord(key.Consumer), safetext.ShellWord(key.Topic), key.Partition)
}
