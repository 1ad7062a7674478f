package relay_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// settleTimers waits until only this many timers are left, and the others are published.
func (f *fixture) settleTimers(left int) {
	f.t.Helper()
	testenv.Eventually(f.t, "the timers to fire", func() bool { return f.count(`select count(*) from oncepost.timer`) == left })
	f.settle(0)
}

func TestATimerFiresOnceWithItsIDAndTraceAndNeverEarly(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1)
		f.start(relay.Config{Name: "relay"})
		f.awaitActive("relay")
		f.exec(`select oncepost.schedule('far off', now() + '1 hour', $1, 'T', 'k', '')`, topic)

		ctx, first := f.traced("rojo=1"), time.Now().Add(500*time.Millisecond)
		due := func(n int) time.Time { return first.Add(time.Duration(n) * 7 * time.Millisecond) }
		require.NoError(t, pgx.BeginFunc(ctx, f.pool, func(tx pgx.Tx) error {
			for _, n := range rand.New(rand.NewPCG(1, 1)).Perm(50) {
				id := strconv.Itoa(n)
				require.NoError(t, f.outbox.Schedule(ctx, tx, outbox.Timer{Name: id, At: due(n), Event: event(topic, "k", id)}))
			}
			return nil
		}))
		f.settleTimers(1)

		records := published(t, topic)
		require.Equal(t, numbers(0, 49), ids(records))
		for n, record := range records {
			fired, err := time.Parse(time.RFC3339Nano, header(record, "ce_time"))
			require.NoError(t, err)
			require.False(t, fired.Before(due(n)), "timer %d was due at %s, and fired at %s", n, due(n), fired)
			require.ElementsMatch(t, []string{"traceparent: " + traceParent, "tracestate: rojo=1"}, traceHeaders(record))
		}
	})
}

func TestEachTimerFiresOrIsCancelledWhileTheTwoRace(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.start(relay.Config{})
	random := rand.New(rand.NewPCG(1, 2))
	var unstopped []string
	// Each timer is due at once, and its cancel comes after a random number of others.
	var waiting []string
	for n, stops := 0, 0; stops < 100 || len(unstopped) < 100 || len(waiting) > 0; n++ {
		require.Less(t, n, 200_000, "one side always won")
		if stops < 100 || len(unstopped) < 100 {
			waiting = append(waiting, strconv.Itoa(n))
			f.exec(`select oncepost.schedule($1, now(), $2, 'T', 'k', '', $1)`, strconv.Itoa(n), topic)
			if len(waiting) < 20 {
				continue
			}
		}
		i := random.IntN(len(waiting))
		if testenv.Value[bool](t, f.pool, `select oncepost.cancel($1)`, waiting[i]) {
			stops++
		} else {
			unstopped = append(unstopped, waiting[i])
		}
		waiting = slices.Delete(waiting, i, i+1)
	}
	f.settleTimers(0)
	require.ElementsMatch(t, unstopped, ids(published(t, topic)))
}

func TestAnOpenTransactionDelaysOnlyItsOwnTimer(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.exec(`select oncepost.schedule(name, now() - ago, $1, 'T', 'k', '', name)
		from (values ('locked', interval '2 hours'), ('free', '1 hour')) t(name, ago)`, topic)
	tx := f.open()
	require.NoError(t, f.outbox.Unschedule(t.Context(), tx, "locked"))
	late := f.open()
	require.NoError(t, f.outbox.Schedule(t.Context(), late, outbox.Timer{Name: "late", After: -3 * time.Hour, Event: event(topic, "k", "committed late")}))
	f.start(relay.Config{})
	f.settleTimers(1)
	f.exec(`select oncepost.schedule('new', now() + '100 ms', $1, 'T', 'k', '', 'new')`, topic)
	f.settleTimers(1)

	require.NoError(t, tx.Rollback(t.Context()))
	f.settleTimers(0)
	require.NoError(t, late.Commit(t.Context()))
	f.settleTimers(0)
	require.Equal(t, []string{"free", "new", "locked", "committed late"}, ids(published(t, topic)))
}

func TestAStandbyFiresTheTimersOfARelayThatStopped(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1)
		stop := f.start(relay.Config{Name: "first"})
		f.awaitActive("first")
		f.start(relay.Config{Name: "standby"})
		f.exec(`select oncepost.schedule(n::text, now() + n * interval '5 ms', $1, 'T', 'k', '', n::text) from generate_series(1, 200) n`, topic)
		f.exec(`select oncepost.schedule('last', now() + '1 hour', $1, 'T', 'k', '', '201')`, topic)
		testenv.Consume(t, topic, 1)
		stop()
		f.exec(`select oncepost.schedule('last', now() + '1 s', $1, 'T', 'k', '', '201')`, topic)
		f.settleTimers(0)
		require.Equal(t, numbers(1, 201), ids(published(t, topic)))
	})
}

func TestOverdueTimersFireInOrderWithoutStarvingEvents(t *testing.T) {
	t.Parallel()
	const timers = 40_000
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.exec(`insert into oncepost.timer (name, due_at, id, type, topic, key)
		select n, now() - interval '1 day' + n * interval '1 ms', n, 'Timer', $1, 'k' from generate_series(1, $2::int) n order by md5(n::text)`, topic, timers)
	// The event is enqueued by the first firing, so it finds nearly all the timers still waiting.
	f.exec(fmt.Sprintf(`
		create function public.enqueue_one() returns trigger language plpgsql as $$
		begin perform oncepost.enqueue('%s', 'Ordinary', 'other', '', 'ordinary'); return null; end $$;
		create trigger enqueue_one after delete on oncepost.timer for each row when (old.name = '1') execute function public.enqueue_one()`, topic))
	f.start(relay.Config{})
	f.settleTimers(0)

	got := ids(published(t, topic))
	place := slices.Index(got, "ordinary")
	require.Less(t, place, timers/2)
	require.Equal(t, numbers(1, timers), slices.Delete(got, place, place+1))
}

func TestLargeTimersFireInBatchesThatFitARead(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.exec(`select oncepost.schedule(n::text, now(), $1, 'T', 'k', repeat('x', 900000), n::text) from generate_series(1, 40) n`, topic)
	f.exec(`create table fired (xid xid8 default pg_current_xact_id());
		create function public.note() returns trigger language plpgsql as $$ begin insert into public.fired default values; return null; end $$;
		create trigger note after delete on oncepost.timer for each row execute function public.note()`)
	f.start(relay.Config{})
	f.settleTimers(0)
	require.Equal(t, numbers(1, 40), ids(published(t, topic)), "timers of one instant fire in the order of scheduling")
	require.Less(t, f.count(`select max(n) from (select count(*) n from fired group by xid) batches`), 20)
}
