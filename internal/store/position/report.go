package positionstore

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// Reasons are all that a record can be in quarantine for, in the order in which they are listed.
var Reasons = [...]Reason{Failed, Postponed, Held, Undecodable, NoIdentity, Conflict}

// NullBytes is base64 in JSON, and keeps null apart from empty as Kafka does.
type NullBytes []byte

// MarshalJSON writes nil as null.
func (b NullBytes) MarshalJSON() ([]byte, error) {
	return json.Marshal([]byte(b), json.FormatNilSliceAsNull(true))
}

// RecordSummary is a quarantined record without its value and headers.
type RecordSummary struct {
	ID            int64     `json:"id"`
	Consumer      string    `json:"consumer"`
	Topic         string    `json:"topic"`
	Partition     int32     `json:"partition"`
	Offset        int64     `json:"offset"`
	Key           NullBytes `json:"key_base64"`
	Tenant        string    `json:"tenant,omitzero"`
	Source        string    `json:"source,omitzero"`
	MessageID     string    `json:"message_id,omitzero"`
	Reason        Reason    `json:"reason"`
	Cause         string    `json:"cause"`
	CauseID       CauseID   `json:"cause_id,omitzero"`
	Attempts      int       `json:"attempts"`
	Retry         bool      `json:"marked_for_retry"`
	QuarantinedAt time.Time `json:"quarantined_at"`
	// NextRetry is when the worker will try it again with no operator, or nil if it will not.
	NextRetry *time.Time `json:"next_retry"`
	// PostponedSince is when a message that is postponed now was first postponed.
	PostponedSince *time.Time `json:"postponed_since,omitzero"`
	// Edits is how often an operator has changed its value or headers.
	Edits int `json:"edits"`
}

// RecordDetail is all that is stored of a quarantined record.
type RecordDetail struct {
	RecordSummary
	Value     NullBytes     `json:"value_base64"`
	Headers   []ShownHeader `json:"headers"`
	Timestamp time.Time     `json:"timestamp"`
	// Errors are the handler's last, newest first.
	Errors []Failure `json:"errors"`
	// Behind counts the later records of its key that wait for it.
	Behind int64 `json:"holds"`
	// WaitsFor is the ID of the first record of its key, or 0 if none is before it.
	WaitsFor int64 `json:"waits_for,omitzero"`
}

// ShownHeader is a Kafka header in the form that reports give it.
type ShownHeader struct {
	Name  string    `json:"name"`
	Value NullBytes `json:"value_base64"`
}

// RecordFilter chooses quarantined records. A zero field matches all.
type RecordFilter struct {
	IDs       []int64
	Consumer  string
	Topic     string
	Partition *int32
	Key       string
	Tenant    string
	MessageID string
	Reasons   []Reason
	// Cause must occur in the record's cause, in any case.
	Cause        string
	CauseID      CauseID
	Since, Until *time.Time
	// MaxID leaves out the records that came after that one.
	MaxID int64
}

// MatchesAll reports whether no field is set.
func (f RecordFilter) MatchesAll() bool {
	return len(f.IDs)+len(f.Reasons) == 0 && f.Consumer+f.Topic+f.Key+f.Tenant+f.MessageID+f.Cause == "" &&
		f.Partition == nil && f.Since == nil && f.Until == nil && f.CauseID == 0
}

// matchesFilter takes the first 13 of [RecordFilter.arguments].
const matchesFilter = `
	($1::bigint[] is null or id = any($1)) and ($2::bigint = 0 or id <= $2)
	and ($3 = '' or consumer = $3) and ($4 = '' or topic = $4) and ($5::integer is null or partition = $5)
	and ($6 = ''::bytea or key = $6) and ($7 = '' or tenant = $7) and ($8 = '' or message_id = $8)
	and ($9::text[] is null or reason = any($9)) and ($10 = '' or strpos(lower(cause), lower($10)) > 0)
	and ($11::timestamptz is null or quarantined_at >= $11) and ($12::timestamptz is null or quarantined_at < $12)
	and ($13::bigint = 0 or cause_id = $13) `

