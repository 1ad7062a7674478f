package storystore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// eraseStep is how many rows one transaction changes, and one look-up by index finds.
	eraseStep = 500
	// scanStep is how many rows one statement reads, where no index leads to the right ones.
	scanStep = 5000
	// listedWork bounds each list of a [Tally].
	listedWork = 100
)

// PendingWork names something that has not been done yet. It has no stored content.
type PendingWork struct {
	Kind   Kind   `json:"kind"`
	ID     string `json:"id"`
	Detail string `json:"detail"`
}

func (w PendingWork) String() string { return fmt.Sprintf("%s %s: %s", w.Kind, w.ID, w.Detail) }

// Tally is what an [Erasure] has found or done.
type Tally struct {
	Counts installstore.EraseCounts
	// Lost has the first of the pending work that a dry run found.
	Lost []PendingWork
	// Left has the first of the LeftCount things that cannot be erased now.
	Left      []PendingWork
	LeftCount int64
	// Unowned counts what has the key and no known tenant, if a tenant was named too.
	Unowned int64
}

// Erasure goes through all that is stored of a key, a tenant, or a key in a tenant. Planning and
// erasing are the same walk, so the two cannot disagree. It keeps no state in the database: a second run finds what the first left.
type Erasure struct {
	Key, Tenant string
	// DryRun only counts.
	DryRun bool
	// PlannedAt spares the work that began to wait after it, which nobody has agreed to lose.
	PlannedAt time.Time
	// Rewrite returns an archive of count events, without the content of those at the places, from 1.
	Rewrite func(archive []byte, count int, places []int32) ([]byte, error)
	// Progress is told how many rows have been looked at.
	Progress func(rows int64)
}

type eraser struct {
	*Store
	Erasure
	Tally
	seen int64
	// relayIsSlow says that pending events were waited for in vain.
	relayIsSlow bool
}

// Erase returns what it has done, even if it fails.
func (s *Store) Erase(ctx context.Context, erasure Erasure) (Tally, error) {
	e := &eraser{Store: s, Erasure: erasure}
	// Content moves from quarantine to receipts, from effects and timers to the outbox, and from there to
	// the archive. Going the same way, the walk misses nothing that moves meanwhile. The audit's
	// entries come first, since they are recognised by rows that later stages delete.
	for _, stage := range []func(context.Context) error{
		e.eraseAudit, e.eraseEdits, e.eraseQuarantine, e.eraseOwnEffects, e.eraseOwnTimers, e.eraseReceipts, e.eraseWaitingWithKey, e.eraseDeliveredWithKey,
	} {
		if err := stage(ctx); err != nil {
			return e.Tally, err
		}
	}
	return e.Tally, nil
}

const selectNow = `select clock_timestamp()`

// Now is the database's time.
func (s Snapshot) Now(ctx context.Context) (now time.Time, err error) {
	err = s.Tx.QueryRow(ctx, selectNow).Scan(&now)
	return now, err
}

func (e *eraser) arguments(from place, limit int) pgx.NamedArgs {
	return Query{Key: e.Key, Tenant: e.Tenant}.arguments(from, limit)
}

// find runs one query in a snapshot of its own.
func find[T any](ctx context.Context, e *eraser, statement string, arguments pgx.NamedArgs) (rows []T, err error) {
	err = e.Read(ctx, func(ctx context.Context, s Snapshot) (err error) {
		rows, err = collect(ctx, s, statement, arguments, pgx.RowToStructByPos[T])
		return err
	})
	e.seen += int64(len(rows))
	e.Progress(e.seen)
	return rows, err
}

// eachPage runs a query again and again, until it gives fewer rows than its limit. After a page, advance moves the arguments past its last row.
func eachPage[T any](ctx context.Context, e *eraser, statement string, arguments pgx.NamedArgs, advance func(last T), visit func([]T) error) error {
	for {
		rows, err := find[T](ctx, e, statement, arguments)
		if err != nil || len(rows) == 0 {
			return err
		}
		last, full := rows[len(rows)-1], len(rows) == arguments["limit"]
		if err := visit(rows); err != nil || !full {
			return err
		}
		advance(last)
	}
}

// change runs one short transaction, and again if it loses a deadlock or a wait for a lock to a running service.
func change[T any](ctx context.Context, e *eraser, statements func(context.Context, pgx.Tx) (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (result T, err error) {
		err = txn.RunInternal(ctx, e.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
			if _, err = tx.Exec(ctx, byIndex); err == nil {
				result, err = statements(ctx, tx)
			}
			return err
		})
		if err != nil && pg.FaultOf(err) != pg.Contention && pg.Code(err) != lockNotAvailable {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithMaxElapsedTime(time.Minute))
}

const lockNotAvailable = "55P03"

// changeCounting is [change] for one statement that returns a count.
func (e *eraser) changeCounting(ctx context.Context, total *int64, statement string, arguments ...any) error {
	count, err := change(ctx, e, func(ctx context.Context, tx pgx.Tx) (count int64, err error) {
		err = tx.QueryRow(ctx, e.schema.SQL(statement), arguments...).Scan(&count)
		return count, err
	})
	if err == nil {
		*total += count
	}
	return err
}

// pending is a row of work that has not been done.
type pending interface {
	describe() PendingWork
	waitingSince() time.Time
}

// dropPending passes the rows to drop, in steps. A dry run only adds them to *total.
func dropPending[T pending](e *eraser, rows []T, total *int64, drop func([]T) error) error {
	var agreed []T
	for _, row := range rows {
		switch {
		case e.DryRun:
			if *total++; len(e.Lost) < listedWork {
				e.Lost = append(e.Lost, row.describe())
			}
		case row.waitingSince().After(e.PlannedAt):
			e.leave(row, "it came after the plan")
		default:
			agreed = append(agreed, row)
		}
	}
	for step := range slices.Chunk(agreed, eraseStep) {
		if err := drop(step); err != nil {
			return err
		}
	}
	return nil
}

func (e *eraser) leave(row pending, why string) {
	if e.LeftCount++; len(e.Left) < listedWork {
		work := row.describe()
		work.Detail += "; " + why
		e.Left = append(e.Left, work)
	}
}

// Scoped ends each row of a page. Its Matches is null if the row has the key, and no tenant to compare with the one that was named.
type Scoped struct{ Matches *bool }

func (s Scoped) scope() Scoped { return s }

// inScope keeps the rows that match.
func inScope[T interface{ scope() Scoped }](e *eraser, rows []T) []T {
	return slices.DeleteFunc(rows, func(row T) bool {
		matches := row.scope().Matches
		if matches == nil && e.Key != "" {
			e.Unowned++
		}
		return matches == nil || !*matches
	})
}

func column[T, V any](rows []T, of func(T) V) []V {
	values := make([]V, len(rows))
	for i, row := range rows {
		values[i] = of(row)
	}
	return values
}
