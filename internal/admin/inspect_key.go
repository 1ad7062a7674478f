package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	storystore "github.com/oncepost/oncepost/internal/store/story"
)

type (
	// StoryEntry is one thing in a key's story.
	StoryEntry = storystore.Entry
	// EntryKind is what an entry is about.
	EntryKind = storystore.Kind
	// MessageName is the identity of a message or a request.
	MessageName = storystore.MessageName
	// Receipt is a message or a request that has an outcome.
	Receipt = storystore.Receipt
	// Discard is a record that an operator deleted from quarantine.
	Discard = storystore.Discard
	// KeyHold is a hold of the outbox in which some of a story's events wait.
	KeyHold = storystore.KeyHold
	// EffectOutcome is an effect with its provider's answer.
	EffectOutcome = storystore.EffectOutcome
)

// The kinds of entry.
const (
	EntryRequest    = storystore.Request
	EntryMessage    = storystore.Message
	EntryQuarantine = storystore.Quarantine
	EntryDiscard    = storystore.Discarded
	EntryEvent      = storystore.Event
	EntryHold       = storystore.Hold
	EntryTimer      = storystore.Timer
	EntryEffect     = storystore.Effect
)

// MaxStoryLimit is the highest KeyQuery.Limit.
const MaxStoryLimit = 1000

// KeyQuery asks for a page of a key's story.
type KeyQuery struct {
	// Key is a Kafka key, or an effect's name or key.
	Key string
	// An empty Consumer or Tenant matches all. What is not known to be any consumer's or tenant's always matches.
	Consumer, Tenant string
	// Before is another page's Next. Without it, the page is the story's latest.
	Before string
	// Limit is [StoryLimit] if zero. What a page's messages made under other keys comes on top of it.
	Limit int
}

// KeyStory is a page of all that is stored of one key, on any topic. A message or a
// request is in it if it had the key, or made an event, a timer or an effect that had.
type KeyStory struct {
	Key positionstore.NullBytes `json:"key_base64"`
	// Entries are oldest first.
	Entries []StoryEntry `json:"items"`
	// Next leads to the earlier entries, and is empty if there are none.
	Next string `json:"next,omitzero"`
	// Unknown says, in sentences, what the story may lack.
	Unknown []string `json:"unknown"`
}

// WithoutContent returns a copy that has no results, answers or error texts.
func (s KeyStory) WithoutContent() KeyStory {
	s.Entries = slices.Clone(s.Entries)
	for i, entry := range s.Entries {
		s.Entries[i] = entry.WithoutContent()
	}
	return s
}

// InspectKey returns a page of the key's story. A key of which nothing is stored has no entries.
func (a *Admin) InspectKey(ctx context.Context, query KeyQuery) (KeyStory, error) {
	if query.Key == "" {
		return KeyStory{}, invalidf("the key is empty")
	}
	if query.Limit < 0 || query.Limit > MaxStoryLimit {
		return KeyStory{}, invalidf("the limit must be 1 to %d", MaxStoryLimit)
	}
	if err := cmp.Or(checkOptionalName("the consumer name", query.Consumer), checkOptionalName("the tenant", query.Tenant)); err != nil {
		return KeyStory{}, err
	}
	from, err := storystore.ParseCursor(strings.ToUpper(strings.TrimSpace(query.Before)))
	if err != nil {
		return KeyStory{}, invalidf("%.100q is not where a page of a story ended: %w", query.Before, err)
	}
	story := KeyStory{Key: []byte(query.Key)}
	err = a.stories.Read(ctx, func(ctx context.Context, s storystore.Snapshot) error {
		page, err := s.Page(ctx, storystore.Query{Key: query.Key, Consumer: query.Consumer, Tenant: query.Tenant}, from, cmp.Or(query.Limit, StoryLimit))
		if err != nil {
			return err
		}
		unkeyed, err := s.Unkeyed(ctx)
		story.Entries, story.Next, story.Unknown = page.Entries, page.Next.String(), describeUnkeyed(unkeyed)
		if page.Cut {
			story.Unknown = append(story.Unknown, fmt.Sprintf(
				"These messages made more under other keys than the %d of each kind that are shown. A lower limit shows more of each message's.", storystore.MadeLimit))
		}
		return err
	})
	return story, err
}

func checkOptionalName(what, name string) error {
	if err := safetext.Check(what, name, identity.MaxName); name != "" && err != nil {
		return invalidf("%w", err)
	}
	return nil
}

func describeUnkeyed(u storystore.Unkeyed) (sentences []string) {
	if u.Receipts != nil {
		sentences = append(sentences, "Messages and requests that release 93d408e handled, until "+u.Receipts.UTC().Format(time.RFC3339)+
			", have no key on record. They are found only by their IDs.")
	}
	if u.Deliveries != nil {
		sentences = append(sentences, "Events that release 93d408e delivered, until "+u.Deliveries.UTC().Format(time.RFC3339)+
			", are found neither by key nor by event ID, but only under their messages.")
	}
	return sentences
}

// auditedKey is what the audit trail keeps in place of a key, which may be personal data.
func auditedKey(key []byte) string {
	if len(key) == 0 {
		return ""
	}
	return identity.HashKey(key).String()
}
