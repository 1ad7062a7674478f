package consumer

import (
	"errors"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/partition"
	"github.com/oncepost/oncepost/internal/receipt"
)

var errConflict = errors.New("its identity was already used for other content")

// entries are the identities to claim, each once.
func (b *batch) entries() []*receipt.Entry {
	entries := make([]*receipt.Entry, 0, len(b.items))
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
func (b *batch) setConflictsAside() {
	for i := range b.items {
		it := &b.items[i]
		if it.first != nil {
			it.entry.Status = it.first.entry.Judge(it.entry.Hash)
		}
		if it.entry.Status == receipt.Conflict {
			it.setAside(partition.Conflict, errConflict)
		}
	}
}
