package installstore

import (
	"fmt"
	"regexp"
)

// Programs of schema version 1 store a discard with a subject and no facts, and
// may still do so after the migration. So their rows are parsed when they are read.

var discardSubject = regexp.MustCompile(`^record (\d+) \((\w+)\) at (\S+)/(\d+)@(\d+): (.*)$`)

// subjectEnding is how the subject of a discard of the message ends.
func subjectEnding(messageID string) string { return fmt.Sprintf(messageLabel, messageID) }

// parseDiscardedRecord returns nil for a subject of any other form.
func parseDiscardedRecord(subject string) *DiscardedRecord {
	parts := discardSubject.FindStringSubmatch(subject)
	if parts == nil {
		return nil
	}
	r := DiscardedRecord{Reason: parts[2], Topic: parts[3]}
	if _, err := fmt.Sscan(parts[1]+" "+parts[4]+" "+parts[5], &r.ID, &r.Partition, &r.Offset); err != nil {
		return nil
	}
	if _, err := fmt.Sscanf(parts[6], identityLabel, &r.Consumer, &r.Tenant, &r.Source, &r.MessageID); err != nil {
		return nil
	}
	return &r
}
