package admin

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"

	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

type (
	// Record is a quarantined record without its value and headers.
	Record = positionstore.RecordSummary
	// RecordDetail is all that is stored of one.
	RecordDetail = positionstore.RecordDetail
	// RecordFilter chooses quarantined records.
	RecordFilter = positionstore.RecordFilter
	// Reason is why a record is in quarantine.
	Reason = positionstore.Reason
	// QuarantineCount is how many of a consumer's records are there for a reason.
	QuarantineCount = positionstore.ReasonCount
)

// Reasons are all of them, in the order in which they are listed.
var Reasons = positionstore.Reasons[:]

// recordsPerTransaction bounds a step of a retry or discard, since the records' partitions wait for it.
const recordsPerTransaction = 500

// Records yields the matches that have an ID above after, oldest first.
func (a *Admin) Records(ctx context.Context, filter RecordFilter, after int64) iter.Seq2[Record, error] {
	return a.positions.Records(ctx, a.pool, filter, after)
}

// Record returns one quarantined record, with its exact bytes.
func (a *Admin) Record(ctx context.Context, id int64) (RecordDetail, error) {
	record, found, err := a.positions.Detail(ctx, a.pool, id)
	if err == nil && !found {
		err = noSuchRecord(id)
	}
	return record, err
}

// NextStep says what an operator can do about the record.
func (a *Admin) NextStep(r RecordDetail) string {
	retry, discard := a.command("quarantine retry %d", r.ID), a.command("quarantine discard %d", r.ID)
	edit := a.command("quarantine edit %d", r.ID)
	switch {
	case r.WaitsFor != 0:
		return "an earlier record of its key goes first: " + a.command("quarantine show %d", r.WaitsFor)
	case r.Retry, r.Reason == positionstore.Held:
		return "a running worker will replay it in its turn"
	case r.Reason == positionstore.Postponed:
		return "a running worker will run it again after its wait; to do so at once: " + retry + "; to give it up: " + discard
	case r.NextRetry != nil:
		return "a running worker will try it again; to do so at once: " + retry + "; to give it up: " + discard
	case r.Reason == positionstore.Conflict:
		return "its ID was used for other content; if it is wanted, give it a new ID: " + edit + "; to give it up: " + discard
	case r.Reason != positionstore.Failed:
		return "it is tried again when a worker starts; to do so at once: " + retry + "; to mend it: " + edit + "; to give it up: " + discard
	}
	return "after a fix: " + retry + "; to mend it: " + edit + "; to give it up: " + discard
}

func noSuchRecord(id int64) error {
	return notFoundf("no record in quarantine matches ID %d; it may have been replayed or discarded: see oncepost quarantine list", id)
}

// RecordsPlan is the records that a retry or a discard would apply to. Those
// that arrive later are left alone, since nobody has seen them.
type RecordsPlan struct {
	// IDs are in ascending order.
	IDs      []int64
	ByReason map[Reason]int
}

// Digest is equal for two plans only if they have the same records.
func (p RecordsPlan) Digest() string {
	digest := sha256.New()
	_ = binary.Write(digest, binary.BigEndian, p.IDs) // a hash takes any write
	return hex.EncodeToString(digest.Sum(nil))
}

// PlanRecords selects the records that match. An empty filter is refused unless
// all is set, so that no record is discarded for want of an argument.
func (a *Admin) PlanRecords(ctx context.Context, filter RecordFilter, all bool) (RecordsPlan, error) {
	if filter.MatchesAll() && !all {
		return RecordsPlan{}, invalidf("say which records: give their IDs, a filter such as --with-reason failed, or --all")
	}
	if len(filter.IDs) > 0 && all {
		return RecordsPlan{}, invalidf("give IDs or --all, not both")
	}
	ids, byReason, err := a.positions.MatchingIDs(ctx, a.pool, filter)
	if err != nil {
		return RecordsPlan{}, err
	}
	plan := RecordsPlan{IDs: ids, ByReason: byReason}
	for _, id := range filter.IDs {
		if _, found := slices.BinarySearch(plan.IDs, id); !found {
			return RecordsPlan{}, fmt.Errorf("nothing was changed: %w", noSuchRecord(id))
		}
	}
	return plan, nil
}

// RetryRecords marks the records for their partitions' workers to replay, and counts those that were still there.
func (a *Admin) RetryRecords(ctx context.Context, by By, plan RecordsPlan, progress Progress) (int64, error) {
	return a.changeRecords(ctx, "marked", plan.IDs, progress, func(ctx context.Context, tx pgx.Tx, ids []int64) (int64, error) {
		marked, err := a.positions.Retry(ctx, tx, ids)
		if err != nil {
			return 0, err
		}
		return marked, installstore.Record(ctx, tx, a.schema, by, installstore.QuarantineRetry, installstore.Facts{RetriedIDs: ids})
	})
}

// DiscardRecords deletes the records for good, and counts those that were still there.
// Each gets its own audit entry, so that [Admin.Inspect] can say what became of its message.
func (a *Admin) DiscardRecords(ctx context.Context, by By, plan RecordsPlan, progress Progress) (int64, error) {
	// Newest first, or a worker would replay the held records that one step
	// released before the next step could discard them.
	newestFirst := slices.Clone(plan.IDs)
	slices.Reverse(newestFirst)
	return a.changeRecords(ctx, "discarded", newestFirst, progress, func(ctx context.Context, tx pgx.Tx, ids []int64) (int64, error) {
		// Retry locks the partitions, so no replay can resolve a record that is audited here.
		if _, err := a.positions.Retry(ctx, tx, ids); err != nil {
			return 0, err
		}
		for r, err := range a.positions.Records(ctx, tx, RecordFilter{IDs: ids}, 0) {
			if err == nil {
				err = installstore.Record(ctx, tx, a.schema, by, installstore.QuarantineDiscard, installstore.Facts{Record: &installstore.DiscardedRecord{
					ID: r.ID, Reason: string(r.Reason), Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
					Consumer: r.Consumer, Tenant: r.Tenant, Source: r.Source, MessageID: r.MessageID, KeyHash: auditedKey(r.Key),
				}})
			}
			if err != nil {
				return 0, err
			}
		}
		if err := a.positions.WithdrawEdits(ctx, tx, ids); err != nil {
			return 0, err
		}
		return a.positions.Discard(ctx, tx, ids)
	})
}

// changeRecords works through ids in short transactions. The verb is for its error.
func (a *Admin) changeRecords(ctx context.Context, verb string, ids []int64, progress Progress,
	change func(context.Context, pgx.Tx, []int64) (int64, error),
) (changed int64, err error) {
	for step := range slices.Chunk(ids, recordsPerTransaction) {
		var count int64
		err := txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
			count, err = change(ctx, tx, step)
			return err
		})
		if err != nil {
			return changed, fmt.Errorf("stopped with at least %d of %d records %s (list them, and run this again for the rest): %w", changed, len(ids), verb, err)
		}
		changed += count
		progress.report(changed)
	}
	return changed, nil
}