// arguments leave the statement unprepared, so that it is planned for the filters that are set.
func (f RecordFilter) arguments(more ...any) []any {
	// The statement takes null, not an empty array, to match all.
	ids := append([]int64(nil), f.IDs...)
	return append([]any{
		pgx.QueryExecModeExec, ids, f.MaxID, f.Consumer, f.Topic, f.Partition, append([]byte{}, f.Key...), f.Tenant, f.MessageID,
		reasonNames(f.Reasons), f.Cause, f.Since, f.Until, int64(f.CauseID),
	}, more...)
}

const (
	// RecordsPerPage is the most that [Store.Records] reads with one statement.
	RecordsPerPage = 2000
	// keyBytesPerPage ends a page sooner, since a key can be as long as a record.
	keyBytesPerPage = 4 << 20
)

const (
	summaryColumns = `
		id, consumer, topic, partition, "offset", key, coalesce(tenant, ''), coalesce(source, ''), coalesce(message_id, ''),
		reason, cause, coalesce(cause_id, 0), attempts, retry, quarantined_at, case when reason in ('failed', 'postponed') then retry_at end,
		case when reason = 'postponed' then postponed_at end, edits `
	// These choose a page. Given an equality, the planner expects matches all through the table, and filters the primary key.
	// A flood that came late then has it read every earlier row. So the last two ask for a range, in an order that only their index has.
	selectMatches = `select id from {schema}.quarantine where` + matchesFilter + `and id > $14 order by id limit $15`
	selectOfCause = `
		select id from {schema}.quarantine where` + matchesFilter + `and (cause_id, id) > ($17, $14) and cause_id <= $17 order by cause_id, id limit $15`
	selectOfReasons = `
		with recursive consumers as (
			select min(consumer) as name from {schema}.quarantine
			union all select (select min(consumer) from {schema}.quarantine where consumer > name) from consumers where name is not null)
		select id from consumers, (select distinct unnest($17::text[]) as wanted) reasons, lateral (
			select id from {schema}.quarantine where` + matchesFilter + `and consumer = name and (reason, id) > (wanted, $14) and reason <= wanted
			order by reason, id limit $15) q
		where $18 in ('', name) order by id limit $15`

	selectIDs = `select id, reason from {schema}.quarantine where` + matchesFilter + `order by id`
	// selectSummaries follows a "page" of IDs.
	selectSummaries = `select` + summaryColumns + `from (
			select *, sum(octet_length(key)) over (order by id rows between unbounded preceding and 1 preceding) as bytes_before
			from {schema}.quarantine where id = any(array(table page))) sized
		where coalesce(bytes_before, 0) < $16 order by id`
	selectDetail = `select` + summaryColumns + `, value, headers, timestamp_ms, coalesce(errors, '[]'),
			(select count(*) from {schema}.quarantine o where ` + holdsSameKey + ` and o.id > q.id),
			(select coalesce(min(id), 0) from {schema}.quarantine o where ` + holdsSameKey + ` and o.id < q.id)
		from {schema}.quarantine q where id = $1`
	holdsSameKey = `(o.consumer, o.topic, o.partition, o.holds) = (q.consumer, q.topic, q.partition, q.holds)`
)

// Records yields the matches that have an ID above after, in order. It reads in
// pages, so that a slow reader holds no snapshot open.
func (s *Store) Records(ctx context.Context, db Session, filter RecordFilter, after int64) iter.Seq2[RecordSummary, error] {
	return s.RecordsInSteps(ctx, db, filter, after, RecordsPerPage)
}

// RecordsInSteps is [Store.Records] for a reader that wants only so many.
func (s *Store) RecordsInSteps(ctx context.Context, db Session, filter RecordFilter, after int64, step int) iter.Seq2[RecordSummary, error] {
	return func(yield func(RecordSummary, error) bool) {
		for last := after; ; {
			page, err := s.recordsAfter(ctx, db, filter, last, step)
			if err != nil {
				yield(RecordSummary{}, err)
				return
			}
			keyBytes := 0
			for _, record := range page {
				keyBytes += len(record.Key)
				if last = record.ID; !yield(record, nil) {
					return
				}
			}
			if len(page) < step && keyBytes < keyBytesPerPage {
				return
			}
		}
	}
}

