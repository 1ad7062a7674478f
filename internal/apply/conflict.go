package apply

import (
	"errors"
	"fmt"

	"github.com/oncepost/oncepost/internal/identity"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

var errConflict = errors.New("its identity was already used for other content")

// distinctEntries returns the entries to claim, one for each identity. It points
// every later item of an identity at the first.
func (b *Batch) distinctEntries() []*inboxstore.Entry {
	entries := make([]*inboxstore.Entry, 0, len(b.Items))
	firsts := make(map[identity.Identity]*Item, len(b.Items))
	for i := range b.Items {
		it := &b.Items[i]
		if it.quarantine != nil || it.Ignored || it.repeatsOriginal {
			continue
		}
		if it.repeatOf = firsts[it.Entry.Identity]; it.repeatOf == nil {
			firsts[it.Entry.Identity], it.Entry.Key = it, it.Record.Key()
			entries = append(entries, &it.Entry)
		}
	}
	return entries
}

// quarantineConflicts runs after the claim. A conflict is a record whose identity
// has a receipt for other content, or from a topic that has IDs of its own.
func (b *Batch) quarantineConflicts(topicsShareIDs bool) {
	topic := b.Position.Topic
	for i := range b.Items {
		it := &b.Items[i]
		claimed := &it.Entry
		if it.repeatOf != nil {
			claimed = &it.repeatOf.Entry
			it.Entry.Status = claimed.StatusOfRepeat(&it.Entry)
		}
		// A request's receipt has no topic, so a message on any topic can be its duplicate.
		otherTopic := claimed.StoredTopic != "" && claimed.StoredTopic != topic
		switch {
		case it.Entry.Status == inboxstore.Conflict && otherTopic:
			it.Quarantine(positionstore.Conflict, fmt.Errorf("%w, on topic %s; this record is on %s", errConflict, claimed.StoredTopic, topic))
		case it.Entry.Status == inboxstore.Conflict:
			it.Quarantine(positionstore.Conflict, errConflict)
		// A CloudEvent's source and ID name one event, on whatever topic it arrives.
		case it.Entry.Status == inboxstore.Duplicate && otherTopic && !topicsShareIDs && !it.Record.IsCloudEvent(it.Entry.Identity):
			it.Entry.Status = inboxstore.Conflict
			it.Quarantine(positionstore.Conflict, fmt.Errorf("its ID was already used on topic %s, and this record is on %s; "+
				"if they are one message, set TopicsShareIDs; if they are two, make Identity tell them apart; then retry it",
				claimed.StoredTopic, topic))
		}
	}
}
