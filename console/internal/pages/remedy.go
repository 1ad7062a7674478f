package pages

import (
	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/internal/admin"
)

// finding is something that has stopped, with what to do in the console's terms and not the command's.
type finding struct {
	admin.Attention
	Advice  string
	Buttons []button
}

type button struct {
	Label, Link string
	isRepair    bool
}

func (r *request) findings(all []admin.Attention) (findings []finding) {
	for _, a := range all {
		advice, buttons := r.remedy(a)
		f := finding{Attention: a, Advice: advice}
		for _, b := range buttons {
			if !b.isRepair || r.viewer.Has(access.Repair) {
				f.Buttons = append(f.Buttons, b)
			}
		}
		findings = append(findings, f)
	}
	return findings
}

// remedy gives a place to look, and then the repair if there is one.
func (r *request) remedy(a admin.Attention) (advice string, buttons []button) {
	look := func(label, path string, pairs ...any) button { return button{label, r.link(path, pairs...), false} }
	mend := func(label string, kind repair.Kind, pairs ...any) button {
		return button{label, r.link("/plan/"+string(kind), pairs...), true}
	}
	s := a.Subject
	partition := []any{"consumer", s.Consumer, "topic", s.Topic, "partition", s.Partition}
	records := append([]any{"with_reason", s.Reason}, partition...)
	causes, retry := look("See causes", "/quarantine", records...), mend("Retry…", repair.QuarantineRetry, records...)
	consumer, doctor := look("See partitions", "/consumer", "consumer", s.Consumer), look("Run doctor", "/doctor")
	holds := look("See holds", "/outbox", "topic", s.Topic)

	switch a.Kind {
	case "message-failed":
		return "Mend the cause and retry, or edit or discard the records.", []button{causes, retry}
	case "message-retrying":
		return "Workers keep trying. After a fix, retry to save the wait.", []button{causes, retry}
	case "message-postponed":
		return "What the handler waits for may never come, or no worker is running.", []button{causes, retry}
	case "record-unusable":
		return "Edit and retry them, or discard them if they are sent again.", []button{causes, retry}
	case "message-conflict":
		return "An ID was used again for other content. If that is wanted, have it sent under a new ID.",
			[]button{causes, mend("Discard…", repair.QuarantineDiscard, records...)}
	case "messages-held", "too-many-held":
		return "They follow by themselves once the earlier records of their keys are resolved.", []button{look("See what holds them", "/quarantine", partition...)}
	case "quarantine-full":
		return "It goes on once records are retried or discarded.", []button{causes, retry}
	case "run-of-failures":
		return "It goes on when a probe succeeds. Retry after a fix, or resume if the records really are broken.",
			[]button{causes, retry, mend("Resume…", repair.ConsumerResume, partition...)}
	case "records-missing":
		return "Find out what is missing, and then go on without it.", []button{consumer, mend("Accept the gap…", repair.ConsumerAcceptGap, partition...)}
	case "partition-stalled":
		return "Mend what it waits for, and it goes on by itself.", []button{consumer}
	case "no-worker":
		return "Start a worker, or read why the last one stopped.", []button{consumer}
	case "consumer-lag":
		return "Read the workers' logs.", []button{consumer}
	case "reset-unfinished":
		return "Unless it is still running, run it again.", []button{look("See repairs", "/repairs"), look("See the consumer", "/consumer", "consumer", s.Consumer)}
	case "kafka-down", "input-unavailable":
		return "Work goes on by itself once the brokers are back.", []button{doctor}
	case "no-relay":
		return "Start oncepost relay. Nothing is lost meanwhile.", []button{look("See events", "/outbox/events")}
	case "outbox-backlog":
		return "Read the relay's log.", []button{look("See events", "/outbox/events"), doctor}
	case "events-held":
		return "Mend what Kafka refuses, such as a missing topic, or discard the event.", []button{holds, mend("Retry…", repair.OutboxRetry, "all", true)}
	case "partition-sick":
		return "The relay sends them in order when the partition takes writes.", []button{holds}
	case "events-lost":
		return "Verify the topic, and send again what it lacks.",
			[]button{look("Verify", "/outbox/verify", "topic", s.Topic), mend("Republish…", repair.OutboxRepublish, "topic", s.Topic, "lost", true)}
	case "republish-unfinished":
		return "Run it again, and it goes on where it stopped.",
			[]button{look("Verify", "/outbox/verify", "topic", s.Topic), mend("Finish it…", repair.OutboxRepublish, "topic", s.Topic, "lost", true)}
	case "timers-late":
		return "The relay fires timers: see that one is active, and read its log.", []button{look("See timers", "/timers", "overdue", true)}
	case "effect-unknown":
		return "Ask the provider what happened, and record its answer.", []button{look("Review", "/effects", "state", s.State)}
	case "effects-late":
		return "See that a runner is up, and that the provider answers.", []button{look("See effects", "/effects", "state", s.State)}
	case "effects-paused":
		return "Reconcile with the provider, and then resume.", []button{look("See effects", "/effects"), mend("Resume…", repair.EffectResume)}
	case "database-copied":
		return "Let it replace the original if that is gone for good. Detach it if it is a clone.",
			[]button{doctor, mend("Replace the original…", repair.DatabaseReplace), mend("Detach…", repair.DatabaseDetach)}
	}
	return sentence(a.Next), []button{doctor}
}
