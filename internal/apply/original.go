package apply

import (
	"context"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5"

	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// Originals are the consumer's records as they were before an operator edited them. The
// edited record stands for its original, so a repeat of the original is a duplicate.
// A value never changes, and nil means that there are none.
type Originals struct {
	version     positionstore.EditsVersion
	byOffset    map[int64][]*positionstore.Original
	byMessageID map[string][]*positionstore.Original
	// byContent has those with no identity, by their ContentDigest.
	byContent map[string][]*positionstore.Original
}

// SameAs reports whether no record was edited between the two readings.
func (o *Originals) SameAs(other *Originals) bool {
	return o == other || o != nil && other != nil && o.version == other.version
}

// ReadOriginals is for a transaction that has locked a position. What it returns holds for as
// long as that position is unchanged. The partitions share one copy.
func (a *Applier) ReadOriginals(ctx context.Context, tx pgx.Tx) (*Originals, error) {
	version, err := a.positions.EditsVersion(ctx, tx, a.config.Name)
	if err != nil || version.Originals == 0 {
		return nil, err
	}
	if known := a.originals.Load(); known != nil && known.version == version {
		return known, nil
	}
	stored, err := a.positions.Originals(ctx, tx, a.config.Name)
	if err != nil {
		return nil, err
	}
	o := &Originals{
		version: version, byOffset: map[int64][]*positionstore.Original{},
		byMessageID: map[string][]*positionstore.Original{}, byContent: map[string][]*positionstore.Original{},
	}
	for i := range stored {
		original := &stored[i]
		o.byOffset[original.Offset] = append(o.byOffset[original.Offset], original)
		if id := original.MessageID; id != "" {
			o.byMessageID[id] = append(o.byMessageID[id], original)
		} else {
			content := string(original.ContentDigest)
			o.byContent[content] = append(o.byContent[content], original)
		}
	}
	a.originals.Store(o)
	return o, nil
}

// of returns the item's own original if the item is an edited record, and else nil.
func (o *Originals) of(it *Item) *positionstore.Original {
	for _, original := range o.byOffset[it.Record.Offset()] {
		if original.RecordID == it.QuarantineID {
			return original
		}
	}
	return nil
}

// candidates are the originals that the item may repeat. For most records that takes two look-ups.
func (o *Originals) candidates(it *Item) []*positionstore.Original {
	id := it.Entry.Identity.MessageID
	found := o.byMessageID[id]
	if id == "" && len(o.byContent) > 0 {
		record := it.Record.ForQuarantine()
		found = o.byContent[string(record.ContentDigest())]
	}
	return slices.Concat(found, o.byOffset[it.Record.Offset()])
}

// matchOriginals makes each repeat of an original a duplicate, whatever would have become of it.
func (a *Applier) matchOriginals(ctx context.Context, b *Batch) {
	if b.Originals == nil {
		return
	}
	for i := range b.Items {
		it := &b.Items[i]
		if it.repeatsOriginal {
			it.quarantine = nil // it was matched before the lookups
		}
		if it.repeatsOriginal || it.Ignored {
			continue
		}
		candidates := b.Originals.candidates(it)
		if len(candidates) == 0 || b.Originals.of(it) != nil {
			continue
		}
		arrived := positionstore.Quarantined{Record: it.Record.ForQuarantine(), Identity: it.Entry.Identity, PayloadHash: it.payloadHash()}
		anyTopic := a.config.TopicsShareIDs || it.Record.IsCloudEvent(it.Entry.Identity)
		match := slices.IndexFunc(candidates, func(o *positionstore.Original) bool { return o.IsRepeatedBy(b.Position.Key, &arrived, anyTopic) })
		if match < 0 {
			continue
		}
		it.repeatsOriginal, it.quarantine = true, nil
		if a.instruments.warnings.Allow() {
			a.instruments.logger.LogAttrs(ctx, slog.LevelInfo, "the record repeats one that an operator edited, so it is a duplicate",
				slog.String("record", describe(b.Position.Key, it)), slog.Int64("edited_record", candidates[match].RecordID))
		}
	}
}

// payloadHash is nil unless the record was decoded.
func (it *Item) payloadHash() []byte {
	if it.IsUnreadable() || it.Entry.Hash == (inboxstore.Hash{}) {
		return nil
	}
	return slices.Clone(it.Entry.Hash[:])
}

// queueEditedIdentities stores the identities that the batch's edited records were found to have.
func (a *Applier) queueEditedIdentities(last *pgx.Batch, b *Batch) {
	if b.Originals == nil || !b.isReplay() {
		return
	}
	for i := range b.Items {
		it := &b.Items[i]
		if original := b.Originals.of(it); original != nil && it.Entry.Identity.MessageID != "" {
			a.positions.QueueEditedIdentity(last, original, it.Entry.Identity)
		}
	}
}
