package installstore

import (
	"fmt"

	"github.com/oncepost/oncepost/internal/prose"
)

// EditedRecord is a quarantined record that an operator changed. Its content before and after is
// in the row Edit of quarantine_edit, since content must be erasable and the audit trail is not.
type EditedRecord struct {
	Edit int64 `json:"edit"`
	// ID is the record's, and Number counts its edits from 1.
	ID        int64  `json:"id"`
	Number    int    `json:"number"`
	Consumer  string `json:"consumer"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Tenant, Source and MessageID are from before the edit.
	Tenant         string `json:"tenant,omitzero"`
	Source         string `json:"source,omitzero"`
	MessageID      string `json:"message_id,omitzero"`
	ValueChanged   bool   `json:"value_changed"`
	HeadersChanged bool   `json:"headers_changed"`
}

func (e EditedRecord) String() string {
	changed := "value and headers"
	if !e.HeadersChanged {
		changed = "value"
	} else if !e.ValueChanged {
		changed = "headers"
	}
	return fmt.Sprintf("the %s of record %d at %s/%d@%d: "+identityLabel, changed, e.ID, e.Topic, e.Partition, e.Offset, e.Consumer, e.Tenant, e.Source, e.MessageID)
}

// Reset is the reset or the removal of a consumer. Each run has an entry when it begins,
// with what it expects to delete. The run that finishes has another, with what all runs did.
type Reset struct {
	Consumer    string `json:"consumer"`
	Removed     bool   `json:"removed"`
	Finished    bool   `json:"finished"`
	Receipts    int64  `json:"receipts"`
	Quarantined int64  `json:"quarantined"`
	// Effects counts the finished effects that were forgotten, so that they are made again.
	Effects   int64    `json:"effects"`
	Positions int64    `json:"positions"`
	Groups    []string `json:"groups"`
}

func (r Reset) String() string {
	text := fmt.Sprintf("%s, with %s, %s in quarantine, %s and the groups %q",
		r.Consumer, prose.Plural(r.Receipts, "receipt"), prose.Plural(r.Quarantined, "record"), prose.Plural(r.Positions, "position"), r.Groups)
	if r.Effects > 0 {
		text += ", forgetting " + prose.Plural(r.Effects, "finished effect")
	}
	if !r.Finished {
		return "begun for " + text
	}
	return text
}
