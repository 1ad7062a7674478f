package consumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
)

// fixtureWith is a fixture on the given pool, whose batches are never cut short by time.
func fixtureWith(t *testing.T, pool *pgxpool.Pool) *fixture {
	f := &fixture{t: t, pool: pool, topic: testenv.Topic(t, 1)}
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	f.exec(`create table done (seq bigint generated always as identity, id text, key bytea, value bytea); grant insert on done to public`)
	f.config = consumer.Config{
		Brokers: testenv.Brokers(t), Group: testenv.Name(t, "group"), Topics: []string{f.topic}, Identity: consumer.Header("id"),
		MaxAttempts: 2, RetryDelay: time.Millisecond, BatchTime: time.Hour, Logger: testenv.Logger(t),
	}
	return f
}

func (f *fixture) recordLog() *testenv.LogBuffer {
	log := &testenv.LogBuffer{}
	f.config.Logger = slog.New(slog.NewMultiHandler(f.config.Logger.Handler(), slog.NewTextHandler(log, nil)))
	return log
}

func numbered(from, to int) (records []*kgo.Record) {
	for n := from; n <= to; n++ {
		records = append(records, record(fmt.Sprint(n), fmt.Sprint(n), "v"))
	}
	return records
}

func TestAHandlersRoleNeedsNoGrantOnOncepostsTables(t *testing.T) {
	t.Parallel()
	role := testenv.Role(t)
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	effects, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	work := func(ctx context.Context, tx pgx.Tx, set string, m *message) error {
		if _, err := tx.Exec(ctx, set); err != nil {
			return err
		}
		if _, err := effects.Enqueue(m.Context(ctx), tx, effect.Effect{Kind: "call"}); err != nil {
			return err
		}
		if err := events.Enqueue(m.Context(ctx), tx, outbox.Event{Type: "T", Topic: "t"}); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `insert into public.done (id) values (current_user)`)
		return err
	}
	for _, set := range []string{`set local role ` + role, `set role ` + role + `; set search_path = ''`, `select public.enter()`,
		`set local session authorization ` + role} {
		for _, kind := range []string{"ordinary", "alone", "batch"} {
			t.Run(kind+" "+strings.ReplaceAll(set, role, "r"), func(t *testing.T) {
				t.Parallel()
				f := fixtureWith(t, testenv.Pool(t, testenv.DatabaseURL(t)+"&pool_max_conns=1"))
				f.exec(`create function enter() returns text language sql as $$ select set_config('role', '` + role + `', false) $$`)
				f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error { return work(ctx, tx, set, m) })
				switch kind {
				case "alone":
					f.config.BatchSize = 1
				case "batch":
					f.config.Handler = consumer.HandleBatch(f.decode, func(ctx context.Context, tx pgx.Tx, messages []*message) (err error) {
						for i := 0; i < len(messages) && err == nil; i++ {
							err = work(ctx, tx, set, messages[i])
						}
						return err
					})
				}
				f.send(numbered(1, 20)...)
				f.start()
				f.settle()
				require.Equal(t, []int{20, 20, 20}, one[[]int](f, `select array[(select count(*) from done where id = $1),
					(select count(*) from oncepost.outbox), (select count(*) from oncepost.effect)]`, role))
			})
		}
	}
}

func TestASessionSettingReachesNeitherTheNextMessageNorThePool(t *testing.T) {
	t.Parallel()
	for _, set := range []string{`set app.region = 'south'; set work_mem = '9MB'`, `select set_config('app.region', 'south', false)`, `reset all`} {
		t.Run(set, func(t *testing.T) {
			t.Parallel()
			f := fixtureWith(t, sharingPool(t, "cache_statement"))
			const settings = `concat(current_setting('app.region'), current_setting('work_mem'))`
			f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, _ *message) error {
				_, err := tx.Exec(ctx, `insert into done (id) values (`+settings+`); `+set)
				return err
			})
			f.send(numbered(1, 5)...)
			stop := f.start()
			f.settle()
			stop()
			require.Equal(t, []string{"north5MB", "north5MB", "north5MB", "north5MB", "north5MB"}, f.done())
			for _, conn := range f.pool.AcquireAllIdle(t.Context()) {
				var now string
				err := conn.QueryRow(t.Context(), `select `+settings).Scan(&now)
				conn.Release()
				require.NoError(t, err)
				require.Equal(t, "north5MB", now)
			}
		})
	}
}

