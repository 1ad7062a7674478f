package positionstore

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

// Reason is why a record is in quarantine.
type Reason string

// A conflict never holds its key. Whether the others do is in [Quarantined.Holds].
const (
	NoIdentity  Reason = "no_identity"
	Undecodable Reason = "undecodable"
	Conflict    Reason = "conflict"
	Failed      Reason = "failed"
	Held        Reason = "held"
	Postponed   Reason = "postponed"
)

// KeyHash is stored in place of a record's key, which can be too long to index.
type KeyHash = [sha256.Size]byte

// HashKey must not be given a null key: records without a key are never held.
func HashKey(key []byte) KeyHash { return sha256.Sum256(key) }

// Record is what quarantine keeps of a Kafka record, besides its topic and partition.
type Record struct {
	Offset      int64
	LeaderEpoch int32
	Timestamp   time.Time
	Key, Value  []byte
	Headers     []RecordHeader
}

// RecordHeader is one of a record's headers, whose keys need not differ.
type RecordHeader struct {
	Key   string
	Value []byte
}

// Quarantined is a row of quarantine.
type Quarantined struct {
	// ID is 0 until the row is stored.
	ID     int64
	Record Record
	// TopicID is that of the topic which the record came from. It is only read: a row is stored with its position's.
	TopicID uuid.UUID
	// Identity is zero if the record has none.
	Identity identity.Identity
	// PayloadHash is what its receipt would have, or nil if it was not decoded.
	PayloadHash []byte
	Reason      Reason
	Cause       string
	Attempts    int
	// Holds makes later records of the key wait.
	Holds bool
	// Errors, newest first, and Retry are for a record that has failed. They are written, and never read back here.
	Errors []Failure
	Retry  Schedule
	// PostponedUntil is by this process's clock. It too is only written.
	PostponedUntil time.Time
}

const (
	// A record that is read again after a seek keeps its row, and so its order among the rows of its key.
	insertQuarantined = `
		insert into {schema}.quarantine as q (consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers,
			timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, errors, failed_at, postponed_at, retry_at, payload_hash)
		values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, nullif($11, ''), $12, nullif($13, ''), $14, $15, $16, $17, nullif($18, '')::jsonb,
			case when $14 = 'failed' then now() end, case when $14 = 'postponed' then now() end,
			case when $14 = 'postponed' then clock_timestamp() + $21::interval when $19::interval > '0' and $19 <= $20::interval then now() + $19 end, $22)
		on conflict (consumer, topic, partition, "offset", topic_id, leader_epoch) do update set
			reason = case when q.holds is null then excluded.reason else q.reason end,
			cause = case when q.holds is null then excluded.cause else q.cause end,
			retry_at = case when q.holds is null then excluded.retry_at else q.retry_at end,
			postponed_at = coalesce(q.postponed_at, excluded.postponed_at),
			failed_at = coalesce(q.failed_at, excluded.failed_at), holds = coalesce(q.holds, excluded.holds)
		returning id`
	// A postponement ends a run of failures, so that its wait does not count against the period of retries.
	updateQuarantined = `
		update {schema}.quarantine set tenant = nullif($2, ''), source = $3, message_id = nullif($4, ''),
			reason = $5, cause = $6, attempts = attempts + $7, holds = $8, retry = false, payload_hash = $15,
			errors = coalesce(jsonb_path_query_array(nullif($9, '')::jsonb || coalesce(errors, '[]'), '$[0 to $n - 1]', jsonb_build_object('n', $10::integer)), errors),
			failed_at = case $5 when 'failed' then coalesce(failed_at, now()) when 'postponed' then null else failed_at end,
			postponed_at = coalesce(postponed_at, case when $5 = 'postponed' then now() end),
			retry_at = case when $5 = 'postponed' then clock_timestamp() + $14::interval else (
				select now() + wait
				from coalesce(now() - failed_at, '0') age, greatest($11::interval, least($11 + age / 2, $13::interval)) wait
				where $11 > '0' and age + wait <= $12::interval) end
		where id = $1`
	selectHeld = `
		select hash from unnest($4::bytea[]) hash
		where (select true from {schema}.quarantine where` + byKey + `and holds = hash limit 1)`

	// A row is due if it is marked for retry or is only held, and no earlier row of
	// its key still waits for an operator or a time. The first branch finds the rows that hold
	// a key, whose number MaxHeld bounds. The second finds marked rows that hold
	// none. Of those, only a conflict that was not edited may pass an earlier row of its key.
	selectDue = `
		with due as (
			select id from (
				select id, bool_or(reason <> 'held' and not retry) over (partition by holds order by id) as blocked
				from {schema}.quarantine where` + byKey + `and holds is not null) lines
			where not blocked
			union all (
				select id from {schema}.quarantine q
				where` + byKey + `and retry and holds is null and (reason = 'conflict' and edits = 0 or (
					select true from {schema}.quarantine
					where` + byKey + `and holds = sha256(q.key) and id < q.id and reason <> 'held' and not retry limit 1) is null)
				order by id limit $4)
			order by id limit $4)` + rowsOfDue

	// rowsOfDue reads the rows that "due" lists, in its order, until they have $5 bytes.
	// Of a row that is over both $5 and 2 MiB it gives the size, and not the content.
	rowsOfDue = `
		select id, topic_id, "offset", leader_epoch, case when fits then key end, case when fits then value end, case when fits then headers end,
			timestamp_ms, holds is not null, case when fits then 0 else size end
		from (
			select q.*, n, size <= greatest($5::bigint, 2 << 20) as fits,
				sum(size) over (order by n rows between unbounded preceding and 1 preceding) as bytes_before
			from unnest(array(table due)) with ordinality due (id, n),
				lateral (select *, ` + rowSize + headersCost + ` as size from {schema}.quarantine where id = due.id limit 1) q) sized
		where coalesce(bytes_before, 0) < $5 order by n`
	// As when it was fetched, each header after the 32nd counts for the memory that decoding it takes.
	headersCost = ` + 128 * greatest(cardinality(headers) - 64, 0)`
	// Headers that are stored compressed must be measured one by one.
	rowSize = `coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0) +
		case when pg_column_compression(headers) is null then pg_column_size(headers) else (select sum(octet_length(part)) from unnest(headers) part) end`
)

