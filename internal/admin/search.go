package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	storystore "github.com/oncepost/oncepost/internal/store/story"
)

// MatchKind is what a searched text turned out to be.
type MatchKind string

// A request is found by its idempotency key, and an effect by the key that its provider is given.
const (
	MatchKey     MatchKind = "key"
	MatchMessage MatchKind = "message"
	MatchRequest MatchKind = "request"
	MatchEvent   MatchKind = "event"
	MatchEffect  MatchKind = "effect"
)

// Match is one thing that a search found. It has no stored content.
type Match struct {
	Kind MatchKind `json:"kind"`
	// Text is the spelling that matched.
	Text string `json:"text"`
	// At is the latest that anything happened to it.
	At time.Time `json:"at"`
	// Message is the message or the request. For an event or an effect, it is the one that made it, if that is known.
	Message *MessageName `json:"message,omitzero"`
	Outcome Outcome      `json:"outcome,omitzero"`
	Event   *Event       `json:"event,omitzero"`
}

// SearchResult is all that has the text as its key or ID.
type SearchResult struct {
	Matches []Match `json:"items"`
	// Truncated says that more than [StoryLimit] things of one kind have it.
	Truncated bool `json:"truncated,omitzero"`
	// Unknown says, in sentences, what the search may have missed.
	Unknown []string `json:"unknown"`
}

// Search finds the text as a key, a message ID, an idempotency key, an event ID or an effect's key.
// If nothing has it exactly, it tries again without what copying and pasting tend to add.
func (a *Admin) Search(ctx context.Context, text string) (result SearchResult, err error) {
	if strings.TrimSpace(text) == "" {
		return result, invalidf("give a key, a message ID, an idempotency key or an event ID to search for")
	}
	err = a.stories.Read(ctx, func(ctx context.Context, s storystore.Snapshot) error {
		for _, spelling := range spellingsOf(text) {
			if err := a.search(ctx, s, spelling, &result); err != nil {
				return err
			}
			if len(result.Matches) > 0 {
				break
			}
		}
		unkeyed, err := s.Unkeyed(ctx)
		if result.Unknown = describeUnkeyed(unkeyed); err != nil || len(result.Matches) > 0 {
			return err
		}
		unsearched, err := s.HasUnsearched(ctx)
		if unsearched {
			result.Unknown = append(result.Unknown, fmt.Sprintf("Only the first %d of the pending events, the held events and the timers "+
				"were searched by event ID. The rest are found by their keys or messages.", storystore.SearchedWaiting))
		}
		return err
	})
	return result, err
}

// spellingsOf returns the text, and then any that it may stand for: with no spaces or quotes around it, and a UUID in its usual form.
func spellingsOf(text string) []string {
	bare := strings.Trim(text, " \t\r\n\u00a0\u200b\ufeff\"'`“”‘’")
	spellings := []string{text, cmp.Or(bare, text)}
	if id, err := uuid.Parse(bare); err == nil {
		spellings = append(spellings, id.String())
	}
	return slices.Compact(spellings)
}

func (a *Admin) search(ctx context.Context, s storystore.Snapshot, text string, result *SearchResult) error {
	latest, _, err := s.Newest(ctx, storystore.Query{Key: text}, storystore.Latest(), 1)
	if err != nil {
		return err
	}
	if len(latest) > 0 {
		result.Matches = append(result.Matches, Match{Kind: MatchKey, Text: text, At: latest[0].At})
	}
	// Any bytes can be a key, but an ID is text of a bounded length.
	if isID := safetext.Check("", text, identity.MaxID) == nil; !isID {
		return nil
	}
	stories, _, err := a.findStories(ctx, s.Tx, MessageQuery{MessageID: text})
	if err != nil {
		return err
	}
	for _, story := range stories {
		result.Matches = append(result.Matches, story.match())
	}
	entries, err := s.WithID(ctx, text, StoryLimit+1)
	result.Truncated = len(stories) >= StoryLimit || len(entries) > StoryLimit
	for _, e := range entries[:min(len(entries), StoryLimit)] {
		match := Match{Kind: MatchEvent, Text: text, At: e.At, Message: e.Origin, Event: e.Event}
		if e.Timer != nil {
			match.Event = &Event{ID: e.Timer.EventID, State: "scheduled", Topic: e.Timer.Topic, At: e.At}
		} else if e.Effect != nil {
			match.Kind = MatchEffect
		}
		result.Matches = append(result.Matches, match)
	}
	return err
}

func (s *Story) match() Match {
	m := Match{
		Kind: MatchMessage, Text: s.MessageID, Outcome: s.Outcome,
		Message: &MessageName{Consumer: s.Consumer, Tenant: s.Tenant, Source: s.Source, MessageID: s.MessageID},
	}
	if s.HasReceipt() && s.Topic == nil {
		m.Kind = MatchRequest
	}
	times := []time.Time{{}}
	if s.ReceivedAt != nil {
		times = append(times, *s.ReceivedAt)
	}
	for _, record := range s.Quarantine {
		times = append(times, record.QuarantinedAt)
	}
	for _, discard := range s.Discards {
		times = append(times, discard.At)
	}
	m.At = slices.MaxFunc(times, time.Time.Compare)
	return m
}
