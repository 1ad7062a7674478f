package positionstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// MaxRetryWait is the longest wait between automatic retries, unless the first is longer.
	MaxRetryWait = 15 * time.Minute
	// KeptErrors is how many of the handler's errors are stored with a record.
	KeptErrors = 5
)

// Schedule says when a failed record is retried with no operator. Each wait is
// Interval plus half of the time since the first failure, and no retry comes
// later than Period after that failure. The zero value is never.
type Schedule struct{ Interval, Period time.Duration }

// Failure is one of the handler's errors.
type Failure struct {
	At    time.Time `json:"at"`
	Error string    `json:"error"`
}

const (
	// firstOfKey says that the row q follows no row that holds its key.
	firstOfKey = ` (
		select true from {schema}.quarantine where` + byKey + `and holds = coalesce(q.holds, sha256(q.key)) and id < q.id limit 1) is null `
	scheduled     = ` from {schema}.quarantine q where` + byKey + `and retry_at is not null and reason = 'failed' and` + firstOfKey
	selectRetries = `with due as (select id` + scheduled + `and (retry_at <= now() or $6) order by retry_at, id limit $4)` + rowsOfDue
	selectWait    = `select retry_at - now()` + scheduled + `order by retry_at limit 1`

	selectUnreadable = `
		with due as (
			select id from unnest(array['undecodable', 'no_identity']) wanted, lateral (
				select id from {schema}.quarantine where` + byKey + `and reason = wanted and id > $6 and id <= $7 order by id limit $4) q
			order by id limit $4)` + rowsOfDue
)

// Retries returns the failed rows whose time has come, the earliest first, within a
// count and about so many bytes. With early, their time need not have come.
func (s *Store) Retries(ctx context.Context, tx pgx.Tx, key Key, count, bytes int, early bool) ([]Quarantined, error) {
	return s.readRows(ctx, tx, selectRetries, key.Consumer, key.Topic, key.Partition, count, bytes, early)
}

// NextRetry returns how long it is until [Store.Retries] has a row, if it will have one.
func (s *Store) NextRetry(ctx context.Context, tx pgx.Tx, key Key) (wait time.Duration, found bool, err error) {
	return s.readWait(ctx, tx, selectWait, key)
}

func (s *Store) readWait(ctx context.Context, tx pgx.Tx, statement string, key Key) (wait time.Duration, found bool, err error) {
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(statement), key.Consumer, key.Topic, key.Partition).Query(func(rows pgx.Rows) error {
			if found = rows.Next(); !found {
				return nil
			}
			return rows.Scan(&wait)
		})
	})
	err = tx.SendBatch(ctx, &batch).Close()
	return wait, found, err
}

// QueueRetryNow ends the waits of a partition's failed messages.
func (s *Store) QueueRetryNow(batch *pgx.Batch, key Key) {
	batch.Queue(s.schema.SQL(`update {schema}.quarantine set retry_at = now() where`+byKey+`and reason = 'failed' and retry_at > now()`),
		key.Consumer, key.Topic, key.Partition)
}

// Unreadable returns rows that could not be decoded or identified, oldest first,
// within a count and about so many bytes. Their IDs are above after, and at most last.
func (s *Store) Unreadable(ctx context.Context, tx pgx.Tx, key Key, count, bytes int, after, last int64) ([]Quarantined, error) {
	return s.readRows(ctx, tx, selectUnreadable, key.Consumer, key.Topic, key.Partition, count, bytes, after, last)
}
