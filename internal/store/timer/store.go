// Package timerstore is the timers' SQL. A timer is a row until it is fired or cancelled.
package timerstore

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/due"
	"github.com/oncepost/oncepost/internal/pg"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// dueAt takes microseconds, which count from now if the time is relative, and otherwise from 1970.
	dueAt = `case when relative then clock_timestamp() else timestamptz 'epoch' end + micros * interval '1 microsecond'`

	scheduleMany = `
		insert into {schema}.timer (tenant, name, due_at, id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot)
		select tenant, name, ` + dueAt + `, id, type, topic, key, value, nullif(headers, '{}')::bytea[],
			nullif(source, ''), nullif(content_type, ''), nullif(trace_parent, ''), linked, case when linked is not null then greatest(slot, 1) end
		from unnest($1::text[], $2::text[], $3::boolean[], $4::bigint[], $5::text[], $6::text[], $7::text[], $8::bytea[], $9::bytea[],
			$10::text[], $11::text[], $12::text[], $13::text[], $14::bigint[], $15::integer[])
			t(tenant, name, relative, micros, id, type, topic, key, value, headers, source, content_type, trace_parent, batch, slot),
			coalesce(nullif(batch, 0), {schema}.link_to_request(key)) linked
		on conflict (tenant, name) do update set
			due_at = excluded.due_at, scheduled_at = excluded.scheduled_at, inbox_batch = excluded.inbox_batch, inbox_slot = excluded.inbox_slot,
			id = excluded.id, type = excluded.type, topic = excluded.topic, key = excluded.key, value = excluded.value, headers = excluded.headers,
			source = excluded.source, content_type = excluded.content_type, trace_parent = excluded.trace_parent`
	scheduleOne = `
		select {schema}.schedule($9, ` + dueAt + `, $3, $2, $4::bytea, $5::bytea, $1, $8, $6::bytea[], $7, $10, $11, $12)
		from (select $13::boolean, $14::bigint) t(relative, micros)`
	cancelMany = `select count({schema}.cancel(name, tenant)) from unnest($1::text[], $2::text[]) t(name, tenant)`
	cancelOne  = `select {schema}.cancel($1, $2)`
)

// Store is one schema's timers.
type Store struct {
	schema pg.Schema
	table  *txn.Table
}

// New does no I/O.
func New(schema pg.Schema) *Store {
	s := &Store{schema: schema}
	s.table = txn.NewTableFunc(schema, "timer", s.queueChanges)
	return s
}

// Name identifies a timer.
type Name struct{ Tenant, Name string }

// Change schedules a timer, or cancels it if Event is nil.
type Change struct {
	Name
	// At is when it is due. If that is zero, it is due After the row is written.
	At    time.Time
	After time.Duration
	Event *outboxstore.Row
}

// Size is for the transaction's buffer.
func (c *Change) Size() int {
	size := len(c.Tenant) + len(c.Name.Name)
	if c.Event != nil {
		size += c.Event.Bytes
	}
	return size
}

func (c *Change) due() (relative bool, micros int64) {
	if c.At.IsZero() {
		return true, due.Microseconds(c.After)
	}
	return false, due.RoundUp(c.At).UnixMicro()
}

// Apply makes the change in tx. One of oncepost's transactions buffers it.
func (s *Store) Apply(ctx context.Context, tx pgx.Tx, change *Change) error {
	return txn.Insert(ctx, tx, s.table, change)
}

// Cancel reports whether a timer was waiting under the name.
func (s *Store) Cancel(ctx context.Context, tx pgx.Tx, name Name) (stopped bool, err error) {
	err = txn.Query(ctx, tx, func(batch *pgx.Batch) {
		batch.Queue(s.schema.SQL(cancelOne), name.Name, name.Tenant).QueryRow(func(row pgx.Row) error { return row.Scan(&stopped) })
	})
	return stopped && err == nil, err
}

// ScheduleSQL is [Store.Apply] for database/sql, and a change that has an event.
func (s *Store) ScheduleSQL(ctx context.Context, tx *sql.Tx, c *Change) error {
	relative, micros := c.due()
	event := c.Event.SQLValues()[:8] // from the ID to the content type
	_, err := tx.ExecContext(ctx, s.schema.SQL(scheduleOne), append(event, c.Name.Name, c.Event.TraceParent, math.MaxInt32, c.Tenant, relative, micros)...)
	return err
}

// CancelSQL is [Store.Cancel] for database/sql.
func (s *Store) CancelSQL(ctx context.Context, tx *sql.Tx, name Name) (stopped bool, err error) {
	err = tx.QueryRowContext(ctx, s.schema.SQL(cancelOne), name.Name, name.Tenant).Scan(&stopped)
	return stopped, err
}

// queueChanges writes only the last change of each timer, since each replaces all that came before it.
func (s *Store) queueChanges(batch *pgx.Batch, rows []txn.Row) {
	last := make(map[Name]txn.Row, len(rows))
	for _, row := range rows {
		last[row.(*Change).Name] = row
	}
	var scheduled, cancelled []*Change
	for _, row := range rows {
		switch change := row.(*Change); {
		case last[change.Name] != row:
		case change.Event == nil:
			cancelled = append(cancelled, change)
		default:
			scheduled = append(scheduled, change)
		}
	}
	tenant, name := func(c *Change) string { return c.Tenant }, func(c *Change) string { return c.Name.Name }
	if cancelled != nil {
		batch.Queue(s.schema.SQL(cancelMany), column(cancelled, name), column(cancelled, tenant))
	}
	if scheduled == nil {
		return
	}
	batch.Queue(s.schema.SQL(scheduleMany), column(scheduled, tenant), column(scheduled, name),
		column(scheduled, func(c *Change) bool { relative, _ := c.due(); return relative }),
		column(scheduled, func(c *Change) int64 { _, micros := c.due(); return micros }),
		column(scheduled, func(c *Change) string { return c.Event.ID }),
		column(scheduled, func(c *Change) string { return c.Event.Type }),
		column(scheduled, func(c *Change) string { return c.Event.Topic }),
		column(scheduled, func(c *Change) []byte { return c.Event.Key }),
		column(scheduled, func(c *Change) []byte { return c.Event.Value }),
		column(scheduled, func(c *Change) string { return outboxstore.ArrayLiteral(c.Event.Headers) }),
		column(scheduled, func(c *Change) string { return c.Event.Source }),
		column(scheduled, func(c *Change) string { return c.Event.ContentType }),
		column(scheduled, func(c *Change) string { return c.Event.TraceParent }),
		column(scheduled, func(c *Change) int64 { return c.Event.InboxBatch }),
		column(scheduled, func(c *Change) int32 { return c.Event.InboxSlot }))
}

func column[T any](changes []*Change, of func(*Change) T) []T {
	values := make([]T, len(changes))
	for i, change := range changes {
		values[i] = of(change)
	}
	return values
}

const fireDue = `select fired from {schema}.fire_timers('-infinity', '-infinity', $1, $2)`

// Fire turns up to limit due timers into events, in order of time, as the active relay would. It is for the kit.
func (s *Store) Fire(ctx context.Context, db pg.Querier, limit int) (fired int, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(fireDue), limit, math.MaxInt64)
	return pgx.CollectExactlyOneRow(rows, pgx.RowTo[int])
}
