package admin

import (
	"cmp"
	"context"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	storystore "github.com/oncepost/oncepost/internal/store/story"
)

// StoryLimit bounds each list that [Admin.Inspect] reads: one ID can recur in
// every tenant, and have any number of conflicts.
const StoryLimit = 100

// Outcome is where a message stands.
type Outcome = storystore.Outcome

// A message that has a receipt is applied or refused, whatever else happened to its copies.
const (
	Applied = storystore.Applied
	Refused = storystore.Refused
	// OutcomeErased is a message that was erased from quarantine. Its receipt only stops repeats.
	OutcomeErased = storystore.Erased

	Quarantined Outcome = "quarantined"
	Held        Outcome = "held"
	Postponed   Outcome = "postponed"
	Discarded   Outcome = "discarded"
)

// Story is what became of one identity.
type Story struct {
	Consumer   string     `json:"consumer"`
	Tenant     string     `json:"tenant"`
	Source     string     `json:"source,omitzero"`
	MessageID  string     `json:"message_id"`
	Outcome    Outcome    `json:"outcome"`
	ReceivedAt *time.Time `json:"received_at,omitzero"`
	// Topic is nil for a request.
	Topic     *string `json:"topic,omitzero"`
	Partition *int32  `json:"partition,omitzero"`
	Offset    *int64  `json:"offset,omitzero"`
	// Result is text if it can be; ResultBytes is always exact.
	Result      string                  `json:"result,omitzero"`
	ResultBytes positionstore.NullBytes `json:"result_base64"`
	// Erased says that an operator has erased the result.
	Erased bool    `json:"erased,omitzero"`
	Events []Event `json:"events"`
	// Timers are those that still wait. One that has fired is among the events.
	Timers  []Timer  `json:"timers"`
	Effects []Effect `json:"effects"`
	// Truncated says that it made more events, timers or effects than the 1,000 of each that are given.
	Truncated  bool     `json:"truncated,omitzero"`
	Quarantine []Record `json:"quarantine"`
	// Discards each have their Facts.Record.
	Discards []AuditEntry `json:"discards"`
}

// HasReceipt reports whether the fields from ReceivedAt to Effects mean anything.
func (s *Story) HasReceipt() bool {
	return s.Outcome == Applied || s.Outcome == Refused || s.Outcome == OutcomeErased
}

// MessageQuery names a message or a request. An empty Consumer or Tenant matches all.
type MessageQuery struct{ MessageID, Consumer, Tenant string }

// Inspect returns a story for each identity that has the message ID.
func (a *Admin) Inspect(ctx context.Context, query MessageQuery) ([]*Story, error) {
	if err := safetext.Check("the message ID", query.MessageID, identity.MaxID); err != nil {
		return nil, invalidf("%w", err)
	}
	var found storyList
	err := a.stories.Read(ctx, func(ctx context.Context, s storystore.Snapshot) (err error) {
		var receipts []inboxstore.FoundReceipt
		if found, receipts, err = a.findStories(ctx, s.Tx, query); err != nil {
			return err
		}
		for i, receipt := range receipts {
			made, cut, err := s.MadeBy(ctx, []storystore.Ref{{Batch: receipt.Batch, Slot: receipt.Slot}}, "")
			if err != nil {
				return err
			}
			found[i].addMade(made, cut)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, notFoundf("nothing is recorded of message %q, which does not prove that it never took effect: it may be on its way (%s), "+
			"in quarantine with no readable ID (%s), or older than the receipts' retention",
			query.MessageID, a.command("status"), a.command("quarantine list"))
	}
	return found, nil
}

// findStories leaves out what the messages made. The receipts' stories come first, in the same order.
func (a *Admin) findStories(ctx context.Context, tx pgx.Tx, query MessageQuery) (found storyList, receipts []inboxstore.FoundReceipt, err error) {
	if receipts, err = inboxstore.FindReceipts(ctx, tx, a.schema, query.MessageID, query.Consumer, query.Tenant, StoryLimit); err != nil {
		return nil, nil, err
	}
	for _, receipt := range receipts {
		found.addReceipt(receipt)
	}
	if err := a.addQuarantine(ctx, tx, query, &found); err != nil {
		return nil, nil, err
	}
	err = a.addDiscards(ctx, tx, query, &found)
	return found, receipts, err
}

func (s *Story) addMade(made []StoryEntry, cut bool) {
	s.Truncated = cut
	for _, e := range made {
		switch {
		case e.Event != nil:
			s.Events = append(s.Events, *e.Event)
		case e.Timer != nil:
			s.Timers = append(s.Timers, *e.Timer)
		case e.Effect != nil:
			s.Effects = append(s.Effects, e.Effect.Summary)
		}
	}
}

type storyList []*Story

// of returns the identity's story. If there is none yet, it adds one with the outcome.
func (l *storyList) of(id identity.Identity, outcome Outcome) *Story {
	for _, s := range *l {
		if s.Consumer == id.Consumer && s.Tenant == id.Tenant && s.Source == id.Source {
			return s
		}
	}
	s := &Story{Consumer: id.Consumer, Tenant: id.Tenant, Source: id.Source, MessageID: id.MessageID, Outcome: outcome}
	*l = append(*l, s)
	return s
}

func (l *storyList) addReceipt(r inboxstore.FoundReceipt) {
	s := l.of(r.Identity, storystore.OutcomeOf(r.Refused, r.NeverApplied))
	s.Erased = r.Erased
	s.ReceivedAt, s.Topic, s.Partition, s.Offset, s.ResultBytes = r.ReceivedAt, r.Topic, r.Partition, r.Offset, r.Result
	if utf8.Valid(r.Result) {
		s.Result = string(r.Result)
	}
}

func (a *Admin) addQuarantine(ctx context.Context, tx pgx.Tx, query MessageQuery, found *storyList) error {
	count := 0
	for r, err := range a.positions.Records(ctx, tx, RecordFilter{MessageID: query.MessageID, Consumer: query.Consumer, Tenant: query.Tenant}, 0) {
		if count++; err != nil || count > StoryLimit {
			return err
		}
		outcome := Quarantined
		switch r.Reason {
		case positionstore.Held:
			outcome = Held
		case positionstore.Postponed:
			outcome = Postponed
		}
		s := found.of(identity.Identity{Consumer: r.Consumer, Tenant: r.Tenant, Source: r.Source, MessageID: r.MessageID}, outcome)
		s.Quarantine = append(s.Quarantine, r)
	}
	return nil
}

func (a *Admin) addDiscards(ctx context.Context, tx pgx.Tx, query MessageQuery, found *storyList) error {
	renames, err := a.names.Renames(ctx, tx)
	if err != nil {
		return err
	}
	entries, err := installstore.Discards(ctx, tx, a.schema, query.MessageID, StoryLimit)
	for _, entry := range entries {
		r := entry.Facts.Record
		// The entry has the consumer's name at the time of the discard.
		id := identity.Identity{Consumer: cmp.Or(renames[r.Consumer], r.Consumer), Tenant: r.Tenant, Source: r.Source, MessageID: r.MessageID}
		if (query.Consumer == "" || query.Consumer == id.Consumer) && (query.Tenant == "" || query.Tenant == id.Tenant) {
			s := found.of(id, Discarded)
			s.Discards = append(s.Discards, entry)
		}
	}
	return err
}
