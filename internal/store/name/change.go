package namestore

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const (
	lockName = `select pg_advisory_xact_lock({schema}.name_lock($1))`

	limitWaitsOnly = `
		select set_config('statement_timeout', '0', true), set_config('lock_timeout', '1min', true),
			set_config('idle_in_transaction_session_timeout', '1min', true)`

	selectHasReceipts = `select exists (select from {schema}.inbox_batch where consumer = $1)`
	countRows         = `
		select (select count(*) from {schema}.consumer_inbox where consumer = $1),
		       (select count(*) from {schema}.consumer_position where consumer = $1),
		       (select count(*) from {schema}.quarantine where consumer = $1)`

	// An inbox that was deployed early may have stored a retention under the new name. Keeping the longer loses no receipt.
	moveRetention = `
		with old as (delete from {schema}.consumer_retention where consumer = $1 returning retention)
		insert into {schema}.consumer_retention as r select $2, retention from old
		on conflict (consumer) do update set retention = greatest(r.retention, excluded.retention)`
	insertNames = `insert into {schema}.consumer_name (name, first_name) values ($1, $3), ($2, $3) on conflict do nothing`
	updateNames = `update {schema}.consumer_name set renamed_to = nullif($1, name) where first_name = $2`

	updateBinding = `
		insert into {schema}.consumer_group as g values ($1, $2)
		on conflict (consumer_group) do update set consumer = excluded.consumer where g.consumer = $3`
	// A worker whose position has changed registers again, and so learns of the new binding.
	touchPositions = `
		update {schema}.consumer_position set updated_at = now() where (consumer, topic, partition) in (
			select consumer, topic, partition from {schema}.consumer_position where consumer = $1 order by 1, 2, 3 for update)`
)

// PlanRename says what [Store.Rename] would move, or why it would fail.
func (s *Store) PlanRename(ctx context.Context, db pg.Querier, from, to string) (installstore.Rename, error) {
	old, err := s.checkRenameAllowed(ctx, db, from, to)
	if err != nil {
		return installstore.Rename{}, err
	}
	plan := installstore.Rename{From: from, To: to, Groups: old.Groups}
	rows, _ := db.Query(ctx, s.schema.SQL(countRows), from)
	_, err = pgx.ForEachRow(rows, []any{&plan.Receipts, &plan.Positions, &plan.Quarantined}, func() error { return nil })
	return plan, err
}

func (s *Store) checkRenameAllowed(ctx context.Context, db pg.Querier, from, to string) (Name, error) {
	old, oldInUse, err := s.readUse(ctx, db, from)
	if err != nil {
		return old, err
	}
	wanted, wantedInUse, err := s.readUse(ctx, db, to)
	switch {
	case err != nil:
	case from == to:
		err = fmt.Errorf("both names are %q; give the old name, then the new one", from)
	case old.Resetting != "":
		err = s.refuseIfResetting(from, old.Resetting)
	case wanted.Resetting != "":
		err = s.refuseIfResetting(to, wanted.Resetting)
	case old.RenamedTo != "":
		err = fmt.Errorf("consumer %q was already renamed to %q", from, old.RenamedTo)
	case !oldInUse && !old.InRename:
		err = fmt.Errorf("no consumer or inbox is named %q; see: %s", from, s.schema.Command("consumer show"))
	case wanted.InRename && wanted.First != old.First:
		// A process of that other consumer, left running under its old name, could work again, without its receipts.
		err = fmt.Errorf("the name %q belongs or belonged to another consumer; choose another", to)
	case wantedInUse:
		err = fmt.Errorf("%q has been started or has receipts, and two consumers cannot be merged; choose an unused name", to)
	}
	return old, err
}

func (s *Store) readUse(ctx context.Context, db pg.Querier, name string) (found Name, inUse bool, err error) {
	if found, err = s.Read(ctx, db, name); err != nil || len(found.Topics) > 0 {
		return found, true, err
	}
	rows, _ := db.Query(ctx, s.schema.SQL(selectHasReceipts), name)
	inUse, err = pgx.CollectOneRow(rows, pgx.RowTo[bool])
	return found, inUse, err
}

