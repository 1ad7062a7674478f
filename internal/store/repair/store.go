// Package repairstore keeps the repairs that consoles have taken on.
package repairstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

const (
	// Retention is how long a repair's ID is remembered.
	Retention = 7 * 24 * time.Hour
	// abandonedAfter is how long a repair may go unrenewed before it counts as interrupted.
	abandonedAfter = 30 * time.Second
)

// Claim is a repair as it was submitted.
type Claim struct {
	ID string
	// Request is a hash of what was asked.
	Request             []byte
	Kind, Actor, Reason string
}

// Progress is how far a repair has come. Total is 0 if it is not known.
type Progress struct {
	Stage       string
	Done, Total int64
}

// End is how a repair ended.
type End struct {
	// Failure is an HTTP status, or 0 for a success.
	Failure int
	Summary string
	// Result is JSON, or empty.
	Result string
}

// Repair is a stored row.
type Repair struct {
	Claim
	Progress
	End
	StartedAt  time.Time
	FinishedAt *time.Time
	Abandoned  bool
}

// Place is where a page of repairs ends.
type Place struct {
	StartedAt time.Time
	ID        string
}

const (
	insertRepair = `
		with expired as (
			delete from {schema}.console_repair where id = any(array(
				select id from {schema}.console_repair where started_at < now() - $6::interval and id <> $1 limit 100 for update skip locked)))
		insert into {schema}.console_repair (id, request, kind, actor, reason) values ($1, $2, $3, $4, $5) on conflict do nothing`
	updateProgress = `update {schema}.console_repair set renewed_at = now(), stage = $2, done = $3, total = $4 where id = $1 and finished_at is null`
	updateEnd      = `
		update {schema}.console_repair
		set finished_at = now(), stage = $2, done = $3, total = $4, failure = nullif($5, 0), summary = $6, result = nullif($7, '') where id = $1`
	selectRepairs = `
		select id, request, kind, actor, reason, stage, done, total, coalesce(failure, 0), summary, coalesce(result, ''),
			started_at, finished_at, finished_at is null and renewed_at < now() - $1::interval
		from {schema}.console_repair where `
	selectRepair = selectRepairs + `id = $2`
	selectPage   = selectRepairs + `(started_at, id) < (coalesce($2, 'infinity'::timestamptz), $3) order by started_at desc, id desc limit $4`
)

// Store bounds each of its statements by [pg.Timeout].
type Store struct {
	pool   *pgxpool.Pool
	schema pg.Schema
}

// New does no I/O.
func New(pool *pgxpool.Pool, schema pg.Schema) *Store { return &Store{pool, schema} }

// Claim reports whether the caller is the first with this ID, and so the one to carry the repair out.
func (s *Store) Claim(ctx context.Context, c Claim) (first bool, err error) {
	return s.exec(ctx, insertRepair, c.ID, c.Request, c.Kind, safetext.Escape(c.Actor), safetext.Escape(c.Reason), Retention)
}

// Renew stores the progress, and shows that the repair is alive.
func (s *Store) Renew(ctx context.Context, id string, p Progress) error {
	_, err := s.exec(ctx, updateProgress, id, safetext.Escape(p.Stage), p.Done, p.Total)
	return err
}

// Finish stores the end. It is safe to repeat.
func (s *Store) Finish(ctx context.Context, id string, p Progress, e End) error {
	_, err := s.exec(ctx, updateEnd, id, safetext.Escape(p.Stage), p.Done, p.Total, e.Failure, safetext.Escape(e.Summary), e.Result)
	return err
}

// Find returns the repair that has the ID.
func (s *Store) Find(ctx context.Context, id string) (repair Repair, found bool, err error) {
	repairs, err := s.query(ctx, selectRepair, abandonedAfter, id)
	if len(repairs) == 0 {
		return Repair{}, false, err
	}
	return repairs[0], true, err
}

// Before returns up to limit repairs that began before the place, newest first. The zero place is after them all.
func (s *Store) Before(ctx context.Context, place Place, limit int) ([]Repair, error) {
	var startedAt *time.Time
	if place.ID != "" {
		startedAt = &place.StartedAt
	}
	return s.query(ctx, selectPage, abandonedAfter, startedAt, place.ID, limit)
}

func (s *Store) exec(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	err = pg.Bounded(ctx, s.pool, pg.Timeout, func(ctx context.Context) error {
		tag, err := s.pool.Exec(ctx, s.schema.SQL(statement), args...)
		changed = tag.RowsAffected() > 0
		return err
	})
	return changed, err
}

func (s *Store) query(ctx context.Context, statement string, args ...any) (repairs []Repair, err error) {
	err = pg.Bounded(ctx, s.pool, pg.Timeout, func(ctx context.Context) error {
		rows, _ := s.pool.Query(ctx, s.schema.SQL(statement), args...)
		repairs, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Repair])
		return err
	})
	return repairs, err
}
