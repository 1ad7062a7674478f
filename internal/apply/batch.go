package apply

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// Batch is the records of one transaction: all live, or all replayed from quarantine.
type Batch struct {
	Items []Item
	// Position is a copy of the stored one. It is changed and saved with the batch.
	Position positionstore.Position
	// Usage is what the partition has in quarantine. A live batch adds to it.
	Usage positionstore.Usage
	// Automatic says that no operator asked for this replay, or that live records
	// probe a paused partition. Each record then gets one attempt.
	Automatic bool
	// MaxPassedOver is how many records a probe takes if none of them can reach the handler.
	MaxPassedOver int
	// OffsetAfter returns where the partition stands once the first n items are
	// done. It is nil for a replay, which does not move the offset.
	OffsetAfter func(n int) (next int64, leaderEpoch int32)
	// Bisector remembers the failures of earlier batches from the same source.
	Bisector *Bisector
	// Postponements are shared by all of the partition's batches.
	Postponements Postponements
	// FirstName is the consumer's name before any rename. Event IDs and effect keys derive from it.
	FirstName string
	// Originals were read with Position.
	Originals *Originals

	// culprit is the index of the item that the handler failed on, or one of the constants below.
	culprit int
	// closesBreaker says that the batch ends a pause for failures.
	closesBreaker bool
}

const (
	// noCulprit says that the handler did not fail.
	noCulprit = -1
	// unknownCulprit says that a batch handler failed, which could be any message's fault.
	unknownCulprit = -2
)

// Culprit returns the item that the handler failed on if that is known, and
// else the first. The batch must not be empty.
func (b *Batch) Culprit() *Item { return &b.Items[min(max(b.culprit, 0), len(b.Items)-1)] }

// TopicIDOf returns the ID of the topic that the item was read from.
func (b *Batch) TopicIDOf(it *Item) uuid.UUID {
	if it.QuarantineID != 0 {
		return it.QuarantineTopicID
	}
	return b.Position.TopicID
}

func (b *Batch) isReplay() bool { return b.OffsetAfter == nil }

// HasFailure reports whether the batch sends a message to quarantine, or leaves it there, as failed.
func (b *Batch) HasFailure() bool {
	return slices.ContainsFunc(b.Items, func(it Item) bool { return it.quarantine != nil && it.quarantine.Reason == positionstore.Failed })
}

// NewReceipts counts those that the batch has stored, once it has committed.
func (b *Batch) NewReceipts() (count int) {
	for i := range b.Items {
		if b.Items[i].isNew() {
			count++
		}
	}
	return count
}

// Record is a Kafka record. It is an interface so that the client's own record
// serves as it is, and headers are looked at only when they are needed.
type Record interface {
	Offset() int64
	Timestamp() time.Time
	Key() []byte
	IsTombstone() bool
	Trace() telemetry.Trace
	// IsCloudEvent reports whether id is the source and ID that the record has as a CloudEvent.
	IsCloudEvent(id identity.Identity) bool
	// ForQuarantine returns all that a replay will need.
	ForQuarantine() positionstore.Record
}

// Item is one record in one transaction. A retry decodes the record again, so
// nothing that a handler did to its value survives a rollback.
type Item struct {
	Record Record
	// QuarantineID is the row that the record is replayed from, or 0.
	QuarantineID int64
	// QuarantineTopicID is that row's topic ID, which is not the position's if the topic has been made again.
	QuarantineTopicID uuid.UUID
	// MayBeOvertaken says that the row did not hold its key, so later records of the key may have been applied.
	MayBeOvertaken bool
	// Entry has the record's identity and fingerprint, and Message its value. If
	// they cannot be read, the caller calls [Item.Quarantine].
	Entry   inboxstore.Entry
	Message Message
	// Ignored says that the consumer has no use for the record's type. It gets no receipt, and is never held.
	Ignored bool
	// V1 is nil unless schema version 1 would have read the record differently.
	V1 *V1Reading

	// hasV1Receipt says that Entry is now V1's, and that a receipt matches it.
	hasV1Receipt bool
	// repeatsOriginal says that an operator has edited this record, or an earlier copy of it. It is a duplicate that claims no receipt.
	repeatsOriginal bool
	// repeatOf is the earlier item of the batch that has the same identity.
	repeatOf *Item
	// quarantine is set if the record is to go to quarantine, or stay there.
	quarantine *positionstore.Quarantined
}

// Quarantine keeps the record from the handler. The batch will store it in quarantine.
func (it *Item) Quarantine(reason positionstore.Reason, cause error) {
	it.quarantine = &positionstore.Quarantined{
		ID: it.QuarantineID, Record: it.Record.ForQuarantine(), Identity: it.Entry.Identity,
		Reason: reason, Cause: safetext.Error(cause), Holds: reason == positionstore.Held,
	}
	it.quarantine.PayloadHash = it.payloadHash()
}

// QuarantineAsFailed is for a message that has failed so many attempts. It waits for an operator.
func (it *Item) QuarantineAsFailed(cause error, attempts int) {
	it.Quarantine(positionstore.Failed, cause)
	it.quarantine.Attempts = attempts
	it.quarantine.Errors = []positionstore.Failure{{At: time.Now(), Error: it.quarantine.Cause}}
}

// IsUnreadable reports whether the record has no identity or could not be decoded.
func (it *Item) IsUnreadable() bool {
	return it.quarantine != nil && (it.quarantine.Reason == positionstore.Undecodable || it.quarantine.Reason == positionstore.NoIdentity)
}

// isNew reports, after the claim, whether the handler is to get the message.
func (it *Item) isNew() bool {
	return it.quarantine == nil && it.repeatOf == nil && it.Entry.Status == inboxstore.New && !it.hasV1Receipt
}

// place tells the record from the others of its source: it is the quarantine ID in a replay, and else the offset.
func (it *Item) place() int64 { return cmp.Or(it.QuarantineID, it.Record.Offset()) }

// outcome is how a record ends, in logs and metrics.
type outcome int

const (
	applied outcome = iota
	refused
	duplicate
	conflict
	quarantined
	held
	postponed
	ignored
	outcomes // how many there are
)

func (o outcome) String() string {
	return [...]string{"applied", "refused", "duplicate", "conflict", "quarantined", "held", "postponed", "ignored"}[o]
}

func (it *Item) outcome() outcome {
	switch {
	case it.quarantine != nil && it.quarantine.Reason == positionstore.Held:
		return held
	case it.isPostponed():
		return postponed
	case it.quarantine != nil && it.quarantine.Reason == positionstore.Conflict:
		return conflict
	case it.quarantine != nil:
		return quarantined
	case it.Ignored:
		return ignored
	case !it.isNew():
		return duplicate
	case it.Entry.Refused:
		return refused
	}
	return applied
}
