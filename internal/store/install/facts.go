package installstore

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/oncepost/oncepost/internal/prose"
)

// Facts is what an action changed. One field is set. Its JSON is stored in the
// audit trail, so names may be added but never changed.
type Facts struct {
	Record *DiscardedRecord `json:"record,omitzero"`
	// RetriedIDs are those of quarantined records that were marked for replay.
	RetriedIDs   []int64          `json:"retried_ids,omitzero"`
	Edit         *EditedRecord    `json:"edit,omitzero"`
	Reset        *Reset           `json:"reset,omitzero"`
	Move         *Move            `json:"move,omitzero"`
	Rename       *Rename          `json:"rename,omitzero"`
	Binding      *Binding         `json:"binding,omitzero"`
	Holds        *RetriedHolds    `json:"holds,omitzero"`
	Events       *DiscardedEvents `json:"events,omitzero"`
	Timer        *TimerChange     `json:"timer,omitzero"`
	Republished  *Republished     `json:"republished,omitzero"`
	AcceptedLoss *AcceptedLoss    `json:"accepted_loss,omitzero"`
	Effect       *EffectChange    `json:"effect,omitzero"`
	Pause        *EffectsPause    `json:"pause,omitzero"`
	Replacement  *Replacement     `json:"replacement,omitzero"`
	Detachment   *Detachment      `json:"detachment,omitzero"`
	Pruned       *Pruned          `json:"pruned,omitzero"`
	Erasure      *Erasure         `json:"erasure,omitzero"`
}

func (f Facts) subject() string {
	switch {
	case f.Record != nil:
		return fmt.Sprintf("%s: "+identityLabel, f.Record, f.Record.Consumer, f.Record.Tenant, f.Record.Source, f.Record.MessageID)
	case f.RetriedIDs != nil:
		return "IDs " + strings.Trim(fmt.Sprint(f.RetriedIDs), "[]")
	case f.Edit != nil:
		return f.Edit.String()
	case f.Reset != nil:
		return f.Reset.String()
	case f.Move != nil:
		return f.Move.String()
	case f.Rename != nil:
		return f.Rename.String()
	case f.Binding != nil:
		return f.Binding.String()
	case f.Holds != nil:
		return f.Holds.String()
	case f.Events != nil:
		return f.Events.String()
	case f.Timer != nil:
		return f.Timer.String()
	case f.Republished != nil:
		return f.Republished.String()
	case f.AcceptedLoss != nil:
		return "topic " + f.AcceptedLoss.Topic
	case f.Effect != nil:
		return f.Effect.Key
	case f.Replacement != nil:
		return f.Replacement.String()
	case f.Detachment != nil:
		return f.Detachment.String()
	case f.Erasure != nil:
		return f.Erasure.String()
	case f.Pause != nil:
		return "all effects"
	case f.Pruned != nil:
		return f.Pruned.String()
	}
	return ""
}

// A discard's subject ends in the identity, where programs of schema version 1 look for it.
const (
	messageLabel  = " message=%q"
	identityLabel = "consumer=%q tenant=%q source=%q" + messageLabel
)

// DiscardedRecord is a record that was deleted from quarantine.
type DiscardedRecord struct {
	ID int64 `json:"id"`
	// Reason is why it was in quarantine.
	Reason    string `json:"reason"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Consumer is the name at the time; a later rename does not change it.
	Consumer  string `json:"consumer"`
	Tenant    string `json:"tenant,omitzero"`
	Source    string `json:"source,omitzero"`
	MessageID string `json:"message_id,omitzero"`
	// KeyHash puts the discard in its key's story, without keeping the key.
	KeyHash string `json:"key_hash,omitzero"`
}

func (r DiscardedRecord) String() string {
	return fmt.Sprintf("record %d (%s) at %s/%d@%d", r.ID, r.Reason, r.Topic, r.Partition, r.Offset)
}

// Move is a change to a partition's position or pause.
type Move struct {
	Consumer  string `json:"consumer"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	Pause     string `json:"was_paused_for,omitzero"`
	Allowed   int64  `json:"further_failures_allowed,omitzero"`
}

func (m Move) String() string {
	text := fmt.Sprintf("%s on %s/%d: was at offset %d (pause: %s), carries on at %d", m.Consumer, m.Topic, m.Partition, m.From, cmp.Or(m.Pause, "none"), m.To)
	if m.Allowed > 0 {
		text += ", allowing " + prose.Plural(m.Allowed, "further failure")
	}
	return text
}

// Rename is what moves from a consumer's old name to its new one.
type Rename struct {
	From        string   `json:"from"`
	To          string   `json:"to"`
	Receipts    int64    `json:"receipts"`
	Positions   int64    `json:"positions"`
	Quarantined int64    `json:"quarantined"`
	Groups      []string `json:"groups"`
}

func (r Rename) String() string {
	return fmt.Sprintf("%s to %s, with %s, %s, %s in quarantine and the groups %q", r.From, r.To,
		prose.Plural(r.Receipts, "receipt"), prose.Plural(r.Positions, "position"), prose.Plural(r.Quarantined, "record"), r.Groups)
}

