package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncepost/oncepost/internal/cli"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// attention is something that will not mend itself.
type attention struct {
	// Kind is stable, and is the anchor of its entry in docs/runbook.md.
	Kind    string `json:"kind"`
	Problem string `json:"problem"`
	Next    string `json:"next"`
}

// holdingReasons are those of the records that others can be held behind.
const holdingReasons = "failed,undecodable,no_identity"

// needs puts what has stopped before what is merely waiting.
func (r statusReport) needs(app *cli.App, stale time.Duration) []attention {
	return slices.Concat(r.pauses(app), r.stalls(app, stale), r.consumerNeeds(app, stale), r.outboxNeeds(app, stale), r.effectNeeds(app, stale), r.quarantineNeeds(app))
}

func (r statusReport) pauses(app *cli.App) (needs []attention) {
	if pause := r.EffectsPaused; pause != nil {
		needs = append(needs, attention{"effects-paused", "Effects are paused: " + whyPaused(pause),
			"reconcile with the provider, then: " + suggest(app, "effect resume")})
	}
	for _, p := range r.Partitions {
		problem := fmt.Sprintf("%s is paused on %s (%s): %s", p.Consumer, p.key(), p.Pause, p.PauseDetail)
		switch which := naming(p.key()); {
		case p.Pause.LosesRecords():
			needs = append(needs, attention{"records-missing", problem, "to go on without them: " + suggest(app, "consumer accept-gap %s", which)})
		case p.Pause == positionstore.Failures:
			needs = append(needs, attention{"run-of-failures", problem, "after a fix: " + suggest(app, "quarantine retry %s", which) +
				"; if the records really are broken: " + suggest(app, "consumer resume %s", which)})
		case p.Pause != "":
			needs = append(needs, attention{"too-many-held", problem, suggest(app, "quarantine list --with-reason %s %s", holdingReasons, which)})
		}
	}
	return needs
}

func (r statusReport) stalls(app *cli.App, stale time.Duration) (needs []attention) {
	for _, p := range r.Partitions {
		if !r.isStalled(p, stale) {
			continue
		}
		next := "mend what it waits for, and it goes on by itself"
		if p.Stall.QuarantineID != 0 {
			next += "; it is a replay: " + suggest(app, "quarantine show %d", p.Stall.QuarantineID)
		}
		needs = append(needs, attention{"partition-stalled",
			fmt.Sprintf("%s has been stalled on %s for %s: %s", p.Consumer, p.key(), cli.Text(p.Stall.age()), p.Stall), next})
	}
	return needs
}

// isStalled leaves out a failure to fetch where no record waits, or Kafka is reported as down.
func (r statusReport) isStalled(p positionReport, stale time.Duration) bool {
	if p.Stall == nil || p.Stall.age() <= stale {
		return false
	}
	return p.Stall.Offset != nil || r.brokers.err == nil && (p.Lag == nil || *p.Lag > 0)
}

func (r statusReport) consumerNeeds(app *cli.App, stale time.Duration) (needs []attention) {
	if r.brokers.err != nil {
		needs = append(needs, attention{"kafka-down", "Lag is not known: " + cli.Explain(r.brokers.err), suggest(app, "doctor")})
	}
	for _, topic := range byTopic(r.Partitions) {
		var waiting int64
		var stalled []int32
		for _, p := range topic {
			if p.Lag != nil && *p.Lag > 0 && p.Pause == "" {
				if waiting += *p.Lag; r.At.Sub(p.UpdatedAt) > stale && !r.isStalled(p, stale) {
					stalled = append(stalled, p.Partition)
				}
			}
		}
		switch p := topic[0]; {
		case waiting > 0 && p.Workers != nil && *p.Workers == 0:
			needs = append(needs, attention{"no-worker", fmt.Sprintf("%s has no worker, and a lag of %d on %s", p.Consumer, waiting, p.Topic),
				"start a worker in group " + p.Group + ", or read why the last one stopped"})
		case len(stalled) > 0:
			needs = append(needs, attention{"consumer-lag", fmt.Sprintf("%s has not moved for over %s on partitions %v of %s, where records wait", p.Consumer, stale, stalled, p.Topic),
				"read the workers' logs; " + suggest(app, "consumer show --consumer %s", cli.Quote(p.Consumer))})
		}
	}
	return needs
}

func (r statusReport) outboxNeeds(app *cli.App, stale time.Duration) (needs []attention) {
	backlog := fmt.Sprintf("%s pending, the oldest for %s", plural(r.Outbox.Pending, "event"), cli.Text(r.backlogAge()))
	switch {
	case r.Outbox.Pending > 0 && r.Outbox.Relay == nil:
		needs = append(needs, attention{"no-relay", "No relay is active: " + backlog, suggest(app, "relay")})
	case r.Outbox.Pending > 0 && r.backlogAge() > stale:
		needs = append(needs, attention{"outbox-backlog", "The relay is behind: " + backlog, "read the log of " + r.Outbox.Relay.Name + "; " + suggest(app, "doctor")})
	}
	if r.Outbox.Held > 0 {
		needs = append(needs, attention{"events-held", plural(r.Outbox.Held, "event") + " held by Kafka's refusal", suggest(app, "outbox list")})
	}
	return needs
}

func (r statusReport) effectNeeds(app *cli.App, stale time.Duration) (needs []attention) {
	for _, count := range r.Effects {
		if count.Count == 0 || count.Oldest == nil {
			continue
		}
		age, list := r.At.Sub(*count.Oldest), suggest(app, "effect list --state %s", count.State)
		switch {
		case count.State == effectstore.Unknown:
			needs = append(needs, attention{"effect-unknown", plural(count.Count, "effect") + " may or may not have happened", list})
		case slices.Contains(effectstore.OpenStates, count.State) && age > stale && r.EffectsPaused == nil:
			needs = append(needs, attention{"effects-late", fmt.Sprintf("%s %s, the oldest recorded %s ago", plural(count.Count, "effect"), count.State, cli.Text(age)), list})
		}
	}
	return needs
}

func (r statusReport) quarantineNeeds(app *cli.App) (needs []attention) {
	for _, count := range r.Quarantine {
		list := suggest(app, "quarantine list --consumer %s --with-reason %s", cli.Quote(count.Consumer), count.Reason)
		problem := fmt.Sprintf("%s has %s in quarantine", count.Consumer, count)
		switch count.Reason {
		case positionstore.Failed:
			needs = append(needs, attention{"message-failed", problem, list})
		case positionstore.Conflict:
			needs = append(needs, attention{"message-conflict", problem, list})
		case positionstore.Held:
			needs = append(needs, attention{"messages-held", problem + ", each behind an earlier message of its key",
				"resolve those, with a worker running: " + suggest(app, "quarantine list --consumer %s --with-reason %s", cli.Quote(count.Consumer), holdingReasons)})
		default:
			needs = append(needs, attention{"record-unusable", problem, list})
		}
	}
	return needs
}
