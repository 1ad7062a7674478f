package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

const raiseFunction = `create function raise(code text) returns int language plpgsql as $$ begin raise 'raised' using errcode = code; end $$`

func TestAServerErrorThatFollowsOneMessageIsThatMessages(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(raiseFunction)
	f.before(func(ctx context.Context, tx pgx.Tx, m *message) (err error) {
		switch m.Value {
		case "raise":
			_, err = tx.Exec(ctx, `select raise($1)`, m.ID)
		case "permanent":
			_, err = tx.Exec(ctx, `select raise($1)`, m.ID)
			err = consumer.Permanent(err)
		case "read only":
			_, err = tx.Exec(ctx, `set transaction read only`)
		}
		return err
	})
	f.send(record("a", "a", "v"), record("XX000", "1", "raise"), record("XX001", "2", "permanent"), record("53200", "3", "raise"),
		record("28000", "4", "raise"), record("58P01", "5", "raise"), record("25006", "6", "read only"), record("b", "a", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a", "b"}, f.done())
	require.Equal(t, []string{"XX000:failed", "XX001:failed", "53200:failed", "28000:failed", "58P01:failed", "25006:failed"}, f.quarantine())
}

func TestAnErrorsKindDoesNotDependOnHowTheHandlerWrapsIt(t *testing.T) {
	t.Parallel()
	const sql = `select raise($1)`
	hidden := func(err error) error { return errors.New("could not save: " + err.Error()) }
	for name, fail := range map[string]func(ctx context.Context, tx pgx.Tx, code string) error{
		"Exec": func(ctx context.Context, tx pgx.Tx, code string) error {
			_, err := tx.Exec(ctx, sql, code)
			return hidden(err)
		},
		"QueryRow": func(ctx context.Context, tx pgx.Tx, code string) error {
			return consumer.Permanent(hidden(tx.QueryRow(ctx, sql, code).Scan(new(int))))
		},
		"Query": func(ctx context.Context, tx pgx.Tx, code string) error {
			rows, _ := tx.Query(ctx, sql, code)
			_, err := pgx.CollectRows(rows, pgx.RowTo[int])
			return hidden(err)
		},
		"SendBatch": func(ctx context.Context, tx pgx.Tx, code string) error {
			var batch pgx.Batch
			batch.Queue(sql, code)
			return hidden(tx.SendBatch(ctx, &batch).Close())
		},
		"a savepoint": func(ctx context.Context, tx pgx.Tx, code string) error {
			return hidden(pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return tx.QueryRow(ctx, sql, code).Scan(new(int)) }))
		},
		"the connection itself": func(ctx context.Context, tx pgx.Tx, code string) error {
			_, err := tx.Conn().Exec(ctx, sql, code)
			return hidden(err)
		},
		"ignored": func(ctx context.Context, tx pgx.Tx, code string) error {
			_, _ = tx.Exec(ctx, sql, code)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.exec(raiseFunction)
			f.config.MaxAttempts = 1
			var calls atomic.Int32
			f.before(func(ctx context.Context, tx pgx.Tx, _ *message) error {
				if n, codes := int(calls.Add(1)), []string{"40P01", "40001", "55P03", "53100"}; n <= len(codes) {
					return fail(ctx, tx, codes[n-1])
				}
				return nil
			})
			f.send(record("a", "k", "v"))
			f.start()
			f.settle()
			require.Equal(t, []string{"a"}, f.done())
		})
	}
}

func TestAnErrorThatTheHandlerRecoveredFromIsForgotten(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(raiseFunction)
	f.before(func(ctx context.Context, tx pgx.Tx, _ *message) error {
		_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return tx.QueryRow(ctx, `select raise('55P03')`).Scan(new(int)) })
		return nil
	})
	f.send(record("a", "k", "poison"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a:failed"}, f.quarantine())
}

func TestAHandlerCannotIgnoreALockWaitThatItsBatchCutShort(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(`create table counter as select 0 as n`)
	blocker, err := f.pool.Begin(t.Context())
	require.NoError(t, err)
	_, err = blocker.Exec(t.Context(), `select from counter for update`)
	require.NoError(t, err)
	var gaveUp atomic.Bool
	f.before(func(ctx context.Context, tx pgx.Tx, _ *message) error {
		err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `update counter set n = n + 1`)
			return err
		})
		if err != nil && !gaveUp.Swap(true) {
			return blocker.Rollback(ctx)
		}
		return nil
	})
	f.send(numbered(1, 5)...)
	f.start()
	f.settle()
	require.True(t, gaveUp.Load())
	require.Equal(t, 5, one[int](f, `select n from counter`))
}

func TestAHandlerThatCancelsItsOwnStatementFails(t *testing.T) {
	f := newFixture(t, 1)
	f.before(func(ctx context.Context, tx pgx.Tx, m *message) error {
		if m.ID != "1" {
			return nil
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		// The first result is larger than the server's buffer, so it arrives while the statement runs.
		rows, _ := tx.Query(ctx, `select repeat('x', 100000) from generate_series(1, 3) union all select pg_sleep(600)::text`)
		rows.Next()
		cancel()
		rows.Close()
		return errors.New("a sibling failed")
	})
	f.send(numbered(1, 2)...)
	f.start()
	f.settle()
	require.Equal(t, []string{"2"}, f.done())
	require.Equal(t, []string{"1:failed"}, f.quarantine())
}

func TestMessagesAheadOfOneThatWaitsAreCommitted(t *testing.T) {
	f := newFixture(t, 1)
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		if m.ID == "3" {
			return consumer.Transient(errors.New("later"))
		}
		return nil
	})
	f.send(numbered(1, 5)...)
	f.start()
	testenv.Eventually(t, "the first two are applied", func() bool { return len(f.done()) == 2 })
	require.Empty(t, f.quarantine())
}

// The server is the test's own, since a full table of locks fails everyone on it.
func TestABatchThatFillsTheLockTableShrinks(t *testing.T) {
	t.Parallel()
	server, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	f := fixtureWith(t, testenv.Pool(t, server.URL()))
	slots := one[int](f, `select current_setting('max_locks_per_transaction')::int * current_setting('max_connections')::int`)
	var full atomic.Bool
	f.before(func(ctx context.Context, tx pgx.Tx, m *message) error {
		_, err := tx.Exec(ctx, `select count(pg_advisory_xact_lock($1, n)) from generate_series(1, $2::int) n`, m.Record.Offset, slots/20)
		if err != nil {
			full.Store(true)
			return fmt.Errorf("lock: %w", err)
		}
		return nil
	})
	f.config.MaxAttempts = 1
	f.send(numbered(1, 200)...)
	f.start()
	f.settle()
	require.True(t, full.Load())
	require.Len(t, f.done(), 200)
}

func TestAReadOnlyErrorLeavesThePoolsOtherConnectionsAlone(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(raiseFunction)
	theirs, err := f.pool.Acquire(t.Context())
	require.NoError(t, err)
	var calls atomic.Int32
	f.before(func(ctx context.Context, tx pgx.Tx, _ *message) (err error) {
		if calls.Add(1) == 1 {
			_, err = tx.Exec(ctx, `select raise('25006')`)
		}
		return err
	})
	f.send(record("a", "k", "v"))
	stop := f.start()
	f.settle()
	stop()
	conn := theirs.Conn()
	theirs.Release()
	var idle []*pgx.Conn
	for _, pooled := range f.pool.AcquireAllIdle(t.Context()) {
		idle = append(idle, pooled.Conn())
		pooled.Release()
	}
	require.True(t, slices.Contains(idle, conn), "the caller's connection went back into the pool")
}