// QueueQuarantine stores each record and sets its ID, or updates it if it has one.
func (s *Store) QueueQuarantine(batch *pgx.Batch, p *Position, records []*Quarantined) {
	if len(records) == 0 {
		return
	}
	pg.Indexed(batch, func() {
		for _, q := range records {
			s.queueRecord(batch, p, q)
		}
	})
}

func (s *Store) queueRecord(batch *pgx.Batch, p *Position, q *Quarantined) {
	var holds []byte
	if q.Holds {
		hash := HashKey(q.Record.Key)
		holds = hash[:]
	}
	var errors []byte
	if len(q.Errors) > 0 {
		errors, _ = json.Marshal(q.Errors) // their text is escaped, so it is valid UTF-8
	}
	id, r := q.Identity, &q.Record
	if q.ID != 0 {
		batch.Queue(s.schema.SQL(updateQuarantined), q.ID, id.Tenant, id.Source, id.MessageID, string(q.Reason), q.Cause, q.Attempts, holds,
			string(errors), KeptErrors, q.Retry.Interval, q.Retry.Period, MaxRetryWait, q.remainingWait(), q.PayloadHash)
		return
	}
	headers := make([][]byte, 0, 2*len(r.Headers))
	for _, header := range r.Headers {
		headers = append(headers, []byte(header.Key), header.Value)
	}
	batch.Queue(s.schema.SQL(insertQuarantined), p.Consumer, p.Topic, p.Partition, p.TopicID, r.Offset, r.LeaderEpoch,
		r.Key, r.Value, headers, r.Timestamp.UnixMilli(), id.Tenant, id.Source, id.MessageID, string(q.Reason), q.Cause, q.Attempts, holds,
		string(errors), q.Retry.Interval, q.Retry.Period, q.remainingWait(), q.PayloadHash,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&q.ID) })
}

// QueueResolve deletes the rows of records that were replayed and need not stay.
func (s *Store) QueueResolve(batch *pgx.Batch, ids []int64) {
	if len(ids) > 0 {
		pg.Indexed(batch, func() { batch.Queue(s.schema.SQL(`delete from {schema}.quarantine where id = any($1)`), ids) })
	}
}

// HeldKeys returns those of the keys that a row in quarantine holds.
func (s *Store) HeldKeys(ctx context.Context, tx pgx.Tx, key Key, keys map[KeyHash]bool) (map[KeyHash]bool, error) {
	hashes := make([][]byte, 0, len(keys))
	for hash := range keys {
		hashes = append(hashes, hash[:])
	}
	held := map[KeyHash]bool{}
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(selectHeld), key.Consumer, key.Topic, key.Partition, hashes).Query(func(rows pgx.Rows) error {
			var hash []byte
			_, err := pgx.ForEachRow(rows, []any{&hash}, func() error {
				held[KeyHash(hash)] = true
				return nil
			})
			return err
		})
	})
	return held, tx.SendBatch(ctx, &batch).Close()
}

// Due returns the rows to replay next, oldest first, within a count and about so many bytes.
func (s *Store) Due(ctx context.Context, tx pgx.Tx, key Key, count, bytes int) ([]Quarantined, error) {
	return s.readRows(ctx, tx, selectDue, key.Consumer, key.Topic, key.Partition, count, bytes)
}

// LargeRowError says that the next row is read only if the bytes asked for are at least its Size.
type LargeRowError struct{ Size int }

func (e LargeRowError) Error() string {
	return fmt.Sprintf("the next quarantine row has %d bytes", e.Size)
}

// readRows runs a statement that ends in rowsOfDue. It fails with a [LargeRowError] if the first row is large.
func (s *Store) readRows(ctx context.Context, tx pgx.Tx, statement string, args ...any) (due []Quarantined, err error) {
	var large LargeRowError
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(statement), args...).Query(func(rows pgx.Rows) (err error) {
			for large.Size == 0 && err == nil && rows.Next() {
				var q Quarantined
				if q, large.Size, err = scanDue(rows); large.Size == 0 {
					due = append(due, q)
				}
			}
			return err
		})
	})
	if err = tx.SendBatch(ctx, &batch).Close(); err == nil && len(due) == 0 && large.Size > 0 {
		return nil, large
	}
	return due, err
}

func scanDue(row pgx.CollectableRow) (q Quarantined, tooLarge int, err error) {
	r := &q.Record
	var headers [][]byte
	var timestamp int64
	err = row.Scan(&q.ID, &q.TopicID, &r.Offset, &r.LeaderEpoch, &r.Key, &r.Value, &headers, &timestamp, &q.Holds, &tooLarge)
	r.Timestamp = time.UnixMilli(timestamp)
	r.Headers = recordHeaders(headers)
	return q, tooLarge, err
}
