package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
)

func queueNote(ctx context.Context, tx pgx.Tx, m *message) error {
	return consumer.QueueExecRows(ctx, tx, 1, `insert into done (id, key, value) values ($1, $2, $3)`, m.ID, m.Record.Key, m.Record.Value)
}

func TestQueuedWritesShareRoundTripsAndKeepTheirOrder(t *testing.T) {
	f := newFixture(t, 1)
	proxy, err := pgproxy.Start(f.pool.Config().ConnString())
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
		return errors.Join(queueNote(ctx, tx, m), f.events.Enqueue(ctx, tx, outbox.Event{ID: m.ID, Type: "Noted", Topic: "out"}))
	})
	ids, records := overKeys(3000, 7)
	f.send(records...)
	c, err := consumer.New(testenv.Pool(t, proxy.URL()), f.config)
	require.NoError(t, err)
	testenv.Background(t, c.Run)
	f.settle()
	require.Equal(t, ids, f.done())
	require.Equal(t, ids, column[string](f, `select id from oncepost.outbox order by seq`))
	require.Less(t, int(proxy.Counts().RoundTrips), len(ids)/3)
}

// Each message queues its write and returns nil, so every failure is met during a later message's call, or after the last.
func TestAQueuedWritesFailureIsItsOwnMessages(t *testing.T) {
	inEveryQueryMode(t, func(t *testing.T, f *fixture) {
		f.config.RetryInterval = time.Hour
		f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
			err := queueNote(ctx, tx, m)
			switch m.ID {
			case "divides":
				_ = consumer.QueueExec(ctx, tx, `update done set seq = seq / $1 where id = 'divides'`, 0)
			case "misses", "misses last":
				_ = consumer.QueueExecRows(ctx, tx, 1, `update done set key = null where id = $1`, "nobody")
			case "misspells":
				_ = consumer.QueueExec(ctx, tx, `update dome set key = null`)
			case "misses at once":
				_ = consumer.QueueExecRows(ctx, tx, 2, `select 1`)
			case "reads and gives up":
				if _, err := tx.Exec(ctx, `select 1`); err != nil {
					return consumer.Permanent(err)
				}
			case "reads and postpones":
				if _, err := tx.Exec(ctx, `select 1`); err != nil {
					return consumer.Postpone(time.Hour, err)
				}
			}
			return err
		})
		for _, id := range []string{"a", "divides", "reads and gives up", "misses", "reads and postpones", "misspells", "b", "misses at once", "c", "misses last"} {
			f.send(record(id, id, "v"))
		}
		f.start()
		f.settle()
		require.Equal(t, []string{"a", "reads and gives up", "reads and postpones", "b", "c"}, f.done())
		require.Equal(t, []string{"divides:failed", "misses:failed", "misspells:failed", "misses at once:failed", "misses last:failed"}, f.quarantine())
		causes := column[string](f, `select cause from oncepost.quarantine where attempts = 2 order by id`)
		for i, want := range []string{"division by zero", "changed 0 rows, and should have changed 1", `"dome" does not exist`, "should have changed 2", "changed 0 rows"} {
			require.Contains(t, causes[i], want)
		}
	})
}

func TestAQueuedWriteActsAsIfItRanAtOnce(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(`create table seen (id text, who text default current_setting('app.who', true), list int[], amount numeric, note text)`)
	buffer, list, note := make([]byte, 1), make([]int32, 1), new(string)
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) (err error) {
		step := func(stepErr error) { err = errors.Join(err, stepErr) }
		if m.Value == "sets" {
			_, err = tx.Exec(ctx, `select set_config('app.who', $1, true)`, m.ID)
		}
		// All of these change before the writes are sent.
		buffer[0], list[0], *note = m.ID[0], int32(m.ID[0]-'0'), "of "+m.ID
		amount := pgtype.Numeric{Int: big.NewInt(int64(list[0])), Valid: true}
		step(consumer.QueueExec(ctx, tx, `insert into seen (id, list, note) values (convert_from($1, 'UTF8'), $2, $3)`, buffer, list, note))
		if m.Value == "numeric" {
			step(consumer.QueueExec(ctx, tx, `update seen set amount = @amount where id = @id`, pgx.NamedArgs{"amount": amount, "id": m.ID}))
			amount.Int.SetInt64(99)
		}
		if m.Value == "valuer" {
			amount.Int.SetInt64(50)
			step(consumer.QueueExec(ctx, tx, `update seen set amount = $1 where id = $2`, &amount, m.ID))
			amount.Int.SetInt64(99)
		}
		if m.Value == "undoes" {
			nested, beginErr := tx.Begin(ctx)
			step(beginErr)
			step(consumer.QueueExec(ctx, nested, `delete from seen where id <> $1`, ""))
			step(nested.Rollback(ctx))
		}
		if m.Value == "reads" {
			var count int
			step(tx.QueryRow(ctx, `select count(*) from seen`).Scan(&count))
			m.SetResult(fmt.Append(nil, count))
		}
		return err
	})
	for i, value := range []string{"v", "sets", "v", "numeric", "undoes", "valuer", "reads", "v"} {
		f.send(record(fmt.Sprint(i+1), "k", value))
	}
	f.start()
	f.settle()
	require.Equal(t, []string{"1 {1} of 1", "2 2 {2} of 2", "3 {3} of 3", "4 {4} 4 of 4", "5 {5} of 5", "6 {6} 50 of 6", "7 {7} of 7", "8 {8} of 8"},
		column[string](f, `select concat_ws(' ', id, nullif(who, ''), list, amount, note) from seen order by id`))
	require.Equal(t, []string{"7=7"}, f.results())
	require.Equal(t, 1, one[int](f, `select count(distinct batch) from oncepost.receipt`), "they should have shared a transaction")
}

func TestAQueuedWriteThatNeverEndsFailsOnlyItsMessage(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout, f.config.MaxAttempts, f.config.RetryInterval = time.Second, 1, time.Hour
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
		return consumer.QueueExec(ctx, tx, `insert into done (id) select $1::text from pg_sleep(case $1 when '1' then 20 else 0 end)`, m.ID)
	})
	ids, records := overKeys(3, 3)
	f.send(records...)
	f.start()
	f.settle()
	require.Equal(t, slices.Delete(ids, 1, 2), f.done())
	require.Equal(t, []string{"1:failed"}, f.quarantine())
}

func TestALostConnectionCostsAQueuedWriteNoAttempt(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxAttempts = 1
	f.exec(`create sequence tries`)
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
		return consumer.QueueExec(ctx, tx, `
			insert into done (id) select $1::text
			where case when $1 <> '1' then true when nextval('tries') > 3 then true else pg_terminate_backend(pg_backend_pid()) end`, m.ID)
	})
	ids, records := overKeys(3, 3)
	f.send(records...)
	f.start()
	f.settle()
	require.Equal(t, ids, f.done())
	require.Equal(t, 4, one[int](f, `select last_value from tries`))
}

func TestAQueuedWriteIsInspectedLikeAnyOther(t *testing.T) {
	f := newFixture(t, 1)
	f.config.RetryInterval = time.Hour
	f.exec(`create table parent (id text primary key); create table child (parent text references parent deferrable initially deferred)`)
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
		return consumer.QueueExec(ctx, tx, `insert into `+m.ID+` values ($1)`, "p")
	})
	f.send(record("child", "a", "v"), record("parent", "b", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"child:failed"}, f.quarantine(), "a later message must not satisfy an earlier one's deferred check")
}
