package timerstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// CountLimit is how many timers [Store.Status] counts.
const CountLimit = 100_000

// Status is the timers at a glance.
type Status struct {
	// Waiting counts all that have not fired. Estimated says that it comes from PostgreSQL's statistics.
	Waiting   int64 `json:"waiting"`
	Estimated bool  `json:"estimated"`
	// Overdue counts those whose time has come, and stops at [CountLimit].
	Overdue int64 `json:"overdue"`
	// LatenessSeconds is the longest that one of them has been due.
	LatenessSeconds float64 `json:"lateness_seconds"`
	// NextDue is nil if none waits.
	NextDue *time.Time `json:"next_due"`
}

// Lateness is LatenessSeconds.
func (s Status) Lateness() time.Duration {
	return time.Duration(s.LatenessSeconds * float64(time.Second))
}

const selectStatus = `select waiting, estimated, overdue, extract(epoch from lateness)::float8, next_due from {schema}.count_timers($1)`

// Status is quick however many timers wait, and needs no right on their table.
func (s *Store) Status(ctx context.Context, db pg.Querier) (Status, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectStatus), CountLimit)
	return pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[Status])
}

// Summary is a waiting timer without its event's value and headers.
type Summary struct {
	Tenant      string    `json:"tenant"`
	Name        string    `json:"name"`
	DueAt       time.Time `json:"due_at"`
	ScheduledAt time.Time `json:"scheduled_at"`
	EventID     string    `json:"event_id"`
	Type        string    `json:"type"`
	Topic       string    `json:"topic"`
	// Key has at most the first 1,024 bytes, except in a [Detail].
	Key          positionstore.NullBytes `json:"key_base64"`
	KeyTruncated bool                    `json:"key_truncated,omitzero"`
}

// Detail is all that is stored of a timer.
type Detail struct {
	Summary
	Value       positionstore.NullBytes     `json:"value_base64"`
	Headers     []positionstore.ShownHeader `json:"headers"`
	Source      string                      `json:"source,omitzero"`
	ContentType string                      `json:"content_type,omitzero"`
	TraceParent string                      `json:"trace_parent,omitzero"`
	// Consumer and MessageID name the message or request that scheduled it from Go, while that has a receipt.
	Consumer  string `json:"consumer,omitzero"`
	MessageID string `json:"message_id,omitzero"`
}

// Filter chooses timers. A zero field matches all.
type Filter struct {
	Tenant string
	// Prefix is the start of the name.
	Prefix     string
	Topic, Key string
	Overdue    bool
}

// SummaryColumns are those of the timer t that make a [Summary].
const SummaryColumns = ` t.tenant, t.name, t.due_at, t.scheduled_at, t.id, t.type, t.topic, substring(t.key for 1024), coalesce(octet_length(t.key) > 1024, false) `

const (
	selectSummaries = `select` + SummaryColumns + `from {schema}.timer t where `
	matchesFilter   = `($1 = '' or tenant = $1) and ($2 = '' or starts_with(name, $2)) and ($3 = '' or topic = $3)
		and ($4 = ''::bytea or key = $4) and (not $5 or due_at <= now())`
	selectMatches = selectSummaries + matchesFilter + ` order by due_at, scheduled_at limit $6`
	selectDetail  = `
		select t.tenant, name, due_at, scheduled_at, id, type, topic, key, value, headers,
			coalesce(t.source, ''), coalesce(content_type, ''), coalesce(trace_parent, ''), coalesce(consumer, ''), coalesce(message_id, '')
		from {schema}.timer t left join {schema}.consumer_inbox i on (i.batch, i.slot) = (t.inbox_batch, t.inbox_slot)
		where t.tenant = $1 and name = $2`
)

// List returns up to limit matches, in the order in which they will fire.
func (s *Store) List(ctx context.Context, db pg.Querier, f Filter, limit int) ([]Summary, error) {
	// Unprepared, so that it is planned for the filters that are set.
	rows, _ := db.Query(ctx, s.schema.SQL(selectMatches), pgx.QueryExecModeExec, f.Tenant, f.Prefix, f.Topic, append([]byte{}, f.Key...), f.Overdue, limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Summary])
}

// Detail returns the timer that waits under the name.
func (s *Store) Detail(ctx context.Context, db pg.Querier, name Name) (timer Detail, found bool, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectDetail), name.Tenant, name.Name)
	if timer, err = pgx.CollectOneRow(rows, scanDetail); errors.Is(err, pgx.ErrNoRows) {
		return timer, false, nil
	}
	return timer, err == nil, err
}

func scanDetail(row pgx.CollectableRow) (d Detail, err error) {
	var headers [][]byte
	err = row.Scan(&d.Tenant, &d.Name, &d.DueAt, &d.ScheduledAt, &d.EventID, &d.Type, &d.Topic, &d.Key, &d.Value, &headers,
		&d.Source, &d.ContentType, &d.TraceParent, &d.Consumer, &d.MessageID)
	d.Headers = positionstore.AppendShownHeaders(nil, headers)
	return d, err
}
