package pgproxy_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

const insertNote = "insert into note values ($1)"

type fixture struct {
	*pgproxy.Proxy
	t      *testing.T
	direct *pgx.Conn
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	databaseURL := testenv.DatabaseURL(t)
	proxy, err := pgproxy.Start(databaseURL)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	b := fixture{Proxy: proxy, t: t, direct: connect(t, databaseURL)}
	_, err = b.direct.Exec(t.Context(), "create table note (n integer unique deferrable initially deferred)")
	require.NoError(t, err)
	return b
}

func connect(t *testing.T, databaseURL string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (b fixture) has(n int) (found bool) {
	require.NoError(b.t, b.direct.QueryRow(b.t.Context(), "select exists (select from note where n = $1)", n).Scan(&found))
	return found
}

type writer func(ctx context.Context, conn *pgx.Conn, n int) error

func inTransaction(ctx context.Context, conn *pgx.Conn, n int) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, insertNote, n)
		return err
	})
}

var writers = map[string]writer{
	"transaction": inTransaction,
	"copy": func(ctx context.Context, conn *pgx.Conn, n int) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			_, err := tx.CopyFrom(ctx, pgx.Identifier{"note"}, []string{"n"}, pgx.CopyFromRows([][]any{{n}}))
			return err
		})
	},
	"pipeline": func(ctx context.Context, conn *pgx.Conn, n int) error {
		var batch pgx.Batch
		batch.Queue("begin")
		batch.Queue(insertNote, n)
		batch.Queue("commit")
		return conn.SendBatch(ctx, &batch).Close()
	},
	"autocommit": func(ctx context.Context, conn *pgx.Conn, n int) error {
		_, err := conn.Exec(ctx, insertNote, n)
		return err
	},
	"simple protocol": func(ctx context.Context, conn *pgx.Conn, n int) error {
		_, err := conn.Exec(ctx, insertNote, pgx.QueryExecModeSimpleProtocol, n)
		return err
	},
}

func TestFaultsAtTheCommitLeaveWhatTheyPromise(t *testing.T) {
	b := newFixture(t)
	faults := map[string]struct {
		arm     func(string) *pgproxy.Fault
		commits bool
	}{
		"lost reply": {b.LoseCommitReply, true},
		"cut":        {b.CutBeforeCommit, false},
		"terminated": {b.TerminateBeforeCommit, false},
	}
	n := 0
	for faultName, kind := range faults {
		for writerName, write := range writers {
			n += 2
			t.Run(faultName+"/"+writerName, func(t *testing.T) {
				conn := connect(t, b.URL())
				require.NoError(t, write(t.Context(), conn, n), "prepares the statement")
				fault := kind.arm("NOTE")
				_, err := conn.Exec(t.Context(), "begin; select 'another table'; commit")
				require.NoError(t, err)
				require.False(t, fault.Fired())

				require.Error(t, write(t.Context(), conn, n+1))
				require.True(t, fault.Fired())
				require.Equal(t, kind.commits, b.has(n+1))
				require.NoError(t, write(t.Context(), connect(t, b.URL()), -n), "a fault strikes once")
			})
		}
	}
}

func TestLostReplyWaitsForATransactionThatCommits(t *testing.T) {
	b := newFixture(t)
	require.NoError(t, inTransaction(t.Context(), b.direct, 1))
	fault, conn := b.LoseCommitReply("note"), connect(t, b.URL())
	for name, write := range writers {
		var refusal *pgconn.PgError
		require.ErrorAs(t, write(t.Context(), conn, 1), &refusal, name)
		require.Equal(t, "23505", refusal.Code, name)
		require.False(t, fault.Fired(), name)
	}
	require.Error(t, inTransaction(t.Context(), conn, 2))
	require.True(t, fault.Fired())
	require.True(t, b.has(2))
}

func TestFaultsAfterAStatementRollItsTransactionBack(t *testing.T) {
	b := newFixture(t)
	for _, arm := range []func(string) *pgproxy.Fault{b.CutAfter, b.TerminateAfter} {
		fault := arm("note")
		tx, err := connect(t, b.URL()).Begin(t.Context())
		require.NoError(t, err)
		_, err = tx.Exec(t.Context(), insertNote, 1)
		require.NoError(t, err)
		require.True(t, fault.Fired())
		require.Error(t, tx.Commit(t.Context()))
		require.False(t, b.has(1))
	}
}

func TestDisarmedFaultNeverStrikes(t *testing.T) {
	b := newFixture(t)
	b.CutBeforeCommit("note").Disarm()
	require.NoError(t, inTransaction(t.Context(), connect(t, b.URL()), 1))
}

func TestOutageCutsAndRefusesUntilItEnds(t *testing.T) {
	b := newFixture(t)
	conn := connect(t, b.URL())
	b.Refuse(true)
	require.Equal(t, 1, b.CutAll())
	require.Error(t, conn.Ping(t.Context()))
	_, err := pgx.Connect(t.Context(), b.URL())
	require.Error(t, err)
	require.Positive(t, b.Counts().Refused)
	b.Refuse(false)
	require.NoError(t, connect(t, b.URL()).Ping(t.Context()))
}

func TestSilentConnectionNeverAnswersButANewOneDoes(t *testing.T) {
	b := newFixture(t)
	conn := connect(t, b.URL())
	require.Equal(t, 1, b.Silence())
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, inTransaction(ctx, conn, 1), context.DeadlineExceeded)
	require.NoError(t, inTransaction(t.Context(), connect(t, b.URL()), 2))
	require.False(t, b.has(1))
}

func TestSwitchMovesOnlyNewConnections(t *testing.T) {
	b := newFixture(t)
	second, err := pgproxy.Start(b.direct.Config().ConnString())
	require.NoError(t, err)
	defer second.Close()
	old := connect(t, b.URL())
	require.NoError(t, b.SwitchTo(second.URL()))
	require.NoError(t, inTransaction(t.Context(), old, 1))
	require.Zero(t, second.Counts().Transactions)
	require.NoError(t, inTransaction(t.Context(), connect(t, b.URL()), 2))
	require.EqualValues(t, 1, second.Counts().Transactions)
}

func TestRoundTripsAreCountedAndDelayed(t *testing.T) {
	b := newFixture(t)
	conn := connect(t, b.URL())
	require.NoError(t, inTransaction(t.Context(), conn, 1))
	before, started := b.Counts(), time.Now()
	b.SetDelay(20 * time.Millisecond)
	require.NoError(t, inTransaction(t.Context(), conn, 2))
	require.GreaterOrEqual(t, time.Since(started), 60*time.Millisecond)
	require.Equal(t, before.RoundTrips+3, b.Counts().RoundTrips)
	require.Equal(t, before.Transactions+1, b.Counts().Transactions)
}
