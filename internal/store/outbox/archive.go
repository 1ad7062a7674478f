package outboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// archiveEnd is the byte at which the next row starts.
	archiveEnd = `coalesce((select start_byte + size from {schema}.outbox_archive order by start_byte desc limit 1), 0)`
	// archiveStart is the first byte that is within the archive's size.
	archiveStart = `(` + archiveEnd + ` - (select archive_size from {schema}.relay_lease))`

	// This ends a statement that has inserted a delivery record as "delivery", and selects its
	// records as "batch". A row counts for its bytes, what TOAST adds, and its index entries.
	insertArchive = `
		insert into {schema}.outbox_archive (delivered_at, delivery, start_byte, size, records)
		select delivered_at, id, ` + archiveEnd + `, octet_length(records) + octet_length(records) / 25 + 150, records
		from delivery, batch where records is not null`
	// This removes the rows that the newest has pushed out. Its lower bound keeps
	// it from stepping over the index entries of all that were removed before.
	trimArchive = `
		delete from {schema}.outbox_archive
		where start_byte < ` + archiveStart + `
			and start_byte >= ` + archiveStart + ` - (select size from {schema}.outbox_archive order by start_byte desc limit 1)`

	// A step removes up to 1,000 rows and 32 MB, plus one row.
	pruneArchive = `
		with oldest as (select start_byte, delivered_at from {schema}.outbox_archive order by start_byte limit 1000)
		delete from {schema}.outbox_archive where start_byte = any(array(
			select start_byte from oldest
			where start_byte < (select min(start_byte) from oldest) + 32000000
				and (start_byte < ` + archiveStart + ` or delivered_at < ` + retainedSince + `)))`

	updateArchiveSize = `update {schema}.relay_lease set archive_size = coalesce($1, archive_size) returning archive_size`
	selectArchive     = `
		select oldest.delivered_at, coalesce(` + archiveEnd + ` - oldest.start_byte, 0), archive_size
		from {schema}.relay_lease left join (select delivered_at, start_byte from {schema}.outbox_archive order by start_byte limit 1) oldest on true`
)

// ArchiveStatus says how much the archive holds.
type ArchiveStatus struct {
	// Since is when its oldest events were delivered, or nil if it is empty.
	Since *time.Time `json:"since"`
	Bytes int64      `json:"bytes"`
	// Limit is the most bytes that it keeps. At 0 it is off.
	Limit int64 `json:"limit_bytes"`
}

// SetArchiveSize stores the archive's size, unless that is nil, and returns the stored one.
func (l *Lease) SetArchiveSize(ctx context.Context, size *int64) (stored int64, err error) {
	err = l.fenced(ctx, func(batch *pgx.Batch) { batch.Queue(l.schema.SQL(updateArchiveSize), size).QueryRow(scanInto(&stored)) })
	return stored, err
}

// pruneArchive removes what has passed the retention, or is beyond a size that was lowered.
func (q *Queue) pruneArchive(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		err = q.transact(ctx, func(batch *pgx.Batch) {
			batch.Queue(`select ` + pg.ByIndex)
			noteMatched(batch.Queue(q.schema.SQL(pruneArchive)), &more)
		})
	}
	return err
}
