package positionstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	postponed           = ` from {schema}.quarantine q where` + byKey + `and reason = 'postponed' and` + firstOfKey
	selectResumable     = `with due as (select id` + postponed + `and retry_at <= now() order by retry_at, id limit $4)` + rowsOfDue
	selectResumableWait = `select retry_at - clock_timestamp()` + postponed + `and retry_at is not null order by retry_at limit 1`
)

// Resumable returns the postponed rows whose wait is over, the earliest first, within a count and about so many bytes.
func (s *Store) Resumable(ctx context.Context, tx pgx.Tx, key Key, count, bytes int) ([]Quarantined, error) {
	return s.readRows(ctx, tx, selectResumable, key.Consumer, key.Topic, key.Partition, count, bytes)
}

// NextResumable returns how long it is until [Store.Resumable] has a row, if it will have one.
func (s *Store) NextResumable(ctx context.Context, tx pgx.Tx, key Key) (wait time.Duration, found bool, err error) {
	return s.readWait(ctx, tx, selectResumableWait, key)
}

// remainingWait is stored in place of a time, since the database's clock may differ from
// this one. It rounds up to PostgreSQL's precision, so that the message never runs early.
func (q *Quarantined) remainingWait() time.Duration {
	return max(time.Until(q.PostponedUntil), 0) + time.Microsecond
}
