package consumersql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

type faultyValuer struct{}

func (faultyValuer) Value() (driver.Value, error) { panic("no currency") }

func TestHandlerThatEndsItsTransactionFailsAloneAndStoresNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	exec := func(statement string) step {
		return func(_ context.Context, tx *sql.Tx, _ *message) error { _, _ = tx.Exec(statement); return nil }
	}
	f.handleEach(map[string]step{
		"commit":         func(_ context.Context, tx *sql.Tx, _ *message) error { return tx.Commit() },
		"ignored commit": func(_ context.Context, tx *sql.Tx, _ *message) error { _ = tx.Commit(); return nil },
		"deferred rollback": func(_ context.Context, tx *sql.Tx, _ *message) error {
			defer func() { _ = tx.Rollback() }()
			return nil
		},
		"goes on": func(ctx context.Context, tx *sql.Tx, _ *message) error {
			_ = tx.Rollback()
			return f.events.EnqueueSQL(ctx, tx, event("late"))
		},
		"COMMIT":   exec(`commit`),
		"ROLLBACK": exec(`rollback`),
		"panic":    func(context.Context, *sql.Tx, *message) error { panic("out of range") },
		"panic in Value": func(_ context.Context, tx *sql.Tx, _ *message) error {
			return tx.QueryRow(`select $1::text`, faultyValuer{}).Scan(new(string))
		},
	})
	f.run("a", "commit", "ignored commit", "b", "deferred rollback", "goes on", "COMMIT", "ROLLBACK", "panic", "panic in Value", "c")

	f.requireApplied("a", "b", "c")
	for id, cause := range map[string]string{
		"commit": "return nil in place of calling Commit", "ignored commit": "return nil in place of calling Commit",
		"deferred rollback": "do not defer it", "goes on": "return an error in place of calling Rollback",
		"COMMIT": "its own COMMIT or ROLLBACK", "ROLLBACK": "its own COMMIT or ROLLBACK", "panic": "out of range",
		"panic in Value": "panic: no currency",
	} {
		assert.Contains(t, f.failure(id), cause, id)
	}
}

func TestDeferredRollbackLeavesTheHandlersErrorAsItIs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.handleEach(map[string]step{"early": func(_ context.Context, tx *sql.Tx, _ *message) error {
		defer func() { _ = tx.Rollback() }()
		return consumer.Postpone(time.Hour, errors.New("no such order yet"))
	}})
	f.run("a", "early", "b")

	f.requireApplied("a", "b")
	require.Equal(t, []string{"postponed"}, f.column(`select reason from oncepost.quarantine`))
}

func TestTransactionOfAnEarlierMessageCannotBeUsed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var kept *sql.Tx
	var statement *sql.Stmt
	var errs []error
	f.handle(func(ctx context.Context, tx *sql.Tx, _ *message) (err error) {
		if kept != nil {
			_, execErr := kept.Exec(`insert into done (id) values ('late')`)
			_, statementErr := statement.Exec()
			errs = append(errs, execErr, statementErr, f.events.EnqueueSQL(ctx, kept, event("late")), kept.Commit(), kept.Rollback())
		}
		kept = tx
		statement, err = tx.Prepare(`insert into done (id) values ('late')`)
		return err
	})
	f.run("a", "b", "c", "d")

	f.requireApplied("a", "b", "c", "d")
	f.requireShared()
	require.NotEmpty(t, errs)
	require.NotContains(t, errs, nil)
}

func TestTimeoutStopsAStatementThatWasGivenNoContext(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config.Timeout = time.Second
	stoppedBy := make(chan error, 100)
	f.handleEach(map[string]step{"slow": func(_ context.Context, tx *sql.Tx, _ *message) error {
		_, err := tx.Exec(`select pg_sleep(60)`)
		stoppedBy <- err
		return err
	}})
	f.run("slow", "a")

	f.requireApplied("a")
	require.Contains(t, f.failure("slow"), "passed its timeout")
	require.ErrorIs(t, <-stoppedBy, context.DeadlineExceeded)
}

func TestAbandonedCallWritesNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config.Timeout = time.Second
	wake, errs := make(chan struct{}), make(chan error, 100)
	f.handleEach(map[string]step{"stuck": func(ctx context.Context, tx *sql.Tx, _ *message) error {
		// database/sql closes these from its own goroutine, when the timeout ends ctx.
		_, err := tx.QueryContext(ctx, `select generate_series(1, 10)`)
		<-wake
		ctx = context.WithoutCancel(ctx)
		_, execErr := tx.ExecContext(ctx, `insert into done (id) values ('late')`)
		errs <- err
		errs <- execErr
		errs <- f.events.EnqueueSQL(ctx, tx, event("late"))
		return nil
	}})
	f.run("stuck", "a")
	close(wake)

	require.NoError(t, <-errs)
	require.Error(t, <-errs)
	require.Error(t, <-errs)
	require.Contains(t, f.failure("stuck"), "abandoned")
	f.requireApplied("a")
	testenv.Eventually(t, "the pool has all its connections", func() bool { return f.pool.Stat().AcquiredConns() == 0 })
}