// Binding hands a Kafka group from one consumer name, if it had any, to another.
type Binding struct {
	Group string `json:"group"`
	From  string `json:"from,omitzero"`
	To    string `json:"to"`
}

func (b Binding) String() string {
	return fmt.Sprintf("group %s to %s, in place of %s", b.Group, b.To, cmp.Or(b.From, "no name"))
}

// RetriedHolds counts the outbox's holds that were made due. Hold or Topic is
// set if the operator chose by it.
type RetriedHolds struct {
	Hold  int64  `json:"hold,omitzero"`
	Topic string `json:"topic,omitzero"`
	Count int64  `json:"count"`
}

func (h RetriedHolds) String() string {
	switch {
	case h.Hold != 0:
		return fmt.Sprintf("hold %d: %d due", h.Hold, h.Count)
	case h.Topic != "":
		return fmt.Sprintf("holds of topic %q: %d due", h.Topic, h.Count)
	}
	return fmt.Sprintf("all holds: %d due", h.Count)
}

// DiscardedEvents are consecutive events of one hold that were deleted.
type DiscardedEvents struct {
	Hold    int64  `json:"hold"`
	Topic   string `json:"topic"`
	Count   int64  `json:"count"`
	FirstID string `json:"first_id"`
	LastID  string `json:"last_id"`
}

func (e DiscardedEvents) String() string {
	if e.Count == 1 {
		return fmt.Sprintf("event %s for topic %s", e.FirstID, e.Topic)
	}
	return fmt.Sprintf("%d events for topic %s, from %s to %s", e.Count, e.Topic, e.FirstID, e.LastID)
}

// TimerChange is a timer that was cancelled or made due.
type TimerChange struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	// DueAt is the time that it had.
	DueAt   time.Time `json:"due_at"`
	EventID string    `json:"event_id"`
	Topic   string    `json:"topic"`
	KeyHash string    `json:"key_hash,omitzero"`
}

func (t TimerChange) String() string {
	return fmt.Sprintf("%s of tenant %s, due at %s: event %s for topic %s", t.Name, t.Tenant, t.DueAt.UTC().Format(time.RFC3339), t.EventID, t.Topic)
}

// Republished is a republish as it was planned when it started.
type Republished struct {
	Topic   string `json:"topic"`
	ToTopic string `json:"to_topic"`
	// Since is nil if it was for the lost events.
	Since       *time.Time `json:"since,omitzero"`
	Events      int64      `json:"events"`
	Lost        int64      `json:"lost"`
	NotArchived int64      `json:"not_archived"`
}

func (r Republished) String() string {
	which := fmt.Sprintf("for %d lost", r.Lost)
	if r.Since != nil {
		which = "since " + r.Since.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("%s of topic %s to %s, %s; %d not archived", prose.Plural(r.Events, "event"), r.Topic, r.ToTopic, which, r.NotArchived)
}

// AcceptedLoss names a topic whose lost events were left unsent.
type AcceptedLoss struct {
	Topic string `json:"topic"`
}

// EffectChange is an effect that was retried or resolved.
type EffectChange struct {
	Key string `json:"key"`
	// From is the state that it was in.
	From string `json:"from"`
	// ResolvedAs is succeeded or declined, or empty for a retry.
	ResolvedAs string `json:"resolved_as,omitzero"`
}

// Replacement is a copy of the database that took its original's place.
type Replacement struct {
	// Cause is why it was taken for a copy.
	Cause       string `json:"cause"`
	NothingLost bool   `json:"nothing_lost"`
}

func (r Replacement) String() string {
	if r.NothingLost {
		return "this database, with nothing lost: " + r.Cause
	}
	return "this database: " + r.Cause
}

// Detachment is a copy of the database that became a new installation, and what it dropped.
type Detachment struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Events  int64  `json:"events"`
	Timers  int64  `json:"timers"`
	Effects int64  `json:"effects"`
}

func (d Detachment) String() string {
	return fmt.Sprintf("installation %s from %s, without %s, %s and %s",
		d.To, d.From, prose.Plural(d.Events, "event"), prose.Plural(d.Timers, "timer"), prose.Plural(d.Effects, "effect"))
}

// EffectsPause is a pause of all effects that began or ended.
type EffectsPause struct {
	// Restored says that its cause was a restore of the database.
	Restored bool `json:"restored"`
}

// Pruned counts what was removed for having passed its retention.
type Pruned struct {
	Receipts   int64 `json:"receipts"`
	Deliveries int64 `json:"delivery_records"`
	Effects    int64 `json:"effects"`
}

func (p Pruned) String() string {
	return fmt.Sprintf("%s, %s and %s",
		prose.Plural(p.Receipts, "receipt"), prose.Plural(p.Deliveries, "delivery record"), prose.Plural(p.Effects, "finished effect"))
}
