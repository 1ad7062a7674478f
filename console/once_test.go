package console_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

const post = http.MethodPost

func TestARepairSubmittedManyTimesToTwoConsolesHappensOnce(t *testing.T) {
	t.Parallel()
	pool := newDatabase(t)
	first, second := newSite(t, pool, console.Config{}), newSite(t, pool, console.Config{})
	first.quarantine(3)
	submitAtOnce := func(path, body, result string, headers ...string) {
		var submitting sync.WaitGroup
		for _, s := range []*site{first, second, first, second, first, second} {
			submitting.Go(func() { assert.JSONEq(t, result, s.call(repairer, post, path, body, headers...).body) })
		}
		submitting.Wait()
	}

	// A retry could be done any number of times, and would be in the audit trail as often.
	submitAtOnce("/quarantine/1/retry", `{"reason": "a test"}`, `{"marked": 1}`, "Idempotency-Key", "k")
	require.Equal(t, http.StatusConflict, first.call(repairer, post, "/quarantine/2/retry", `{"reason": "a test"}`, "Idempotency-Key", "k").status)
	_, retry := first.plan(repairer, "/quarantine/retry", `"all": true`)
	submitAtOnce("/quarantine/retry", retry, `{"marked": 3}`)
	require.Equal(t, 2, first.count("oncepost.audit where actor = 'repairer' and reason = 'a test'"))

	// After a discard the plan can no longer be made, and a repeat still gets the first answer.
	_, discard := first.plan(repairer, "/quarantine/2/discard", ``)
	submitAtOnce("/quarantine/2/discard", discard, `{"discarded": 1}`)
	require.NoError(t, first.console.Shutdown(t.Context()))
	restarted := newSite(t, pool, console.Config{})
	require.JSONEq(t, `{"discarded": 1}`, restarted.must(repairer, post, "/quarantine/2/discard", discard))
	restarted.refuses(http.StatusConflict, "another request", repairer, post, "/quarantine/3/discard", discard)
	require.Equal(t, 3, first.count("oncepost.audit"))
	require.Equal(t, 2, first.count("oncepost.quarantine"))
}

func TestWhatIsCarriedOutIsWhatWasShown(t *testing.T) {
	t.Parallel()
	s := newSite(t, newDatabase(t), console.Config{})
	_, none := s.plan(repairer, "/quarantine/discard", `"consumer": "bulk"`)
	s.quarantine(3)
	s.refuses(http.StatusConflict, "no longer as the plan showed", repairer, post, "/quarantine/discard", none)

	summary, discard := s.plan(repairer, "/quarantine/discard", `"consumer": "bulk"`)
	require.Equal(t, "Discard 3 records (3 failed) for good.", summary)
	s.refuses(http.StatusConflict, "no longer as the plan showed", repairer, post, "/quarantine/retry", discard)
	s.quarantine(2)
	require.JSONEq(t, `{"discarded": 3}`, s.must(repairer, post, "/quarantine/discard", discard))
	require.Equal(t, []string{"m-3", "m-4"}, testenv.Column[string](t, s.pool, `select message_id from oncepost.quarantine order by id`))

	// An older record comes to match.
	s.exec(`update oncepost.quarantine set reason = 'held' where message_id = 'm-3'`)
	_, discard = s.plan(repairer, "/quarantine/discard", `"with_reason": "failed"`)
	s.exec(`update oncepost.quarantine set reason = 'failed'`)
	s.refuses(http.StatusConflict, "no longer as the plan showed", repairer, post, "/quarantine/discard", discard)
	require.Equal(t, 2, s.count("oncepost.quarantine"))

	const schedule = `select oncepost.schedule('expire', now() + $1::text::interval, 'orders', 'Expired', 'k', '{}')`
	s.exec(schedule, "1 hour")
	_, cancel := s.plan(repairer, "/timers/expire/cancel", ``)
	s.exec(schedule, "2 hours")
	s.refuses(http.StatusConflict, "no longer as the plan showed", repairer, post, "/timers/expire/cancel", cancel)
	require.Equal(t, 1, s.count("oncepost.timer"))
}

type run struct {
	State, Summary string
	Done, Total    int
	Problem        struct{ Detail string }
}

// startBlockedRetry starts a retry of 600 records, whose second transaction waits for the one that is returned.
func (s *site) startBlockedRetry() (blocker pgx.Tx, follow func(*site, string) run) {
	s.quarantine(600)
	blocker, err := s.pool.Begin(s.t.Context())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = blocker.Rollback(context.Background()) })
	_, err = blocker.Exec(s.t.Context(), `select from oncepost.quarantine where id = 600 for update`)
	require.NoError(s.t, err)

	got := s.call(repairer, post, "/quarantine/retry", `{"all": true, "reason": "a test"}`, "Prefer", "respond-async")
	require.Equal(s.t, http.StatusAccepted, got.status, got.body)
	follow = func(from *site, query string) run {
		return decode[run](s.t, from.get(reader, strings.TrimPrefix(got.header.Get("Location"), "/api/v1")+query))
	}
	testenv.Eventually(s.t, "the progress to show", func() bool { return follow(s, "") == run{State: "running", Done: 500, Total: 600} })
	return blocker, follow
}

func TestALongRepairOutlivesItsRequestAndAnyConsoleReportsOnIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, newDatabase(t), console.Config{})
	blocker, follow := s.startBlockedRetry()
	require.NoError(t, blocker.Rollback(t.Context()))
	require.Equal(t, run{State: "succeeded", Summary: "Marked 600 records for a running worker to replay.", Done: 600, Total: 600},
		follow(newSite(t, s.pool, console.Config{}), "?wait=20"))
	require.Equal(t, 600, s.count("oncepost.quarantine where retry"))

	// What a console leaves if it is killed.
	s.exec(`update oncepost.console_repair set finished_at = null, renewed_at = now() - interval '1 minute'`)
	require.Equal(t, "interrupted", follow(s, "").State)
}

func TestAShutdownInterruptsARepairAndSaysHowFarItCame(t *testing.T) {
	t.Parallel()
	s := newSite(t, newDatabase(t), console.Config{})
	_, follow := s.startBlockedRetry()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, s.console.Shutdown(ended), context.Canceled)

	stopped := follow(s, "")
	require.Equal(t, "failed", stopped.State)
	require.Regexp(t, "console was stopped.* 500 of 600", stopped.Problem.Detail)
	s.refuses(http.StatusServiceUnavailable, "stopping", repairer, post, "/effects/pause", `{"reason": "a test"}`)
}
