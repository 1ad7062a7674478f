package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/outbox"
)

// timerStep does what a message such as "schedule a" says. The timer's event holds the message's ID.
func (f *fixture) timerStep(ctx context.Context, tx pgx.Tx, m *message) (err error) {
	verb, name, _ := strings.Cut(m.Value, " ")
	schedule := func(tx pgx.Tx) error {
		return f.events.Schedule(ctx, tx, outbox.Timer{Name: name, After: time.Hour, Event: outbox.Event{Topic: "t", Type: "T", Value: []byte(m.ID)}})
	}
	var stopped bool
	switch verb {
	case "schedule":
		return schedule(tx)
	case "unschedule":
		return f.events.Unschedule(ctx, tx, name)
	case "fail":
		return errors.Join(schedule(tx), errors.New("it failed"))
	case "undo":
		_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return errors.Join(schedule(tx), errors.New("undo")) })
		return nil
	case "schedule-sql":
		_, err = tx.Exec(ctx, `select oncepost.schedule($1, now() + '1 hour', 't', 'T', null, $2::text)`, name, m.ID)
		return err
	case "cancel":
		stopped, err = f.events.Cancel(ctx, tx, name)
	case "cancel-after-reset":
		if _, err = tx.Exec(ctx, `reset all`); err == nil {
			err = tx.QueryRow(ctx, `select oncepost.cancel($1)`, name).Scan(&stopped)
		}
	case "cancel-sql":
		err = tx.QueryRow(ctx, `select oncepost.cancel($1)`, name).Scan(&stopped)
	case "cancel-trigger":
		_, err = tx.Exec(ctx, `insert into paid values ($1, $2)`, m.ID, name)
		return err
	case "stop-or-fail":
		_, err = tx.Exec(ctx, `select must_stop($1)`, name)
		return err
	case "stop-or-fail-and-postpone":
		if _, err = tx.Exec(ctx, `select must_stop($1)`, name); err != nil {
			return consumer.Postpone(time.Hour, err)
		}
	case "stop-or-postpone":
		if err = tx.QueryRow(ctx, `select stop($1)`, name).Scan(&stopped); err == nil && !stopped {
			return consumer.Postpone(time.Hour, nil)
		}
	}
	if err == nil && stopped {
		_, err = tx.Exec(ctx, `insert into stopped values ($1)`, m.ID)
	}
	return err
}

// runTimerSteps sends messages such as "acme: schedule a", numbered from 0, before the consumer starts, so that they share a batch.
func (f *fixture) runTimerSteps(steps ...string) {
	f.exec(`
		create table stopped (id text);
		create table paid (id text, name text);
		create function on_paid() returns trigger language plpgsql as $$
		begin
			if oncepost.cancel(new.name) then insert into stopped values (new.id); end if;
			return null;
		end $$;
		create function stop(name text) returns boolean language sql as 'select oncepost.cancel(name)';
		create function must_stop(name text) returns void language plpgsql as $$
		begin
			if not stop(name) then raise 'no timer waits'; end if;
		end $$;
		create trigger on_paid after insert on paid for each row execute function on_paid()`)
	f.config.Tenant = consumer.Header("tenant")
	var records []*kgo.Record
	for n, step := range steps {
		tenant, value, _ := strings.Cut(step, ": ")
		r := record(fmt.Sprint(n), fmt.Sprint(n), value)
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: "tenant", Value: []byte(tenant)})
		records = append(records, r)
	}
	f.send(records...)
	f.start()
	f.settle()
}

// timers lists them as "tenant/name:message".
func (f *fixture) timers() []string {
	return column[string](f, `select tenant || '/' || name || ':' || convert_from(value, 'UTF8') from oncepost.timer order by tenant, name`)
}

func (f *fixture) stopped() []string {
	return column[string](f, `select id from stopped order by id::int`)
}

func TestTimersKeepTheirOrderInABatchHoweverTheyAreChanged(t *testing.T) {
	t.Parallel()
	for _, cancel := range []string{"cancel", "cancel-sql", "cancel-trigger"} {
		t.Run(cancel, func(t *testing.T) {
			f := newFixture(t, 1)
			f.before(f.timerStep)
			f.runTimerSteps(
				"default: schedule a", "default: "+cancel+" a", "default: "+cancel+" a", "default: schedule a",
				"default: schedule b", "default: unschedule b", "default: "+cancel+" b",
				"default: unschedule c", "default: schedule c", "default: schedule c", "default: undo c", "default: fail c",
				"default: schedule d", "default: schedule-sql d",
				"default: schedule-sql e", "default: schedule e",
			)
			require.Equal(t, []string{"default/a:3", "default/c:9", "default/d:13", "default/e:15"}, f.timers())
			require.Equal(t, []string{"1"}, f.stopped())
			require.Equal(t, []string{"11:failed"}, f.quarantine())
		})
	}
}

