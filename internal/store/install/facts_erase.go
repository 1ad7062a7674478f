package installstore

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/prose"
)

// Erase is the action of an [Erasure].
const Erase Action = "erase"

// EraseCounts counts the things that have stored content.
type EraseCounts struct {
	// Results are those of messages, and the stored answers of requests.
	Results int64 `json:"results"`
	// Originals are the versions that are kept of edited records.
	Originals       int64 `json:"originals"`
	ArchivedEvents  int64 `json:"archived_events"`
	FinishedEffects int64 `json:"finished_effects"`
	// AuditEntries keep all but their reasons.
	AuditEntries int64 `json:"audit_entries"`

	// These four are work that has not been done, and is lost. WaitingEvents are pending or held.
	Quarantined    int64 `json:"quarantined"`
	WaitingEvents  int64 `json:"waiting_events"`
	Timers         int64 `json:"timers"`
	PendingEffects int64 `json:"pending_effects"`
}

// Lost sums the work that has not been done.
func (c EraseCounts) Lost() int64 {
	return c.Quarantined + c.WaitingEvents + c.Timers + c.PendingEffects
}

// Total sums all the counts.
func (c EraseCounts) Total() int64 {
	return c.Lost() + c.Results + c.Originals + c.ArchivedEvents + c.FinishedEffects + c.AuditEntries
}

// Lines words each count that is not zero, as "3 stored results".
func (c EraseCounts) Lines() (lines []string) {
	add := func(count int64, noun string) {
		if count > 0 {
			lines = append(lines, prose.Plural(count, noun))
		}
	}
	add(c.Results, "stored result")
	add(c.Quarantined, "quarantined record")
	add(c.Originals, "kept edit")
	add(c.WaitingEvents, "undelivered event")
	add(c.ArchivedEvents, "archived event")
	add(c.Timers, "timer")
	add(c.PendingEffects, "pending effect")
	add(c.FinishedEffects, "finished effect")
	add(c.AuditEntries, "audit reason")
	return lines
}

func (c EraseCounts) String() string { return cmp.Or(strings.Join(c.Lines(), ", "), "nothing") }

// Erasure is an erase as it was planned when it started.
type Erasure struct {
	// KeyHash stands for the key, which may itself be personal data.
	KeyHash string      `json:"key_hash,omitzero"`
	Tenant  string      `json:"tenant,omitzero"`
	Counts  EraseCounts `json:"counts"`
}

func (e Erasure) String() string {
	switch {
	case e.KeyHash == "":
		return fmt.Sprintf("tenant %s: %s", e.Tenant, e.Counts)
	case e.Tenant == "":
		return fmt.Sprintf("the key with hash %s: %s", e.KeyHash, e.Counts)
	}
	return fmt.Sprintf("the key with hash %s, in tenant %s: %s", e.KeyHash, e.Tenant, e.Counts)
}
