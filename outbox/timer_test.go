package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/outbox"
)

// timers schedules and cancels for a tenant, each time in a transaction of its own.
type timers struct {
	schedule func(tenant string, timer outbox.Timer) error
	cancel   func(tenant, name string) (bool, error)
}

func timersInEveryWay(t *testing.T, test func(*testing.T, *pgxpool.Pool, timers)) {
	t.Helper()
	t.Parallel()
	url, pool, events := database(t)
	ctx := t.Context()
	withDriver := func(driver string) timers {
		db, err := sql.Open(driver, url)
		require.NoError(t, err)
		t.Cleanup(func() { _ = db.Close() })
		transact := func(do func(*sql.Tx) error) error {
			tx, err := db.BeginTx(ctx, nil)
			require.NoError(t, err)
			return errors.Join(do(tx), tx.Commit())
		}
		return timers{
			func(tenant string, timer outbox.Timer) error {
				return transact(func(tx *sql.Tx) error { return events.ForTenant(tenant).ScheduleSQL(ctx, tx, timer) })
			},
			func(tenant, name string) (stopped bool, err error) {
				err = transact(func(tx *sql.Tx) error { stopped, err = events.ForTenant(tenant).CancelSQL(ctx, tx, name); return err })
				return stopped, err
			},
		}
	}
	for name, way := range map[string]timers{
		"pgx": {
			func(tenant string, timer outbox.Timer) error {
				return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return events.ForTenant(tenant).Schedule(ctx, tx, timer) })
			},
			func(tenant, name string) (stopped bool, err error) {
				err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { stopped, err = events.ForTenant(tenant).Cancel(ctx, tx, name); return err })
				return stopped, err
			},
		},
		"database/sql with pgx": withDriver("pgx"),
		"database/sql with pq":  withDriver("postgres"),
		"SQL function":          timerFunctions(ctx, pool),
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Exec(t, pool, `delete from oncepost.timer`)
			test(t, pool, way)
		})
	}
}

func timerFunctions(ctx context.Context, pool *pgxpool.Pool) timers {
	invalid := func(err error) error {
		if strings.HasPrefix(pg.Code(err), "22") {
			return errors.Join(outbox.ErrInvalid, err)
		}
		return err
	}
	return timers{
		func(tenant string, timer outbox.Timer) error {
			e, headers := timer.Event, [][]byte{}
			for _, header := range e.Headers {
				headers = append(headers, []byte(header.Name), header.Value)
			}
			var at *time.Time
			if !timer.At.IsZero() {
				at = &timer.At
			}
			_, err := pool.Exec(ctx, `
				select oncepost.schedule($1, coalesce($2, now() + nullif($3::interval, '0')), $4, $5, $6::bytea, $7::bytea, $8, $9, $10, tenant => $11)`,
				timer.Name, at, timer.After, e.Topic, e.Type, e.Key, e.Value, e.ID, e.ContentType, headers, tenant)
			return invalid(err)
		},
		func(tenant, name string) (stopped bool, err error) {
			err = pool.QueryRow(ctx, `select oncepost.cancel($1, $2)`, name, tenant).Scan(&stopped)
			return stopped, invalid(err)
		},
	}
}

// fire does what the relay would, and returns the events.
func fire(t *testing.T, pool *pgxpool.Pool) []outbox.Event {
	t.Helper()
	testenv.Exec(t, pool, `select oncepost.fire_timers('-infinity', '-infinity', 100, 1e9::bigint)`)
	return take(t, pool)
}

func withID(id string) outbox.Event { return valid(func(e *outbox.Event) { e.ID = id }) }

func overdue(name string, event outbox.Event) outbox.Timer {
	return outbox.Timer{Name: name, After: -time.Second, Event: event}
}

func TestEveryWayKeepsATimersEventExactly(t *testing.T) {
	timersInEveryWay(t, func(t *testing.T, pool *pgxpool.Pool, way timers) {
		for name, event := range exactEvents {
			require.NoError(t, way.schedule("acme", overdue(`'); -- "é`+strings.Repeat("n", 1014), event)), name)
			require.Equal(t, []outbox.Event{event}, fire(t, pool), name)
		}
	})
}

func TestEveryWayMovesAndCancelsOnlyATenantsOwnTimer(t *testing.T) {
	timersInEveryWay(t, func(t *testing.T, pool *pgxpool.Pool, way timers) {
		cancel := func(tenant, name string) bool {
			stopped, err := way.cancel(tenant, name)
			require.NoError(t, err)
			return stopped
		}
		nextYear := time.Now().AddDate(1, 0, 0).Truncate(time.Microsecond).In(time.FixedZone("", 5*3600+45*60))
		require.NoError(t, errors.Join(
			way.schedule("a", overdue("later", withID("replaced"))),
			way.schedule("a", outbox.Timer{Name: "later", At: nextYear, Event: withID("moved later")}),
			way.schedule("a", outbox.Timer{Name: "sooner", After: time.Hour, Event: withID("replaced")}),
			way.schedule("a", overdue("sooner", withID("moved sooner"))),
			way.schedule("a", overdue("shared", withID("cancelled"))),
			way.schedule("b", outbox.Timer{Name: "shared", After: -time.Hour, Event: withID("another tenant's")}),
		))
		require.False(t, cancel("b", "sooner"))
		require.True(t, cancel("a", "shared"))
		require.False(t, cancel("a", "shared"))

		require.Equal(t, []outbox.Event{withID("another tenant's"), withID("moved sooner")}, fire(t, pool))
		require.False(t, cancel("a", "sooner"), "it has fired")
		require.Empty(t, fire(t, pool))
		require.True(t, nextYear.Equal(testenv.Value[time.Time](t, pool, `select due_at from oncepost.timer`)))
	})
}

