package positionstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// CauseID is shared by the records of one consumer that have one reason and one
// fault. It tells nothing of their errors' text. Zero is none.
type CauseID int64

func (id CauseID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// MarshalText writes 16 hex digits.
func (id CauseID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText takes either case, and spaces around the digits.
func (id *CauseID) UnmarshalText(text []byte) error {
	digits := strings.TrimSpace(string(text))
	bits, err := strconv.ParseUint(digits, 16, 64)
	if err != nil || len(digits) != 16 || bits == 0 {
		return fmt.Errorf("%.40q is not a cause's ID, which is 16 hex digits from the list of causes", text)
	}
	*id = CauseID(bits)
	return nil
}

// Cause sums up the records that have one [CauseID].
type Cause struct {
	ID       CauseID `json:"id"`
	Consumer string  `json:"consumer"`
	Reason   Reason  `json:"reason"`
	// Label has only oncepost's own words. The store leaves it empty.
	Label string `json:"label" db:"-"`
	// Example is the error of the newest record, ExampleID. It can quote that record's content.
	Example   string `json:"example"`
	ExampleID int64  `json:"example_id"`
	Records   int64  `json:"records"`
	// Retrying is how many of them the worker will try again with no operator, the first at NextRetry.
	Retrying  int64      `json:"retrying"`
	NextRetry *time.Time `json:"next_retry"`
	// FirstSeen and LastSeen are when the oldest and the newest came into quarantine.
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
}

// With no filter but the consumer or the reason, the sums come from the index quarantine_by_cause alone.
const selectCauses = `
	select c.cause_id, q.consumer, q.reason, q.cause, q.id, records,
		case when is_retried then scheduled else 0 end, case when is_retried then next_retry end, first_seen, last_seen
	from (
		select cause_id, count(*) as records, max(id) as newest, count(retry_at) as scheduled, min(retry_at) as next_retry,
			min(quarantined_at) as first_seen, max(quarantined_at) as last_seen
		from {schema}.quarantine where cause_id is not null and` + matchesFilter + `
		group by cause_id order by records desc, cause_id offset $14 limit $15) c,
		lateral (select *, reason in ('failed', 'postponed') as is_retried from {schema}.quarantine where id = newest limit 1) q
	order by records desc, c.cause_id`

// Causes sums up the records that match, the largest group first.
func (s *Store) Causes(ctx context.Context, tx pgx.Tx, filter RecordFilter, skip, limit int) ([]Cause, error) {
	// Compiling the statement would take about as long as running it.
	if _, err := tx.Exec(ctx, `set local jit = off`); err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, s.schema.SQL(selectCauses), filter.arguments(skip, limit)...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Cause])
}

// Ungrouped counts the rows from schema version 1 that have no [CauseID] yet.
func (s *Store) Ungrouped(ctx context.Context, db pg.Querier) (int64, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(`select count(*) from {schema}.quarantine where cause_id is null`), pgx.QueryExecModeExec)
	return pgx.CollectOneRow(rows, pgx.RowTo[int64])
}

// GroupMore gives the next of those rows their [CauseID], and counts them.
func (s *Store) GroupMore(ctx context.Context, tx pgx.Tx) (grouped int64, err error) {
	err = tx.QueryRow(ctx, s.schema.SQL(`select {schema}.group_quarantine()`)).Scan(&grouped)
	return grouped, err
}
