package effectstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/due"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// Intent is an effect as a handler records it. Zero values are stored as null.
type Intent struct {
	Key, Kind    string
	Tenant, Name string
	Payload      []byte
	Batch        int64
	Slot         int32
	Trace        telemetry.Trace
	Origin       time.Time
	// At or After puts off the first attempt. After counts from when the row is written.
	At    time.Time
	After time.Duration
}

const (
	intentValues = `
		$1::text, $2::text, $3::bytea, batch, case when batch is not null then greatest($5::integer, 1) end, nullif($6::text, ''), nullif($7::text, ''),
		least($8::timestamptz, now()), $9::text, nullif($10::text, ''), due_at`
	fromDueAt = `
		from greatest(now(), $11::timestamptz, clock_timestamp() + nullif($12::bigint, 0) * interval '1 microsecond') due_at,
			coalesce(nullif($4::bigint, 0), {schema}.link_to_request(convert_to(coalesce(nullif($10, ''), $1), 'UTF8'))) batch`
	insert = `
		insert into {schema}.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, trace_state,
			origin_at, tenant, name, due_at, created_at, recorded_at)
		select ` + intentValues + `, due_at, case when due_at > now() then now() end` + fromDueAt
	insertIfFree     = insert + ` on conflict do nothing`
	replaceCancelled = `select {schema}.replace_cancelled_effect(` + intentValues + `)` + fromDueAt

	uniqueViolation = "23505"
)

// Insert reports false, and leaves tx usable, if the key is taken. An effect with a name replaces a cancelled one.
func (s *Store) Insert(ctx context.Context, tx pgx.Tx, intent Intent) (inserted bool, err error) {
	inserted, err = s.insert(ctx, tx, insertIfFree, intent)
	if inserted || err != nil || intent.Name == "" {
		return inserted, err
	}
	err = tx.QueryRow(ctx, s.schema.SQL(replaceCancelled), intent.arguments()...).Scan(&inserted)
	return inserted, pg.MarkInternal(err)
}

// InsertSQL is [Store.Insert] for database/sql.
func (s *Store) InsertSQL(ctx context.Context, tx *sql.Tx, intent Intent) (inserted bool, err error) {
	arguments := intent.arguments()
	if intent.Payload == nil {
		arguments[2] = nil // a driver may store nil bytes as empty ones
	}
	result, err := tx.ExecContext(ctx, s.schema.SQL(insertIfFree), arguments...)
	if err != nil {
		return false, err
	}
	if count, err := result.RowsAffected(); count == 1 || err != nil || intent.Name == "" {
		return count == 1, err
	}
	err = tx.QueryRowContext(ctx, s.schema.SQL(replaceCancelled), arguments...).Scan(&inserted)
	return inserted, err
}

// InsertOrAbort reports false, and leaves tx unable to commit, if the key is taken.
func (s *Store) InsertOrAbort(ctx context.Context, tx pgx.Tx, intent Intent) (bool, error) {
	inserted, err := s.insert(ctx, tx, insert, intent)
	if pg.Code(err) == uniqueViolation {
		return false, nil
	}
	return inserted, err
}

func (s *Store) insert(ctx context.Context, tx pgx.Tx, statement string, intent Intent) (bool, error) {
	tag, err := tx.Exec(ctx, s.schema.SQL(statement), intent.arguments()...)
	return tag.RowsAffected() == 1, pg.MarkInternal(err)
}

func (i Intent) arguments() []any {
	var origin, at *time.Time
	if !i.Origin.IsZero() {
		origin = &i.Origin
	}
	if !i.At.IsZero() {
		at = new(due.RoundUp(i.At))
	}
	return []any{
		i.Key, i.Kind, i.Payload, i.Batch, i.Slot, i.Trace.Parent, i.Trace.State, origin, i.Tenant, i.Name, at, due.Microseconds(i.After),
	}
}
