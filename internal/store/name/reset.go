package namestore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// ResetKind is "reset" or "remove", as its command is named. It is empty for neither.
type ResetKind string

// A reset keeps the consumer's name, groups and positions, and a removal keeps nothing.
const (
	Reset  ResetKind = "reset"
	Remove ResetKind = "remove"
)

// ResetRun is one attempt to reset or remove a consumer.
type ResetRun struct {
	Consumer string
	Kind     ResetKind
	ID       uuid.UUID
}

// Deleted counts rows.
type Deleted struct{ Receipts, Quarantined, Effects int64 }

// UnfinishedReset is a reset or a removal that is running, or was interrupted.
type UnfinishedReset struct {
	Consumer  string
	Kind      ResetKind
	StartedAt time.Time
}

const (
	resetKind  = `case when remove then 'remove' else 'reset' end`
	beginReset = `
		insert into {schema}.consumer_reset (consumer, remove, run) values ($1, $2, $3)
		on conflict (consumer) do update set remove = excluded.remove, run = excluded.run`
	countDeleted = `
		update {schema}.consumer_reset set receipts = receipts + $3, quarantined = quarantined + $4, effects = effects + $5
		where consumer = $1 and run = $2 returning receipts, quarantined, effects`
	selectHasRetention = `select exists (select from {schema}.consumer_retention where consumer = $1)`
	deleteNames        = `delete from {schema}.consumer_name where first_name = (select first_name from {schema}.consumer_name where name = $1)`
)

var errTakenOver = errors.New("another run has taken its place")

// ResetCommand is the command line that starts or finishes one.
func (s *Store) ResetCommand(kind ResetKind, name string) string {
	return s.schema.Command(fmt.Sprintf("consumer %s %s", kind, safetext.ShellWord(name)))
}

// refuseIfResetting stops a worker for good only if its consumer is being removed. It would otherwise start again from nothing.
func (s *Store) refuseIfResetting(name string, kind ResetKind) error {
	switch kind {
	case Reset:
		return pg.Blame(pg.Outage, fmt.Errorf("consumer %q is being reset; if that was interrupted, finish it with: %s", name, s.ResetCommand(kind, name)))
	case Remove:
		return fmt.Errorf("%w; if that was interrupted, finish it with: %s", ErrRemoved, s.ResetCommand(kind, name))
	}
	return nil
}

// Find is [Store.Read], and also reports whether anything is stored under the name.
func (s *Store) Find(ctx context.Context, db pg.Querier, name string) (found Name, exists bool, err error) {
	if found, exists, err = s.readUse(ctx, db, name); err != nil || exists || found.InRename || found.Resetting != "" || len(found.Groups) > 0 {
		return found, err == nil, err
	}
	rows, _ := db.Query(ctx, s.schema.SQL(selectHasRetention), name)
	exists, err = pgx.CollectOneRow(rows, pgx.RowTo[bool])
	return found, exists, err
}

// UnfinishedResets returns them in order of name.
func (s *Store) UnfinishedResets(ctx context.Context, db pg.Querier) ([]UnfinishedReset, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(`select consumer, `+resetKind+`, started_at from {schema}.consumer_reset order by 1`))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[UnfinishedReset])
}

// BeginReset waits for the work under the name, and refuses all further work, from programs of
// any version, until [Store.EndReset]. The transaction must be Read Committed.
func (s *Store) BeginReset(ctx context.Context, tx pgx.Tx, run ResetRun) error {
	if err := s.lockNames(ctx, tx, run.Consumer); err != nil {
		return err
	}
	if name, err := s.Read(ctx, tx, run.Consumer); err != nil {
		return err
	} else if name.RenamedTo != "" {
		return fmt.Errorf("consumer %q was renamed to %q; use that name", run.Consumer, name.RenamedTo)
	}
	var batch pgx.Batch
	batch.Queue(s.schema.SQL(touchPositions), run.Consumer)
	batch.Queue(s.schema.SQL(beginReset), run.Consumer, run.Kind == Remove, run.ID)
	batch.Queue(s.schema.SQL(`update {schema}.last_rename set at = now()`)) // for a transaction whose snapshot is older
	return tx.SendBatch(ctx, &batch).Close()
}

// CountDeleted belongs in each transaction of a run, and returns the sums of all runs. It fails if
// another run has begun, which may have finished: what is under the name would then be new.
func (s *Store) CountDeleted(ctx context.Context, tx pgx.Tx, run ResetRun, step Deleted) (Deleted, error) {
	rows, _ := tx.Query(ctx, s.schema.SQL(countDeleted), run.Consumer, run.ID, step.Receipts, step.Quarantined, step.Effects)
	total, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Deleted])
	if errors.Is(err, pgx.ErrNoRows) {
		err = errTakenOver
	}
	return total, err
}

// LockPositions waits for the batches of a consumer, and keeps others from starting.
func (s *Store) LockPositions(ctx context.Context, tx pgx.Tx, name string) error {
	_, err := tx.Exec(ctx, s.schema.SQL(touchPositions), name)
	return err
}

// EndReset lets the name work again. After a removal it is a name that was never used.
func (s *Store) EndReset(ctx context.Context, tx pgx.Tx, run ResetRun) error {
	tables := []string{"consumer_owner", "consumer_reset"}
	var batch pgx.Batch
	if run.Kind == Remove {
		tables = append(tables, "consumer_position", "quarantine_edit", "consumer_group", "consumer_topic", "consumer_retention")
		batch.Queue(s.schema.SQL(deleteNames), run.Consumer)
	}
	for _, table := range tables {
		batch.Queue(s.schema.SQL(`delete from {schema}.`+table+` where consumer = $1`), run.Consumer)
	}
	return tx.SendBatch(ctx, &batch).Close()
}
