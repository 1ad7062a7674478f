package consumersql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func numbers(count int) (ids []string) {
	for n := range count {
		ids = append(ids, strconv.Itoa(n))
	}
	return ids
}

func TestSettingDoesNotReachTheNextMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	setters := map[string]func(*sql.Tx) error{
		"1": func(tx *sql.Tx) error { _, err := tx.Exec(`set local app.tenant = '1'`); return err },
		"3": func(tx *sql.Tx) error {
			return tx.QueryRow(`select set_config($1, $2, true)`, "app.tenant", "3").Scan(new(string))
		},
		"5": func(tx *sql.Tx) error {
			statement, err := tx.Prepare(`select set_config('app.tenant', $1, true)`)
			if err == nil {
				_, err = statement.Exec("5")
			}
			return err
		},
	}
	testenv.Exec(t, f.pool, `alter table done add tenant text`)
	f.handle(func(_ context.Context, tx *sql.Tx, m *message) (err error) {
		if set := setters[m.ID]; set != nil {
			err = set(tx)
		}
		_, updateErr := tx.Exec(`update done set tenant = current_setting('app.tenant', true) where id = $1`, m.ID)
		return errors.Join(err, updateErr)
	})
	f.run(numbers(7)...)

	require.Equal(t, []string{"", "1", "", "3", "", "5", ""}, f.column(`select coalesce(tenant, '') from done order by seq`))
	f.requireShared()
}

func TestRollbackToASavepointUndoesOnlyTheEventsAfterIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.handle(func(ctx context.Context, tx *sql.Tx, _ *message) error {
		_, defineErr := tx.Exec(`savepoint attempt`)
		enqueueErr := f.events.EnqueueSQL(ctx, tx, event("undone"))
		_, _ = tx.Exec(`select 1/0`)
		_, rollbackErr := tx.Exec(`rollback to attempt`)
		return errors.Join(defineErr, enqueueErr, rollbackErr)
	})
	f.run(numbers(5)...)

	f.requireApplied(numbers(5)...)
	f.requireShared()
}

// GORM releases no savepoint. Each that has written holds a place in the server's table of locks, which all its sessions share.
func TestSavepointsThatAreNeverReleasedDoNotPileUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var most atomic.Int64
	f.handle(func(_ context.Context, tx *sql.Tx, m *message) error {
		var locks int64
		_, err := tx.Exec(fmt.Sprintf(`savepoint "Same ""name"""; savepoint SP%s; update done set id = id where seq = lastval()`, m.ID))
		if err == nil {
			err = tx.QueryRow(`select count(*) from pg_locks where pid = pg_backend_pid() and locktype = 'transactionid'`).Scan(&locks)
		}
		most.Store(max(most.Load(), locks))
		return err
	})
	f.config.BatchTime = 5 * time.Second
	f.run(numbers(100)...)

	f.requireApplied(numbers(100)...)
	require.Greater(t, testenv.Value[int](t, f.pool, `select count(*) from done group by xid order by 1 desc limit 1`), 25, "the largest batch")
	require.Less(t, most.Load(), int64(40))
}

func TestSavepointThatWasNeverSentFailsNoMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.handle(func(_ context.Context, tx *sql.Tx, _ *message) error {
		_, _ = tx.Exec(`savepoint unsent`, "an argument too many")
		return nil
	})
	var log testenv.LogBuffer
	f.config.BatchTime, f.config.Logger = 5*time.Second, slog.New(slog.NewTextHandler(&log, nil))
	f.run(numbers(70)...)

	f.requireApplied(numbers(70)...)
	require.Contains(t, log.String(), "uses savepoints in a way that oncepost cannot follow")
}

func TestRowsLeftOpenAreClosedWhenTheHandlerReturns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	leave := func(query string) step {
		return func(ctx context.Context, tx *sql.Tx, _ *message) error {
			_, err := tx.QueryContext(ctx, query)
			return err
		}
	}
	f.handleEach(map[string]step{
		"open":       leave(`select generate_series(1, 10000)`),
		"fails late": leave(`select 1 / (10000 - n) from generate_series(1, 10000) n`),
		"busy": func(_ context.Context, tx *sql.Tx, _ *message) error {
			tx.QueryRow(`select 1`)
			_, err := tx.Exec(`select 2`)
			return err
		},
	})
	f.run("a", "open", "b", "fails late", "busy", "c")

	f.requireApplied("a", "open", "b", "c")
	require.Contains(t, f.failure("fails late"), "division by zero")
	require.Contains(t, f.failure("busy"), "still open")
}

func TestGoroutinesOfOneHandlerMayShareItsTransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.handle(func(ctx context.Context, tx *sql.Tx, _ *message) error {
		var group errgroup.Group
		for range 10 {
			group.Go(func() error { return f.events.EnqueueSQL(ctx, tx, event("more")) })
			group.Go(func() error { _, err := tx.Exec(`insert into done (id) values ('more')`); return err })
		}
		return group.Wait()
	})
	f.run("a", "b")

	require.Equal(t, []string{"22 22"}, f.column(`select count(distinct id) || ' ' || (select count(*) from done) from oncepost.outbox`))
}