func (s *Store) recordsAfter(ctx context.Context, db Session, f RecordFilter, after int64, limit int) ([]RecordSummary, error) {
	summariesOf := func(page string) string { return s.schema.SQL(`with page as (` + page + `) ` + selectSummaries) }
	switch rest := f; {
	case len(f.IDs) > 0, f.MessageID != "", f.Key != "", f.Tenant != "", f.Cause != "": // these decide the plan
	case f.CauseID != 0:
		rest.CauseID = 0
		return collectInIndexOrder[RecordSummary](ctx, db, summariesOf(selectOfCause), rest.arguments(after, limit, keyBytesPerPage, int64(f.CauseID))...)
	case f.Topic != "", f.Partition != nil: // quarantine_by_reason lacks these
	case f.Consumer != "", len(f.Reasons) > 0:
		if rest.Consumer, rest.Reasons = "", nil; len(f.Reasons) == 0 {
			f.Reasons = Reasons[:]
		}
		return collectInIndexOrder[RecordSummary](ctx, db, summariesOf(selectOfReasons),
			rest.arguments(after, limit, keyBytesPerPage, reasonNames(f.Reasons), f.Consumer)...)
	}
	rows, _ := db.Query(ctx, summariesOf(selectMatches), f.arguments(after, limit, keyBytesPerPage)...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[RecordSummary])
}

// Session is a pool or a transaction.
type Session interface {
	pg.Querier
	Begin(context.Context) (pgx.Tx, error)
}

// collectInIndexOrder is for a statement that reads the start of an index's range. Without statistics, as
// just after a flood, the planner would sort the whole range. With them, it would spend a second on compiling.
func collectInIndexOrder[Row any](ctx context.Context, db Session, statement string, args ...any) ([]Row, error) {
	tx, err := db.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback(ctx)
	if _, err := tx.Exec(ctx, `select
		set_config('enable_sort', 'off', true), set_config('enable_incremental_sort', 'off', true), set_config('jit', 'off', true)`); err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, statement, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
}

// MatchingIDs returns the IDs of all the matches at one moment, in order, and their count for each reason.
func (s *Store) MatchingIDs(ctx context.Context, db pg.Querier, filter RecordFilter) (ids []int64, byReason map[Reason]int, err error) {
	var id int64
	var reason string
	byReason = map[Reason]int{}
	rows, _ := db.Query(ctx, s.schema.SQL(selectIDs), filter.arguments()...)
	_, err = pgx.ForEachRow(rows, []any{&id, &reason}, func() error {
		ids = append(ids, id)
		byReason[Reason(reason)]++
		return nil
	})
	return ids, byReason, err
}

// Detail returns the quarantined record that has the ID.
func (s *Store) Detail(ctx context.Context, db pg.Querier, id int64) (record RecordDetail, found bool, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectDetail), id)
	if record, err = pgx.CollectOneRow(rows, scanDetail); errors.Is(err, pgx.ErrNoRows) {
		return record, false, nil
	}
	return record, err == nil, err
}

func scanDetail(row pgx.CollectableRow) (r RecordDetail, err error) {
	var headers [][]byte
	var timestamp int64
	err = row.Scan(&r.ID, &r.Consumer, &r.Topic, &r.Partition, &r.Offset, &r.Key, &r.Tenant, &r.Source, &r.MessageID,
		&r.Reason, &r.Cause, &r.CauseID, &r.Attempts, &r.Retry, &r.QuarantinedAt, &r.NextRetry, &r.PostponedSince, &r.Edits,
		&r.Value, &headers, &timestamp, &r.Errors, &r.Behind, &r.WaitsFor)
	// JSON has no form for a year past 9999, which a producer can write.
	if r.Timestamp = time.UnixMilli(timestamp).UTC(); r.Timestamp.Year() < 0 || r.Timestamp.Year() > 9999 {
		r.Timestamp = time.Time{}
	}
	r.Headers = AppendShownHeaders(r.Headers, headers)
	return r, err
}

// AppendShownHeaders takes headers as they are stored: name, value, name, value...
func AppendShownHeaders(shown []ShownHeader, stored [][]byte) []ShownHeader {
	for pair := range slices.Chunk(stored, 2) {
		shown = append(shown, ShownHeader{Name: string(pair[0]), Value: pair[len(pair)-1]})
	}
	return shown
}
