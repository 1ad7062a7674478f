package access

import (
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/admin/doctor"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// rule says what a viewer without [Payloads] gets of a struct's fields. Structs within it have rules of their own.
type rule struct {
	// shown are names, keys, IDs, and texts in the words of oncepost or of an operator.
	shown []string
	// content is stored content, and the error texts that may quote it. Listing it records a decision: it is hidden anyway.
	content []string
	// summarize gives, from the whole struct, the part of a text that is safe.
	summarize map[string]func(reflect.Value) string
}

func show(fields string) rule { return rule{shown: strings.Fields(fields)} }

func (r rule) hide(fields string) rule {
	r.content = strings.Fields(fields)
	return r
}

func summarized[T any](r rule, field string, summarize func(T) string) rule {
	r.summarize = map[string]func(reflect.Value) string{field: func(v reflect.Value) string { return summarize(v.Interface().(T)) }}
	return r
}

// enumerations are the string types whose values are all constants.
var enumerations = []reflect.Type{
	reflect.TypeFor[admin.Outcome](), reflect.TypeFor[admin.Reason](), reflect.TypeFor[admin.Pause](), reflect.TypeFor[admin.EffectState](),
	reflect.TypeFor[effectstore.Outcome](), reflect.TypeFor[outboxstore.Scope](), reflect.TypeFor[installstore.Action](), reflect.TypeFor[doctor.Level](),
	reflect.TypeFor[admin.EntryKind](), reflect.TypeFor[admin.MatchKind](), reflect.TypeFor[admin.EffectsChoice](),
}

var rules = map[reflect.Type]rule{
	// Status. What needs attention is worked out again from the redacted status, since its texts quote the rest.
	reflect.TypeFor[admin.Status]():                rule{}.hide("Attention Healing"),
	reflect.TypeFor[admin.Positions]():             show("KafkaErr"),
	reflect.TypeFor[admin.UnavailablePartitions](): show("Topic Cause"),
	reflect.TypeFor[admin.PartitionStatus](): summarized(show("Consumer Group Topic"), "PauseDetail",
		func(p admin.PartitionStatus) string { return pauseDetail(p.Pause, p.PauseDetail) }),
	reflect.TypeFor[admin.Stall]():                     show("MessageID").hide("Cause"),
	reflect.TypeFor[admin.Location]():                  show("CopyCause Server"),
	reflect.TypeFor[admin.QuarantineCount]():           show("Consumer"),
	reflect.TypeFor[admin.EffectsPause]():              show("Reason"),
	reflect.TypeFor[outboxstore.ActiveRelay]():         show("Name"),
	reflect.TypeFor[outboxstore.Loss]():                show("Topic Cause"),
	reflect.TypeFor[outboxstore.UnfinishedRepublish](): show("Topic ToTopic Actor").hide("Token Progress"),
	reflect.TypeFor[outboxstore.HealingPartition](): summarized(show("Topic"), "Reason",
		func(p outboxstore.HealingPartition) string { return kafkaError(p.Reason) }),
	reflect.TypeFor[doctor.Finding](): show("Check Detail Remedy"),

	// Messages.
	reflect.TypeFor[admin.Story]():        show("Consumer Tenant Source MessageID Topic").hide("Result ResultBytes"),
	reflect.TypeFor[admin.KeyStory]():     show("Key Next Unknown"),
	reflect.TypeFor[admin.MessageName]():  show("Consumer Tenant Source MessageID"),
	reflect.TypeFor[admin.Receipt]():      show("Topic").hide("Result ResultBytes"),
	reflect.TypeFor[admin.Discard]():      show("Topic Actor Reason"),
	reflect.TypeFor[admin.SearchResult](): show("Unknown"),
	reflect.TypeFor[admin.Match]():        show("Text"),
	reflect.TypeFor[admin.Record](): summarized(show("Consumer Topic Key Tenant Source MessageID"), "Cause",
		func(r admin.Record) string { return admin.CauseLabel(r.Reason, r.Cause) }),
	reflect.TypeFor[admin.Cause]():           show("Consumer Label").hide("Example"),
	reflect.TypeFor[admin.Edit]():            show("Consumer Topic Key Tenant Source MessageID"),
	reflect.TypeFor[admin.Content]():         rule{}.hide("Value Headers"),
	reflect.TypeFor[admin.RecordDetail]():    rule{}.hide("Value Headers"),
	reflect.TypeFor[positionstore.Failure](): rule{}.hide("Error"),

	// Events, timers and effects.
	reflect.TypeFor[admin.Event]():         summarized(show("ID State Topic"), "Reason", func(e admin.Event) string { return kafkaError(e.Reason) }),
	reflect.TypeFor[admin.Hold]():          summarized(show("Topic Key FirstEvent"), "Reason", func(h admin.Hold) string { return kafkaError(h.Reason) }),
	reflect.TypeFor[admin.KeyHold]():       summarized(show("Topic"), "Reason", func(h admin.KeyHold) string { return kafkaError(h.Reason) }),
	reflect.TypeFor[admin.WaitingEvent]():  show("ID Type Topic Key"),
	reflect.TypeFor[admin.Timer]():         show("Tenant Name EventID Type Topic Key"),
	reflect.TypeFor[admin.TimerDetail]():   show("Consumer MessageID").hide("Value Headers Source ContentType TraceParent"),
	reflect.TypeFor[admin.Effect]():        show("Key Name Kind Tenant MessageID").hide("Detail"),
	reflect.TypeFor[admin.EffectDetail]():  rule{}.hide("Payload Answer"),
	reflect.TypeFor[admin.EffectOutcome](): rule{}.hide("Answer AnswerBytes"),
	reflect.TypeFor[admin.EffectAnswer]():  rule{}.hide("Body"),
	reflect.TypeFor[effectstore.Attempt](): show("Actor").hide("Detail"),

	// The audit trail.
	reflect.TypeFor[admin.AuditEntry]():             show("Actor Subject Reason"),
	reflect.TypeFor[installstore.DiscardedRecord](): show("Reason Topic Consumer Tenant Source MessageID KeyHash"),
	reflect.TypeFor[installstore.RetriedHolds]():    show("Topic"),
	reflect.TypeFor[installstore.DiscardedEvents](): show("Topic FirstID LastID"),
	reflect.TypeFor[installstore.TimerChange]():     show("Tenant Name EventID Topic KeyHash"),
	reflect.TypeFor[installstore.Republished]():     show("Topic ToTopic"),
	reflect.TypeFor[installstore.AcceptedLoss]():    show("Topic"),
	reflect.TypeFor[installstore.EffectChange]():    show("Key From ResolvedAs"),
	reflect.TypeFor[installstore.Replacement]():     show("Cause"),
	reflect.TypeFor[installstore.Detachment]():      show("From To"),

	// Plans and results.
	reflect.TypeFor[admin.PartitionKey]():     show("Consumer Topic"),
	reflect.TypeFor[admin.Move]():             show("Consumer Topic Pause"),
	reflect.TypeFor[admin.Gap]():              summarized(rule{}, "Detail", func(g admin.Gap) string { return pauseDetail(g.Pause, g.Detail) }),
	reflect.TypeFor[admin.Rename]():           show("From To Groups"),
	reflect.TypeFor[admin.Binding]():          show("Group From To"),
	reflect.TypeFor[admin.HoldFilter]():       show("Topic"),
	reflect.TypeFor[admin.PartitionVerdict](): show("Topic Cause"),
	reflect.TypeFor[admin.RepublishPlan]():    show("Topic ToTopic"),
	reflect.TypeFor[admin.Republished]():      show("Topic ToTopic"),
	reflect.TypeFor[admin.AcceptLossPlan]():   show("Topic"),
	reflect.TypeFor[locationstore.Outgoing](): show("Working"),
	reflect.TypeFor[admin.EditPlan]():         show("Notes"),
	reflect.TypeFor[admin.EditFacts]():        show("Consumer Topic Tenant Source MessageID"),
	reflect.TypeFor[admin.ResetPlan]():        show("Consumer Groups Notes"),
	reflect.TypeFor[admin.ResetPartition]():   show("Topic"),
	reflect.TypeFor[admin.ResetResult]():      show("Consumer Groups"),
	reflect.TypeFor[admin.ErasePlan]():        show("Key Tenant Unreachable"),
	reflect.TypeFor[admin.PendingWork]():      show("ID Detail"),
	reflect.TypeFor[installstore.Erasure]():   show("KeyHash Tenant"),
	reflect.TypeFor[admin.Resolved]():         show("Key"),
	reflect.TypeFor[admin.Fired]():            show("EventID"),
	reflect.TypeFor[inboxstore.Expiry]():      show("Consumer"),
}

// pauseDetail keeps the details that are only counts and offsets.
func pauseDetail(pause admin.Pause, detail string) string {
	switch pause {
	case positionstore.Gap, positionstore.Truncated, positionstore.TopicRecreated, positionstore.Compacted, positionstore.TooManyHeld, positionstore.QuarantineFull:
		return detail
	}
	if detail == "" {
		return ""
	}
	return Hidden
}

// kafkaError keeps the standard text of Kafka's error code. A broker that validates records adds its own, which may quote them.
func kafkaError(reason string) string {
	if reason == "" {
		return ""
	}
	const lastCode = 200 // beyond any that Kafka has
	for code := range int16(lastCode) {
		if known := kerr.ErrorForCode(code + 1); strings.Contains(reason, known.Error()) {
			return known.Error()
		}
	}
	return Hidden
}
