// Package storystore finds, across oncepost's tables, all that is stored of a key or
// a message, and erases it. docs/architecture.md says how a key is found.
package storystore

import (
	"cmp"
	"slices"
	"time"
	"unicode/utf8"

	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
)

// Kind is what an entry is about.
type Kind string

// A record in quarantine may be failed, held, postponed or a conflict. A hold is the outbox's.
const (
	Request    Kind = "request"
	Message    Kind = "message"
	Quarantine Kind = "quarantine"
	Discarded  Kind = "discard"
	Event      Kind = "event"
	Hold       Kind = "hold"
	Timer      Kind = "timer"
	Effect     Kind = "effect"
)

// causesFirst orders the entries of one instant, as those of one transaction are.
var causesFirst = []Kind{Request, Message, Quarantine, Discarded, Event, Hold, Timer, Effect}

// Entry is one thing in a story. Exactly one of the fields from Message on is set.
type Entry struct {
	At   time.Time `json:"at"`
	Kind Kind      `json:"kind"`
	// Origin is the message or request that made an event, a timer or an effect, while that has a receipt.
	Origin *MessageName `json:"origin,omitzero"`

	Message *Receipt                     `json:"message,omitzero"`
	Record  *positionstore.RecordSummary `json:"record,omitzero"`
	Discard *Discard                     `json:"discard,omitzero"`
	Event   *outboxstore.EventState      `json:"event,omitzero"`
	Hold    *KeyHold                     `json:"hold,omitzero"`
	Timer   *timerstore.Summary          `json:"timer,omitzero"`
	Effect  *EffectOutcome               `json:"effect,omitzero"`

	// place is where it stands among the entries of its source.
	place place
	// hold is the one that a held event waits in.
	hold int64
}

// place orders the rows of one source. That of a receipt is its batch and slot.
type place struct{ Major, Minor int64 }

func byTime(a, b Entry) int {
	return cmp.Or(a.At.Compare(b.At), cmp.Compare(slices.Index(causesFirst, a.Kind), slices.Index(causesFirst, b.Kind)),
		cmp.Compare(a.place.Major, b.place.Major), cmp.Compare(a.place.Minor, b.place.Minor))
}

// MessageName is the identity of a message or a request.
type MessageName struct {
	Consumer  string `json:"consumer"`
	Tenant    string `json:"tenant"`
	Source    string `json:"source,omitzero"`
	MessageID string `json:"message_id"`
}

// Outcome is where a message stands.
type Outcome string

// The outcomes of a message that has a receipt.
const (
	Applied Outcome = "applied"
	Refused Outcome = "refused"
	// Erased is a message that was erased from quarantine, and never applied.
	Erased Outcome = "erased"
)

// OutcomeOf takes what a receipt says.
func OutcomeOf(refused, neverApplied bool) Outcome {
	switch {
	case neverApplied:
		return Erased
	case refused:
		return Refused
	}
	return Applied
}

// shownBytes is how much of a result or an answer an entry has.
const shownBytes = 4096

// Receipt is a message or a request that has an outcome.
type Receipt struct {
	MessageName
	Outcome Outcome `json:"outcome"`
	// Topic is nil for a request.
	Topic     *string `json:"topic,omitzero"`
	Partition *int32  `json:"partition,omitzero"`
	Offset    *int64  `json:"offset,omitzero"`
	// Result is ResultBytes if that is text. Both are stored content, cut to 4 KiB.
	Result          string                  `json:"result,omitzero"`
	ResultBytes     positionstore.NullBytes `json:"result_base64"`
	ResultTruncated bool                    `json:"result_truncated,omitzero"`
	// Erased says that an operator has erased its result.
	Erased bool `json:"erased,omitzero"`
}

// Discard is a record that an operator deleted from quarantine.
type Discard struct {
	MessageName
	RecordID  int64  `json:"record_id"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Actor     string `json:"actor"`
	Reason    string `json:"reason"`
}

// KeyHold is a hold of the outbox in which some of a story's events wait.
type KeyHold struct {
	ID     int64             `json:"hold"`
	Topic  string            `json:"topic"`
	Scope  outboxstore.Scope `json:"scope"`
	Reason string            `json:"reason"`
	Since  time.Time         `json:"since"`
}

// EffectOutcome is an effect with its provider's answer.
type EffectOutcome struct {
	effectstore.Summary
	// Answer is AnswerBytes if that is text. Both are stored content, cut to 4 KiB.
	Answer          string                  `json:"answer,omitzero"`
	AnswerBytes     positionstore.NullBytes `json:"answer_base64"`
	AnswerTruncated bool                    `json:"answer_truncated,omitzero"`
}

// shown takes up to one byte more than shownBytes of some content.
func shown(content []byte) (text string, bytes []byte, truncated bool) {
	bytes, truncated = content[:min(len(content), shownBytes)], len(content) > shownBytes
	whole := len(bytes)
	for truncated && whole > shownBytes-utf8.UTFMax && !utf8.RuneStart(content[whole]) {
		whole--
	}
	if utf8.Valid(bytes[:whole]) {
		text = string(bytes[:whole])
	}
	return text, bytes, truncated
}

// WithoutContent returns a copy that has no result, answer or error text.
func (e Entry) WithoutContent() Entry {
	switch {
	case e.Message != nil:
		e.Message = new(*e.Message)
		e.Message.Result, e.Message.ResultBytes, e.Message.ResultTruncated = "", nil, false
	case e.Record != nil:
		e.Record = new(*e.Record)
		e.Record.Cause = ""
	case e.Effect != nil:
		e.Effect = &EffectOutcome{Summary: e.Effect.Summary}
		e.Effect.Detail = ""
	}
	return e
}
