package kit

import (
	"net/http"
	"time"

	"github.com/oncepost/oncepost/inbox"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	kitstore "github.com/oncepost/oncepost/internal/store/kit"
	"github.com/oncepost/oncepost/outbox"
)

// Result is what one call of the kit added to the database. A duplicate adds nothing.
type Result struct {
	// Receipts are those of the applied and refused messages and requests, in order.
	Receipts []Receipt
	// Events are in the order that a relay would send them.
	Events []outbox.Event
	// Quarantined includes the held records, in order.
	Quarantined []Quarantined
	// Postponed are the new messages that the handler postponed, and that still wait.
	Postponed []Postponed
	// Timers are those that were scheduled or moved, and still wait. The first due comes first.
	Timers []Timer
	// Effects are the effects and local jobs that were recorded, tried or cancelled, as they
	// now stand. They are in the order of the messages that caused them, and then by kind and name.
	Effects []Effect

	// Answers has one for each HTTP request, and Reports one for each [Operation]: the last that its client got.
	Answers []Answer
	Reports []inbox.Report
}

// Timer is a timer that waits.
type Timer struct {
	Name, Tenant string
	// In is the time left until it is due.
	In    time.Duration
	Event outbox.Event
}

// Postponed is a message that waits to run again.
type Postponed struct {
	MessageID string
	// Cause is the text of the error that was given to Postpone.
	Cause string
}

// Receipt is the stored outcome of a message, or of a request, whose MessageID is its key.
type Receipt struct {
	MessageID, Tenant string
	Refused           bool
	Result            []byte
}

// Quarantined is a record that was set aside.
type Quarantined struct {
	// MessageID is empty if the record has none.
	MessageID string
	// Reason is no_identity, undecodable, conflict, failed or held.
	Reason string
	// Cause is the error's text.
	Cause string
}

// Effect is an outside call or a local job.
type Effect struct {
	// Name is empty unless it was given one.
	Kind, Key, Name, Tenant string
	Payload                 []byte
	State                   EffectState
	// In is the time left until its next attempt, or zero.
	In       time.Duration
	Attempts int
	// Answer is the body of the provider's final answer, once there is one.
	Answer []byte
	// Detail is what its history says of the latest attempt, errors included.
	Detail string
}

// EffectState is where an effect stands, as "oncepost effect list" names it.
type EffectState string

const (
	// EffectScheduled waits for its time.
	EffectScheduled = EffectState(effectstore.Scheduled)
	// EffectPending waits for its next attempt.
	EffectPending = EffectState(effectstore.Pending)
	// EffectAnswered has its final answer, and its follow-up has failed so far.
	EffectAnswered = EffectState(effectstore.Answered)
	// EffectUnknown may or may not have happened, and waits for an operator.
	EffectUnknown = EffectState(effectstore.Unknown)
	// EffectSucceeded is finished.
	EffectSucceeded = EffectState(effectstore.Succeeded)
	// EffectDeclined is finished: the provider said no.
	EffectDeclined = EffectState(effectstore.Declined)
	// EffectCancelled was stopped before it could reach the provider.
	EffectCancelled = EffectState(effectstore.Cancelled)
)

// Answer is an HTTP response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

func (r *Result) setChanges(c kitstore.Changes) {
	r.Receipts = convert(c.Receipts, func(r kitstore.Receipt) Receipt { return Receipt(r) })
	r.Events = convert(c.Events, eventOf)
	r.Quarantined = convert(c.Quarantined, func(q kitstore.Quarantined) Quarantined { return Quarantined(q) })
	r.Postponed = convert(c.Postponed, func(q kitstore.Quarantined) Postponed { return Postponed{MessageID: q.MessageID, Cause: q.Cause} })
	r.Timers = convert(c.Timers, func(t kitstore.Timer) Timer {
		return Timer{Name: t.Name, Tenant: t.Tenant, In: t.In, Event: eventOf(t.Event)}
	})
	r.Effects = convert(c.Effects, func(e kitstore.Effect) Effect {
		return Effect{
			Kind: e.Kind, Key: e.Key, Name: e.Name, Tenant: e.Tenant, Payload: e.Payload,
			State: EffectState(e.State), In: e.In, Attempts: e.Attempts, Answer: e.Answer, Detail: e.Detail,
		}
	})
}

func convert[From, To any](all []From, one func(From) To) []To {
	converted := make([]To, len(all))
	for i, each := range all {
		converted[i] = one(each)
	}
	return converted
}

func eventOf(row kitstore.Event) outbox.Event {
	e := outbox.Event{ID: row.ID, Type: row.Type, Topic: row.Topic, Key: row.Key, Value: row.Value, ContentType: row.ContentType}
	for i := 0; i+1 < len(row.Headers); i += 2 {
		e.Headers = append(e.Headers, outbox.Header{Name: string(row.Headers[i]), Value: row.Headers[i+1]})
	}
	return e
}
