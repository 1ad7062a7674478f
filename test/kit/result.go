package kit

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/outbox"
)

// Result is what a delivery or an advance added to the database. A duplicate adds nothing.
type Result struct {
	// Receipts are those of the applied and refused messages, in order.
	Receipts []Receipt
	// Events are in the order that a relay would send them.
	Events []outbox.Event
	// Quarantined includes the held records, in order.
	Quarantined []Quarantined
	// Postponed are the new messages that the handler postponed, and that still wait.
	Postponed []Postponed
	// Timers are those that were scheduled or moved, and still wait. The first due comes first.
	Timers []Timer
}

// Timer is a timer that waits.
type Timer struct {
	Name, Tenant string
	// In is the time left until it is due.
	In    time.Duration
	Event outbox.Event
}

// Postponed is a message that waits to run again.
type Postponed struct {
	MessageID string
	// Cause is the text of the error that was given to Postpone.
	Cause string
}

// Receipt is a message's stored outcome.
type Receipt struct {
	MessageID, Tenant string
	Refused           bool
	Result            []byte
}

// Quarantined is a record that was set aside.
type Quarantined struct {
	// MessageID is empty if the record has none.
	MessageID string
	// Reason is no_identity, undecodable, conflict, failed or held.
	Reason string
	// Cause is the error's text.
	Cause string
}

// lastRows has the highest ID in each table that a [Result] is read from, and the database's time.
type lastRows struct {
	batch, event, quarantined int64
	at                        time.Time
}

func (k *Kit) readLastRows(ctx context.Context) (s lastRows, err error) {
	err = k.pool.QueryRow(ctx, k.schema.SQL(`select
		(select coalesce(max(id), 0) from {schema}.inbox_batch),
		(select coalesce(max(seq), 0) from {schema}.outbox),
		(select coalesce(max(id), 0) from {schema}.quarantine), now()`)).Scan(&s.batch, &s.event, &s.quarantined, &s.at)
	return s, err
}

func (k *Kit) resultSince(ctx context.Context, s lastRows) (Result, error) {
	rows, _ := k.pool.Query(ctx, k.schema.SQL(`
		select message_id, tenant, refused, result from {schema}.receipt where consumer = $1 and batch > $2 order by batch, slot`),
		k.config.Name, s.batch)
	receipts, receiptsErr := pgx.CollectRows(rows, pgx.RowToStructByPos[Receipt])

	rows, _ = k.pool.Query(ctx, k.schema.SQL(`
		select id, type, topic, key, value, coalesce(content_type, ''), headers from {schema}.outbox where seq > $1 order by seq`), s.event)
	events, eventsErr := pgx.CollectRows(rows, func(row pgx.CollectableRow) (outbox.Event, error) { return scanEvent(row) })

	rows, _ = k.pool.Query(ctx, k.schema.SQL(`
		select coalesce(message_id, ''), reason, cause from {schema}.quarantine where consumer = $1 and id > $2 and reason <> 'postponed' order by id`),
		k.config.Name, s.quarantined)
	quarantined, quarantinedErr := pgx.CollectRows(rows, pgx.RowToStructByPos[Quarantined])

	rows, _ = k.pool.Query(ctx, k.schema.SQL(`
		select coalesce(message_id, ''), cause from {schema}.quarantine where consumer = $1 and id > $2 and reason = 'postponed' order by id`),
		k.config.Name, s.quarantined)
	postponed, postponedErr := pgx.CollectRows(rows, pgx.RowToStructByPos[Postponed])

	rows, _ = k.pool.Query(ctx, k.schema.SQL(`
		select name, tenant, due_at - now(), id, type, topic, key, value, coalesce(content_type, ''), headers
		from {schema}.timer where scheduled_at >= $1 order by due_at, scheduled_at`), s.at)
	timers, timersErr := pgx.CollectRows(rows, func(row pgx.CollectableRow) (t Timer, err error) {
		t.Event, err = scanEvent(row, &t.Name, &t.Tenant, &t.In)
		return t, err
	})

	return Result{Receipts: receipts, Events: events, Quarantined: quarantined, Postponed: postponed, Timers: timers},
		errors.Join(receiptsErr, eventsErr, quarantinedErr, postponedErr, timersErr)
}

// scanEvent reads a row that ends with an event's columns.
func scanEvent(row pgx.CollectableRow, before ...any) (e outbox.Event, err error) {
	var headers [][]byte
	err = row.Scan(append(before, &e.ID, &e.Type, &e.Topic, &e.Key, &e.Value, &e.ContentType, &headers)...)
	for i := 0; i+1 < len(headers); i += 2 {
		e.Headers = append(e.Headers, outbox.Header{Name: string(headers[i]), Value: headers[i+1]})
	}
	return e, err
}
