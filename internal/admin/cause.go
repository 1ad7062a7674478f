package admin

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

type (
	// CauseID names a group of quarantined records. It is safe to show to anyone.
	CauseID = positionstore.CauseID
	// Cause sums up such a group. Only its Example can quote stored content.
	Cause = positionstore.Cause
)

// groupingLimit is how long a listing spends on the records of schema version 1 before it answers.
const groupingLimit = 2 * time.Second

// ParseCauseID reads what [CauseID.String] writes.
func ParseCauseID(text string) (id CauseID, err error) {
	if err := id.UnmarshalText([]byte(text)); err != nil {
		return 0, invalidf("%w", err)
	}
	return id, nil
}

// Causes is a page of the groups, the largest first.
type Causes struct {
	Causes []Cause `json:"causes"`
	More   bool    `json:"more"`
	// Ungrouped is how many records from schema version 1 are not counted yet. Each listing groups more of them.
	Ungrouped int64 `json:"ungrouped"`
}

// Causes sums up the records that match. Errors that differ only in their IDs,
// numbers, quoted values, addresses and times are one cause.
func (a *Admin) Causes(ctx context.Context, filter RecordFilter, skip, limit int) (page Causes, err error) {
	if skip < 0 || limit < 1 {
		return page, invalidf("a page of causes skips 0 or more, and has 1 or more")
	}
	if page.Ungrouped, err = a.groupOldRecords(ctx, time.Now().Add(groupingLimit), nil); err != nil {
		return Causes{}, err
	}
	err = pgx.BeginTxFunc(ctx, a.pool, pgx.TxOptions{AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) (err error) {
		page.Causes, err = a.positions.Causes(ctx, tx, filter, skip, limit+1)
		return err
	})
	if err != nil {
		return Causes{}, err
	}
	page.Causes, page.More = page.Causes[:min(len(page.Causes), limit)], len(page.Causes) > limit
	for i := range page.Causes {
		c := &page.Causes[i]
		c.Label = CauseLabel(c.Reason, c.Example)
	}
	return page, nil
}

// GroupOldRecords gives each record from schema version 1 its [CauseID], in short transactions. It has to be done once.
func (a *Admin) GroupOldRecords(ctx context.Context, progress Progress) error {
	_, err := a.groupOldRecords(ctx, time.Time{}, progress)
	return err
}

// groupOldRecords stops at until, unless that is zero. It writes only if there is work, so a read-only session can list.
func (a *Admin) groupOldRecords(ctx context.Context, until time.Time, progress Progress) (left int64, err error) {
	total, err := a.positions.Ungrouped(ctx, a.pool)
	for left = total; err == nil && left > 0 && (until.IsZero() || time.Until(until) > 0); {
		var grouped int64
		err = txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
			grouped, err = a.positions.GroupMore(ctx, tx)
			return err
		})
		if err == nil && grouped == 0 { // the rest have gone, or someone else has them locked
			return a.positions.Ungrouped(ctx, a.pool)
		}
		left -= grouped
		progress.report(total - left)
	}
	return max(left, 0), err
}
