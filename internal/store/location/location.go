// Package locationstore is the SQL that tells an installation from its copies and its
// restored backups: where it lives, and the heartbeats that it also keeps in Kafka.
// The comparison of locations is in the schema's functions, so that every role can set it off.
package locationstore

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/txn"
)

// Store is the location of one schema.
type Store struct {
	pool   *pgxpool.Pool
	schema pg.Schema
}

// New does no I/O.
func New(pool *pgxpool.Pool, schema pg.Schema) *Store { return &Store{pool: pool, schema: schema} }

// Standing is what the last check of the location found.
type Standing struct {
	ID uuid.UUID
	// OriginalID is the installation that this one was detached from, or zero.
	OriginalID uuid.UUID
	// Server changes with each restart of PostgreSQL, and in another database.
	Server string
	// CopyCause is empty unless this database is taken for a copy.
	CopyCause string
}

const (
	checkLocation  = `select {schema}.check_location()`
	selectStanding = `
		select id, coalesce(original_id, '00000000-0000-0000-0000-000000000000'), server, coalesce(copy_cause, '') from {schema}.installation`
)

// Check compares the stored location with the present one. After a change it has
// advanced the sequences, and paused effects or marked the database as a copy.
func (s *Store) Check(ctx context.Context) (standing Standing, err error) {
	err = s.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(s.schema.SQL(checkLocation))
		batch.Queue(s.schema.SQL(selectStanding)).QueryRow(func(row pgx.Row) error {
			return row.Scan(&standing.ID, &standing.OriginalID, &standing.Server, &standing.CopyCause)
		})
	})
	return standing, err
}

// AdvanceSequences sets each of the schema's sequences past the values that are stored.
func (s *Store) AdvanceSequences(ctx context.Context) error {
	return s.transact(ctx, func(batch *pgx.Batch) { batch.Queue(s.schema.SQL(advanceSequences)) })
}

const (
	advanceSequences = `select {schema}.advance_sequences()`
	markCopy         = `update {schema}.installation set copy_cause = coalesce(copy_cause, $1) where {schema}.server_key() = $2`
	pauseEffects     = `
		update {schema}.installation i
		set effects_paused_at = coalesce(effects_paused_at, now()), effects_paused_for = $1, restore_detected_at = now()
		where restore_detected_at is null and not ($2 and {schema}.just_resumed(i))`
	selectPaused = `select restore_detected_at is not null from {schema}.installation`
)

// MarkCopy takes the database for a copy, unless its server is no longer the one given.
func (s *Store) MarkCopy(ctx context.Context, server, cause string) error {
	return s.transact(ctx, func(batch *pgx.Batch) { batch.Queue(s.schema.SQL(markCopy), safetext.Escape(cause), server) })
}

func (s *Store) transact(ctx context.Context, statements func(*pgx.Batch)) error {
	return txn.Transact(ctx, s.pool, statements)
}
