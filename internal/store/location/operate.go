package locationstore

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// Report is where the installation lives, for an operator.
type Report struct {
	ID uuid.UUID `json:"id"`
	// OriginalID is the installation that this one was detached from.
	OriginalID *uuid.UUID `json:"original_id"`
	// CopyCause is empty unless the database is taken for a copy, or would be by the first process that started on it.
	CopyCause string `json:"copy_cause,omitzero"`
	// Server changes with each restart of PostgreSQL, and in another database.
	Server string `json:"-"`
}

const selectReport = `
	select id, original_id, coalesce(copy_cause, (select cause from {schema}.location_change() where change = 'copy'), ''), {schema}.server_key()
	from {schema}.installation`

// Report changes nothing, and so works on a standby.
func (s *Store) Report(ctx context.Context, db pg.Querier) (Report, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectReport))
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Report])
}

// Outgoing counts what would leave the database, and says who is at work on it.
type Outgoing struct {
	Events  int64 `json:"events"`
	Timers  int64 `json:"timers"`
	Effects int64 `json:"effects"`
	// Working are the relay, the consumer groups and the effect runners that have just worked on this server.
	Working []string `json:"-"`
}

const selectOutgoing = `
	select (select count(*) from {schema}.outbox), (select count(*) from {schema}.timer), (select count(*) from {schema}.effect where finished_at is null), array(
		select sender from {schema}.heartbeat where server = {schema}.server_key() and beat_at > now() - $1::interval
		union
		select 'an effect runner' from {schema}.effect_runner
		where server = {schema}.server_key() and state <> 'stopped' and renewed_at > now() - $1::interval
		order by 1)`

const workingWithin = 10 * time.Second

// Outgoing counts in full.
func (s *Store) Outgoing(ctx context.Context, db pg.Querier) (Outgoing, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectOutgoing), workingWithin)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Outgoing])
}

// Replace makes a copy the original. Each sender still compares its heartbeats with Kafka's before it works.
func (s *Store) Replace(ctx context.Context, tx pgx.Tx) error {
	var batch pgx.Batch
	batch.Queue(s.schema.SQL(advanceSequences))
	batch.Queue(s.schema.SQL(`select {schema}.store_location()`))
	batch.Queue(s.schema.SQL(`update {schema}.installation set promoted_at = null`))
	return tx.SendBatch(ctx, &batch).Close()
}

// Detach makes the database a new installation, with no pending event, no timer and no unfinished effect.
func (s *Store) Detach(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, s.schema.SQL(`select {schema}.detach_from_original()`))
	return err
}
