package positionstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// Stall is why a partition makes no progress while its worker retries without limit.
type Stall struct {
	Key
	// Age is how long it has lasted.
	Age time.Duration
	// NextOffset is the position that it is stuck at.
	NextOffset int64
	// Row is the quarantine row that a replay is stuck at, or 0.
	Row int64
	// Offset is the failing record's, or nil if the failure came before any was read.
	Offset    *int64
	MessageID string
	Cause     string
}

const (
	selectStalls = `
		select consumer, topic, partition, now() - stalled_since, stalled_next_offset, coalesce(stalled_row, 0),
			stalled_offset, coalesce(stalled_message_id, ''), stalled_cause
		from {schema}.consumer_position where stalled_since is not null and`
	// A seek or a discard can end a stall while no worker runs to clear its columns.
	stillStalled = `
		stalled_next_offset = next_offset and (pause_reason is null or replay_due)
		and (stalled_row is null or replay_due and exists (select from {schema}.quarantine where id = stalled_row))`
	// The earlier start time is kept, so that a stall's age does not reset when the partition changes owner.
	saveStall = `
		update {schema}.consumer_position set
			stalled_since = least(now() - $4::interval,
				case when stalled_next_offset = $5 and coalesce(stalled_row, 0) = $6 then stalled_since end),
			stalled_next_offset = $5, stalled_row = nullif($6::bigint, 0), stalled_offset = $7,
			stalled_message_id = nullif($8, ''), stalled_cause = $9
		where` + byKey + `and next_offset = $5`
	clearStall = `
		update {schema}.consumer_position set stalled_since = null, stalled_next_offset = null, stalled_row = null,
			stalled_offset = null, stalled_message_id = null, stalled_cause = null
		where` + byKey + `and stalled_since is not null`
)

// Stalls returns every consumer's stalls that have not ended.
func (s *Store) Stalls(ctx context.Context, db pg.Querier) ([]Stall, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectStalls+stillStalled))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Stall])
}

// LastStall returns the stall that is stored, even if it has ended.
func (s *Store) LastStall(ctx context.Context, db pg.Querier, key Key) (stall Stall, found bool, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectStalls+byKey), key.Consumer, key.Topic, key.Partition)
	if stall, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[Stall]); errors.Is(err, pgx.ErrNoRows) {
		return stall, false, nil
	}
	return stall, err == nil, err
}

// SaveStall stores it, unless the position has moved on. It changes the position's Version.
func (s *Store) SaveStall(ctx context.Context, tx pgx.Tx, stall Stall) error {
	_, err := tx.Exec(ctx, s.schema.SQL(saveStall), stall.Consumer, stall.Topic, stall.Partition,
		stall.Age, stall.NextOffset, stall.Row, stall.Offset, stall.MessageID, stall.Cause)
	return err
}

// ClearStall removes the stored stall, which changes the position's Version.
func (s *Store) ClearStall(ctx context.Context, tx pgx.Tx, key Key) error {
	_, err := tx.Exec(ctx, s.schema.SQL(clearStall), key.Consumer, key.Topic, key.Partition)
	return err
}
