package consumer

import (
	"errors"
	"fmt"

	"github.com/oncepost/oncepost/internal/identity"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

var errConflict = errors.New("its identity was already used for other content")

// entries are the identities to claim, each once.
func (b *batch) entries() []*inboxstore.Entry {
	entries := make([]*inboxstore.Entry, 0, len(b.items))
	firsts := make(map[identity.Identity]*item, len(b.items))
	for i := range b.items {
		it := &b.items[i]
		if it.aside != nil {
			continue
		}
		if it.first = firsts[it.entry.Identity]; it.first == nil {
			firsts[it.entry.Identity] = it
			entries = append(entries, &it.entry)
		}
	}
	return entries
}

// setConflictsAside follows the claim.
func (b *batch) setConflictsAside(config *Config) {
	for i := range b.items {
		it := &b.items[i]
		claimed := &it.entry
		if it.first != nil {
			claimed = &it.first.entry
			it.entry.Status = claimed.Judge(&it.entry)
		}
		// A request has no topic, and repeats a message of any.
		elsewhere := claimed.StoredTopic != "" && claimed.StoredTopic != it.record.Topic
		switch {
		case it.entry.Status == inboxstore.Conflict && elsewhere:
			it.setAside(positionstore.Conflict, fmt.Errorf("%w, on topic %s; this record is on %s", errConflict, claimed.StoredTopic, it.record.Topic))
		case it.entry.Status == inboxstore.Conflict:
			it.setAside(positionstore.Conflict, errConflict)
		case it.entry.Status == inboxstore.Duplicate && elsewhere && !config.TopicsShareIDs && !it.isCloudEvent():
			it.entry.Status = inboxstore.Conflict
			it.setAside(positionstore.Conflict, fmt.Errorf("its ID was already used on topic %s, and this record is on %s; "+
				"if they are one message, set TopicsShareIDs; if they are two, make Identity tell them apart; then retry it",
				claimed.StoredTopic, it.record.Topic))
		}
	}
}

// isCloudEvent reports whether the identity is the source and ID of a CloudEvent,
// which name one event wherever it is delivered.
func (it *item) isCloudEvent() bool {
	if it.entry.Identity.Source != "" {
		return true
	}
	event, err := CloudEvents().in(it.record)
	return err == nil && event.source == "" && event.text == it.entry.Identity.MessageID
}
