package positionstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// Usage is what one partition has in quarantine. Its worker counts it now and
// then and adds to it in between, so that neither a batch nor a scrape has to count.
type Usage struct {
	// byReason and lastID, the newest row that was counted, are in the order of [Reasons].
	byReason, lastID [len(Reasons)]int64
	// Retrying is how many of the failed records have an automatic retry.
	Retrying int64
	// PostponedSince is the first postponement of the oldest postponed message, by this process's clock. It is zero if there is none.
	PostponedSince time.Time
	// Records and Bytes are the totals. Bytes is of keys, values and headers, before compression.
	Records, Bytes int64
}

// LastUnreadable returns the ID of the newest counted row that could not be decoded or identified, or 0.
func (u *Usage) LastUnreadable() int64 {
	return max(u.lastID[slices.Index(Reasons[:], Undecodable)], u.lastID[slices.Index(Reasons[:], NoIdentity)])
}

// Of returns how many records are there for the reason.
func (u *Usage) Of(reason Reason) int64 { return u.byReason[slices.Index(Reasons[:], reason)] }

// Add counts a new row.
func (u *Usage) Add(q *Quarantined) {
	u.byReason[slices.Index(Reasons[:], q.Reason)]++
	if q.Retry.Interval > 0 && q.Retry.Interval <= q.Retry.Period {
		u.Retrying++
	}
	if q.Reason == Postponed {
		u.notePostponed(time.Now())
	}
	u.Records++
	u.Bytes += int64(len(q.Record.Key) + len(q.Record.Value))
	for _, header := range q.Record.Headers {
		u.Bytes += int64(len(header.Key) + len(header.Value))
	}
}

func (u *Usage) notePostponed(since time.Time) {
	if u.PostponedSince.IsZero() || since.Before(u.PostponedSince) {
		u.PostponedSince = since
	}
}

const (
	// usagePage is how many rows of each reason one statement counts.
	usagePage = 20_000

	countPage = `
		select n - 1, page.* from unnest($4::text[], $5::bigint[]) with ordinality wanted (reason, after, n), lateral (
			select count(*), count(retry_at) filter (where reason = 'failed'), coalesce(sum(size), 0)::bigint, coalesce(max(id), after),
				now() - min(postponed_at) filter (where reason = 'postponed')
			from (
				select id, reason, retry_at, postponed_at, ` + rowSize + ` as size from {schema}.quarantine
				where` + byKey + `and reason = wanted.reason and id > after order by id limit $6) q) page`
)

// CountMore adds the next rows of a partition's quarantine to u, which starts as zero,
// and reports whether there may be more. No statement takes long, however many there are.
func (s *Store) CountMore(ctx context.Context, tx pgx.Tx, key Key, u *Usage) (more bool, err error) {
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(countPage), key.Consumer, key.Topic, key.Partition, reasonNames(Reasons[:]), u.lastID[:], usagePage).Query(func(rows pgx.Rows) error {
			var reason int
			var records, retrying, bytes, last int64
			var postponedFor *time.Duration
			_, err := pgx.ForEachRow(rows, []any{&reason, &records, &retrying, &bytes, &last, &postponedFor}, func() error {
				if postponedFor != nil {
					u.notePostponed(time.Now().Add(-*postponedFor))
				}
				u.byReason[reason], u.lastID[reason], more = u.byReason[reason]+records, last, more || records == usagePage
				u.Retrying, u.Records, u.Bytes = u.Retrying+retrying, u.Records+records, u.Bytes+bytes
				return nil
			})
			return err
		})
	})
	err = tx.SendBatch(ctx, &batch).Close()
	return more, err
}

// CountHeld counts the rows that hold a key.
func (s *Store) CountHeld(ctx context.Context, tx pgx.Tx, key Key) (count int64, err error) {
	err = tx.QueryRow(ctx, s.schema.SQL(`select count(*) from {schema}.quarantine where`+byKey+`and holds is not null`),
		key.Consumer, key.Topic, key.Partition).Scan(&count)
	return count, err
}

// ReasonCount is how many of a consumer's records are in quarantine for a reason.
type ReasonCount struct {
	Consumer string `json:"consumer"`
	Reason   Reason `json:"reason"`
	Records  int64  `json:"records"`
	// AtLeast says that counting stopped early.
	AtLeast bool `json:"at_least,omitzero"`
	// Retrying is how many of them have an automatic retry. The times are about those, or about postponed ones.
	Retrying       int64      `json:"retrying,omitzero"`
	NextRetry      *time.Time `json:"next_retry,omitzero"`
	FailingSince   *time.Time `json:"failing_since,omitzero"`
	PostponedSince *time.Time `json:"postponed_since,omitzero"`
}

// String gives "3 failed", or "100000+ held".
func (c ReasonCount) String() string {
	if c.AtLeast {
		return fmt.Sprintf("%d+ %s", c.Records, c.Reason)
	}
	return fmt.Sprintf("%d %s", c.Records, c.Reason)
}

const (
	// reasonCountLimit applies to each consumer and reason, so that a flood of one kind hides no other.
	reasonCountLimit = 100_000

	// As in [selectOfReasons], the order keeps the planner to quarantine_by_reason, which reads no more rows than it counts.
	countByReason = `
		select c.consumer, r.reason, q.records, q.records >= $2, q.retrying, q.next_retry, q.failing_since, q.postponed_since
		from (select distinct consumer from {schema}.consumer_position) c, unnest($1::text[]) r (reason), lateral (
			select count(*) as records, count(retry_at) filter (where reason = 'failed') as retrying,
				min(retry_at) filter (where reason in ('failed', 'postponed')) as next_retry,
				min(coalesce(failed_at, retry_at)) filter (where reason = 'failed' and retry_at is not null) as failing_since,
				min(coalesce(postponed_at, quarantined_at)) filter (where reason = 'postponed') as postponed_since
			from (
				select reason, retry_at, failed_at, postponed_at, quarantined_at from {schema}.quarantine
				where consumer = c.consumer and (reason, id) > (r.reason, 0) and reason <= r.reason order by reason, id limit $2) q) q
		where q.records > 0 order by 1, 2`
)

// CountByReason sums up every consumer's quarantine, quickly however large it is.
func (s *Store) CountByReason(ctx context.Context, db Session) ([]ReasonCount, error) {
	return collectInIndexOrder[ReasonCount](ctx, db, s.schema.SQL(countByReason), reasonNames(Reasons[:]), reasonCountLimit)
}

// reasonNames returns nil for none.
func reasonNames(reasons []Reason) (names []string) {
	for _, reason := range reasons {
		names = append(names, string(reason))
	}
	return names
}