// LiftStatementTimeout prepares tx for [Store.Rename], which takes as long as
// the receipts take to move. Waits for a lock or for the client stay bounded.
func (s *Store) LiftStatementTimeout(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, limitWaitsOnly)
	return err
}

// Rename moves all that is stored under a name, and gives that name up. It waits
// for the work under way. The transaction must be Read Committed.
func (s *Store) Rename(ctx context.Context, tx pgx.Tx, from, to string) (installstore.Rename, error) {
	if err := s.lockNames(ctx, tx, from, to); err != nil {
		return installstore.Rename{}, err
	}
	old, err := s.checkRenameAllowed(ctx, tx, from, to)
	if err != nil {
		return installstore.Rename{}, err
	}
	done := installstore.Rename{From: from, To: to, Groups: old.Groups}
	var batch pgx.Batch
	move := func(table string, count *int64) {
		batch.Queue(s.schema.SQL(`update {schema}.`+table+` set consumer = $2 where consumer = $1`), from, to).Fn = func(results pgx.BatchResults) error {
			tag, err := results.Exec()
			if count != nil {
				*count = tag.RowsAffected()
			}
			return err
		}
	}
	batch.Queue(s.schema.SQL(storeBindings), from)
	// Tables are taken in the order in which workers and pruners lock them.
	batch.Queue(s.schema.SQL(touchPositions), from)
	move("consumer_position", &done.Positions)
	move("quarantine", &done.Quarantined)
	move("quarantine_edit", nil)
	// A worker that outlived a restore can have noted itself under the new name before it stopped.
	batch.Queue(s.schema.SQL(`delete from {schema}.consumer_owner where consumer = $1`), to)
	move("consumer_owner", nil)
	move("inbox_batch", nil)
	move("consumer_inbox", &done.Receipts)
	move("consumer_group", nil)
	move("consumer_topic", nil)
	batch.Queue(s.schema.SQL(moveRetention), from, to)
	batch.Queue(s.schema.SQL(insertNames), from, to, old.First)
	batch.Queue(s.schema.SQL(updateNames), to, old.First)
	// This goes last: from here to the commit it blocks every consumer's claims above Read Committed.
	batch.Queue(s.schema.SQL(`update {schema}.last_rename set at = now()`))
	err = tx.SendBatch(ctx, &batch).Close()
	return done, err
}

// Bind hands a group from one name to another, and moves nothing else. The
// workers of the first name stop. The transaction must be Read Committed.
func (s *Store) Bind(ctx context.Context, tx pgx.Tx, group, from, to string) error {
	if err := s.lockNames(ctx, tx, from, to); err != nil {
		return err
	}
	if wanted, err := s.Read(ctx, tx, to); err != nil {
		return err
	} else if wanted.RenamedTo != "" {
		return fmt.Errorf("consumer %q was renamed to %q; use that name", to, wanted.RenamedTo)
	} else if err := s.refuseIfResetting(to, wanted.Resetting); err != nil {
		return err
	}
	var bound string
	var batch pgx.Batch
	batch.Queue(s.schema.SQL(storeBindings), from)
	batch.Queue(s.schema.SQL(updateBinding), group, to, from)
	batch.Queue(s.schema.SQL(touchPositions), from)
	batch.Queue(s.schema.SQL(selectBinding), group).QueryRow(func(row pgx.Row) error { return row.Scan(&bound) })
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil || bound == to {
		return err
	}
	return fmt.Errorf("nothing was changed: group %q is now bound to %q; run this again", group, bound)
}

// lockNames locks in sorted order, so that two operators cannot deadlock.
func (s *Store) lockNames(ctx context.Context, tx pgx.Tx, names ...string) error {
	var batch pgx.Batch
	for _, name := range slices.Sorted(slices.Values(names)) {
		if name != "" {
			batch.Queue(s.schema.SQL(lockName), name)
		}
	}
	return tx.SendBatch(ctx, &batch).Close()
}
