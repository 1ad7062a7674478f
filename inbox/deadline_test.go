package inbox_test

import (
	"context"
	"net/url"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestWorkThatIgnoresItsContextLosesTheKeyAndItsLocks(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]time.Duration{"at its timeout": time.Second, "when the caller leaves": time.Hour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t)
			box := b.inboxOn(testenv.Pool(t, withSetting(t, b.url, "pool_max_conns", "1")), inbox.Config{Timeout: timeout})
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			resume, late := make(chan struct{}), make(chan error)
			requireOutcome(t, inbox.RolledBack, box.Do(ctx, payment, content(30), func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
				result, err := credit(30)(ctx, tx)
				if timeout == time.Hour {
					leave()
				}
				<-resume
				_, lateErr := tx.Conn().Exec(context.Background(), `rollback; update account set balance = 1000`)
				late <- lateErr
				return result, err
			}))
			requireOutcome(t, inbox.Applied, pay(t, box, payment, 30))
			close(resume)
			require.Error(t, <-late)
			b.requireState(30, 1)
		})
	}
}

func TestRetriesOfOneStuckOperationDoNotStopOthers(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	box := b.inbox(inbox.Config{Timeout: 400 * time.Millisecond})
	calls := make(chan struct{}, 100)
	for range cap(calls) {
		require.Error(t, box.Do(t.Context(), payment, nil, func(context.Context, pgx.Tx) (inbox.Result, error) {
			calls <- struct{}{}
			<-t.Context().Done()
			return inbox.Result{}, nil
		}).Cause)
	}
	require.LessOrEqual(t, len(calls), 3)
	testenv.Eventually(t, "another operation applies", func() bool { return pay(t, box, inbox.Identity{ID: "other"}, 30).Cause == nil })
	b.requireState(30, 1)
}

func TestWorkThatEndsItsGoroutineRollsBack(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	report := b.inbox(inbox.Config{}).Do(t.Context(), payment, nil, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		defer runtime.Goexit()
		return credit(30)(ctx, tx)
	})
	require.ErrorContains(t, requireOutcome(t, inbox.RolledBack, report).Cause, "Goexit")
	b.requireState(0, 0)
}

// holdCommits makes each COMMIT that changed the balance wait until release is called.
func (b *bank) holdCommits() (release func()) {
	t := b.t
	b.exec(`create function slow() returns trigger language plpgsql as
		$$ begin set local lock_timeout = 0; perform pg_advisory_xact_lock(1); return null; end $$;
		create constraint trigger slow after update on account initially deferred for each row execute function slow()`)
	blocker, err := b.pool.Begin(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = blocker.Rollback(context.Background()) })
	_, err = blocker.Exec(t.Context(), `select pg_advisory_xact_lock(1)`)
	require.NoError(t, err)
	return func() { require.NoError(t, blocker.Rollback(t.Context())) }
}

func TestASlowCommitIsUnknownAtOnceAndStillFinishes(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	release := b.holdCommits()
	pool := testenv.Pool(t, b.url)
	ctx, cancel := context.WithCancel(t.Context())
	done := inBackground(func() inbox.Report { return b.inboxOn(pool, inbox.Config{}).Do(ctx, payment, content(30), credit(30)) })
	b.awaitWaiting("advisory", 1)
	cancel()
	requireOutcome(t, inbox.Unknown, <-done)
	pool.Close()

	// Had either of them waited for the commit, that would have been cut off.
	release()
	requireOutcome(t, inbox.Replayed, pay(t, b.inbox(inbox.Config{}), payment, 30))
	b.requireState(30, 1)
}

func TestOneRequestThatMeetsSilenceClearsThePoolForTheNext(t *testing.T) {
	t.Parallel()
	const connections = 8
	b := newBank(t)
	proxy, pool := testenv.ProxiedPool(t, withSetting(t, b.url, "pool_max_conns", "8"))
	box := b.inboxOn(pool, inbox.Config{Wait: time.Second})
	var opened, used sync.WaitGroup
	opened.Add(connections)
	for range connections {
		used.Go(func() {
			_ = pgx.BeginFunc(t.Context(), pool, func(pgx.Tx) error { opened.Done(); opened.Wait(); return nil })
		})
	}
	used.Wait()
	require.Equal(t, connections, proxy.Silence())

	requireOutcome(t, inbox.Unknown, pay(t, box, payment, 30))
	testenv.Eventually(t, "the silent connections have left the pool", func() bool { return pool.Stat().TotalConns() <= 1 })
	requireOutcome(t, inbox.Applied, pay(t, box, payment, 30))
}

func withSetting(t *testing.T, databaseURL, name, value string) string {
	parsed, err := url.Parse(databaseURL)
	require.NoError(t, err)
	query := parsed.Query()
	query.Set(name, value)
	parsed.RawQuery = query.Encode()
	return parsed.String()
}