func TestALocalSettingThatTheHandlerResetsDoesNotReachThePool(t *testing.T) {
	t.Parallel()
	f := fixtureWith(t, testenv.Pool(t, testenv.DatabaseURL(t)+"&pool_max_conns=1"))
	f.config.BatchSize = 1
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, _ *message) (err error) {
		for _, sql := range []string{`insert into done (id) values (coalesce(current_setting('app.tenant', true), ''))`,
			`set local app.tenant = 'acme'`, `reset app.tenant`} {
			if _, err = tx.Exec(ctx, sql); err != nil {
				break
			}
		}
		return err
	})
	f.send(numbered(1, 3)...)
	f.start()
	f.settle()
	require.Equal(t, []string{"", "", ""}, f.done())
}

func TestAHandlerCannotMakeTheCommitLessDurable(t *testing.T) {
	t.Parallel()
	f := fixtureWith(t, testenv.Pool(t, testenv.DatabaseURL(t)))
	f.exec(`create function at_commit() returns trigger language plpgsql as $$
			begin update done set value = current_setting('synchronous_commit')::bytea where id = new.id; return null; end $$;
		create constraint trigger at_commit after insert on done initially deferred for each row execute function at_commit()`)
	f.before(func(ctx context.Context, tx pgx.Tx, m *message) error {
		_, err := tx.Exec(ctx, `set local synchronous_commit = `+m.ID)
		return err
	})
	f.send(record("off", "1", "v"), record("remote_apply", "2", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"on", "remote_apply"}, column[string](f, `select convert_from(value, 'UTF8') from done order by seq`))
}

func TestADeferredCheckAddedWhileTheConsumerRunsIsHonoured(t *testing.T) {
	t.Parallel()
	f := fixtureWith(t, testenv.Pool(t, testenv.DatabaseURL(t)))
	f.exec(`create table entry (n int)`)
	f.before(func(ctx context.Context, tx pgx.Tx, m *message) error {
		_, err := tx.Exec(ctx, `insert into entry values ($1::text::int)`, m.Value)
		return err
	})
	f.send(record("a", "1", "1"), record("b", "2", "1"))
	f.start()
	f.settle()
	f.exec(onInsert("deferred", `if (select sum(n) from entry) < 0 then raise 'overdrawn'; end if`))
	f.send(record("debit", "3", "-100"), record("credit", "4", "100"))
	f.settle()
	require.Equal(t, []string{"a", "b", "credit"}, f.done())
	require.Equal(t, []string{"debit:failed"}, f.quarantine())
}

func TestABatchHandlersEventsKeepTheirOrderAroundATriggersOwn(t *testing.T) {
	t.Parallel()
	f := fixtureWith(t, testenv.Pool(t, testenv.DatabaseURL(t)))
	f.exec(`create table entry (n int);` + onInsert("", `perform oncepost.enqueue('t', 'T', 'k'::text, 'trigger' || new.n)`))
	f.config.Handler = consumer.HandleBatch(f.decode, func(ctx context.Context, tx pgx.Tx, messages []*message) error {
		for _, m := range messages {
			n := int(m.Record.Offset)
			if err := enqueue("go")(m.Context(ctx), tx, n, nil); err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, `insert into entry values ($1)`, n); err != nil {
				return err
			}
		}
		return nil
	})
	f.send(numbered(1, 2)...)
	f.start()
	f.settle()
	require.Equal(t, []string{"go0", "trigger0", "go1", "trigger1"}, column[string](f, `select convert_from(value, 'UTF8') from oncepost.outbox order by seq`))
}