func TestEveryWayRefusesATimerPastTheLimits(t *testing.T) {
	event := withID("e")
	timersInEveryWay(t, func(t *testing.T, pool *pgxpool.Pool, way timers) {
		require.NoError(t, way.schedule("a", outbox.Timer{Name: "n", After: 99 * 365 * 24 * time.Hour, Event: withID("kept")}))
		for name, timer := range map[string]outbox.Timer{
			"no name":                 overdue("", event),
			"long name":               overdue(strings.Repeat("é", 513), event),
			"NUL in the name":         overdue("a\x00", event),
			"no time":                 {Name: "n", Event: event},
			"milliseconds as seconds": {Name: "n", At: time.Unix(time.Now().UnixMilli(), 0), Event: event},
			"too far ahead":           {Name: "n", After: 101 * 365 * 24 * time.Hour, Event: event},
			"too long ago":            {Name: "n", At: time.Now().AddDate(-101, 0, 0), Event: event},
			"an invalid event":        overdue("n", valid(func(e *outbox.Event) { e.Topic = "my orders" })),
		} {
			require.ErrorIs(t, way.schedule("a", timer), outbox.ErrInvalid, name)
		}
		require.ErrorIs(t, way.schedule("", overdue("n", event)), outbox.ErrInvalid, "no tenant")
		_, err := way.cancel("a", "")
		require.ErrorIs(t, err, outbox.ErrInvalid)
		require.Equal(t, []string{"kept"}, testenv.Column[string](t, pool, `select id from oncepost.timer`))
	})
}

func TestARollbackUndoesSchedulingMovingAndCancelling(t *testing.T) {
	t.Parallel()
	_, pool, events := database(t)
	ctx, undo := t.Context(), errors.New("undo")
	testenv.Exec(t, pool, `
		select oncepost.schedule(name, now() - ago, 'orders', 'T', 'k', 'v', name)
		from (values ('moved', interval '2 min'), ('cancelled', '1 min')) t(name, ago)`)
	require.ErrorIs(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		require.NoError(t, events.Schedule(ctx, tx, overdue("new", withID("new"))))
		require.NoError(t, events.Schedule(ctx, tx, outbox.Timer{Name: "moved", After: time.Hour, Event: withID("later")}))
		stopped, err := events.Cancel(ctx, tx, "cancelled")
		require.NoError(t, err)
		require.True(t, stopped, "SQL and Go share the default tenant")
		require.Empty(t, fire(t, pool), "an open transaction has these timers")
		return undo
	}), undo)
	require.Equal(t, []outbox.Event{withID("moved"), withID("cancelled")}, fire(t, pool))
}

func TestACancelThatMeetsAFiringWaitsForItsOutcome(t *testing.T) {
	t.Parallel()
	_, pool, _ := database(t)
	ctx := t.Context()
	for end, wantStopped := range map[string]bool{"commit": false, "rollback": true} {
		testenv.Exec(t, pool, `select oncepost.schedule('n', now(), 'orders', 'T', 'k', 'v')`)
		firing, err := pool.Acquire(ctx)
		require.NoError(t, err)
		_, err = firing.Exec(ctx, `begin; select oncepost.fire_timers('-infinity', '-infinity', 1, 1)`)
		require.NoError(t, err)

		var stopped bool
		answered := make(chan error)
		go func() { answered <- pool.QueryRow(ctx, `select oncepost.cancel('n')`).Scan(&stopped) }()
		awaitLockWait(t, pool)
		_, err = firing.Exec(ctx, end)
		firing.Release()
		require.NoError(t, errors.Join(err, <-answered))
		require.Equal(t, wantStopped, stopped, end)
		require.Equal(t, wantStopped, len(fire(t, pool)) == 0, end)
	}
}

func TestACancelStopsATimerThatWasCancelledAndScheduledAgainWhileItWaited(t *testing.T) {
	t.Parallel()
	_, pool, _ := database(t)
	ctx := t.Context()
	const schedule = `select oncepost.schedule('n', now(), 'orders', 'T', 'k', 'v')`
	testenv.Exec(t, pool, schedule)
	moving, err := pool.Begin(ctx)
	require.NoError(t, err)
	defer func() { _ = moving.Rollback(ctx) }()
	_, err = moving.Exec(ctx, `select oncepost.cancel('n'); `+schedule)
	require.NoError(t, err)

	var stopped bool
	answered := make(chan error)
	go func() { answered <- pool.QueryRow(ctx, `select oncepost.cancel('n')`).Scan(&stopped) }()
	awaitLockWait(t, pool)
	require.NoError(t, errors.Join(moving.Commit(ctx), <-answered))
	require.True(t, stopped, "a timer waited under the name throughout")
	require.Empty(t, fire(t, pool))
}

func awaitLockWait(t *testing.T, pool *pgxpool.Pool) {
	t.Helper()
	testenv.Eventually(t, "the cancel to wait", func() bool {
		return testenv.Value[bool](t, pool, `select exists (select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock')`)
	})
}

func TestATimersEventIsExactInEveryQueryMode(t *testing.T) {
	t.Parallel()
	url, pool, events := database(t)
	ctx := t.Context()
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		inMode := testenv.Pool(t, url+"&default_query_exec_mode="+mode)
		for name, event := range exactEvents {
			require.NoError(t, pgx.BeginFunc(ctx, inMode, func(tx pgx.Tx) error {
				err := errors.Join(events.Schedule(ctx, tx, overdue("NULL", event)), events.Schedule(ctx, tx, overdue(`{"\,`, event)))
				return errors.Join(err, events.Unschedule(ctx, tx, `{"\,`))
			}), mode, name)
			require.Equal(t, []outbox.Event{event}, fire(t, pool), "%s: %s", mode, name)
		}
	}
}