func TestAHandlersTimersBelongToItsMessagesTenant(t *testing.T) {
	t.Parallel()
	for _, cancel := range []string{"cancel", "cancel-sql", "cancel-trigger", "cancel-after-reset"} {
		t.Run(cancel, func(t *testing.T) {
			f := newFixture(t, 1)
			f.before(f.timerStep)
			f.runTimerSteps(
				"acme: schedule a", "default: schedule a", "o'brien: schedule a",
				"zeta: "+cancel+" a", "acme: "+cancel+" a", "acme: "+cancel+" a", "zeta: unschedule a",
				"zeta: schedule b", "default: "+cancel+" b",
			)
			require.Equal(t, []string{"default/a:1", "o'brien/a:2", "zeta/b:7"}, f.timers())
			require.Equal(t, []string{"4"}, f.stopped())
			require.Empty(t, f.quarantine())
		})
	}
}

func (f *fixture) stepInBatches() {
	f.config.Handler = consumer.HandleBatch(f.decode, func(ctx context.Context, tx pgx.Tx, messages []*message) error {
		for _, m := range messages {
			if err := f.timerStep(m.Context(ctx), tx, m); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestABatchHandlersTimersBelongToEachMessagesTenant(t *testing.T) {
	f := newFixture(t, 1)
	f.stepInBatches()
	f.runTimerSteps("acme: schedule a", "zeta: schedule a", "default: schedule a", "zeta: cancel-sql a", "acme: schedule-sql b")
	require.Equal(t, []string{"acme/a:0", "acme/b:4", "default/a:2"}, f.timers())
	require.Equal(t, []string{"3"}, f.stopped())
	require.Empty(t, f.quarantine())
}

func TestAHandlerThatInsistsOnStoppingATimerThroughAFunctionFindsIt(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"stop-or-fail", "stop-or-postpone", "stop-or-fail-and-postpone"} {
		for _, tenant := range []string{"default", "acme"} {
			t.Run(verb+" for "+tenant, func(t *testing.T) {
				forBothHandlers(t, func(t *testing.T, f *fixture, kind string) {
					if f.before(f.timerStep); kind == "batch" {
						f.stepInBatches()
					}
					f.runTimerSteps(tenant+": schedule a", tenant+": "+verb+" a")
					require.Empty(t, f.quarantine())
					require.Empty(t, f.timers())
				})
			})
		}
	}
}

func TestABatchHandlersFirstMessageFindsItsTenantsTimerThroughAFunction(t *testing.T) {
	f := newFixture(t, 1)
	f.stepInBatches()
	f.exec(`select oncepost.schedule('a', now() + '1 hour', 't', 'T', 'k', 'v', tenant => 'acme')`)
	f.runTimerSteps("acme: stop-or-fail a")
	require.Empty(t, f.quarantine())
	require.Empty(t, f.timers())
}

func TestARedeliveredMessageDoesNotScheduleItsTimerAgain(t *testing.T) {
	f := newFixture(t, 1)
	f.before(f.timerStep)
	f.send(record("m", "k", "schedule a"), record("n", "k", "unschedule a"))
	f.start()
	f.settle()
	f.send(record("m", "k", "schedule a"))
	f.settle()
	require.Empty(t, f.timers())
}

func TestAHandlersRoleNeedsNoGrantOnTimers(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
		if _, err := tx.Exec(ctx, `set local role pg_monitor`); err != nil {
			return err
		}
		return f.timerStep(ctx, tx, m)
	})
	f.exec(`alter default privileges in schema public grant insert on tables to pg_monitor`)
	f.runTimerSteps("acme: schedule a", "zeta: schedule a", "acme: undo b", "acme: cancel a", "zeta: schedule b", "zeta: unschedule b")
	require.Equal(t, []string{"zeta/a:1"}, f.timers())
	require.Equal(t, []string{"3"}, f.stopped())
	require.Empty(t, f.quarantine())
}
