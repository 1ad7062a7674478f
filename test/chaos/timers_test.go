package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/internal/history"
)

const (
	timerTick      = 100 * time.Millisecond
	changesPerTick = 10
	// A name comes up about once a second, which is also how far ahead timers are set. So changes often meet firings.
	timerNames   = 100
	longestTimer = 1500 * time.Millisecond
)

// changeTimers schedules, moves and cancels timers until stop is called. Each transaction writes what it
// did into a journal, so the journal is right even when a fault hides the outcome of a commit.
func (l *ledger) changeTimers(seed uint64) (stop func()) {
	l.timerTopic = l.EventsTopic + ".timers"
	l.Cluster.CreateTopic(l.t, l.timerTopic, 2)
	l.Exec(`create table timer_journal (seq bigserial, name text, event_id text, stopped boolean, due timestamptz, done timestamptz default clock_timestamp())`)
	events, err := outbox.New(outbox.Config{})
	require.NoError(l.t, err)
	random, scheduled := rand.New(rand.NewPCG(seed, 2)), 0

	change := func(ctx context.Context, tx pgx.Tx) (err error) {
		c := history.TimerChange{Name: fmt.Sprint("timer-", random.IntN(timerNames))}
		if random.IntN(3) == 0 {
			c.Stopped, err = events.Cancel(ctx, tx, c.Name)
		} else {
			scheduled++
			c.EventID, c.Due = fmt.Sprint(c.Name, "/", scheduled), time.Now().Add(time.Duration(random.Int64N(int64(longestTimer))))
			event := outbox.Event{ID: c.EventID, Topic: l.timerTopic, Type: "Due", Key: []byte(c.Name)}
			err = events.Schedule(ctx, tx, outbox.Timer{Name: c.Name, At: c.Due, Event: event})
		}
		if err == nil {
			_, err = tx.Exec(ctx, `insert into timer_journal (name, event_id, stopped, due) values ($1, $2, $3, $4)`, c.Name, c.EventID, c.Stopped, c.Due)
		}
		return err
	}
	transact := func() error {
		ctx, cancel := context.WithTimeout(l.t.Context(), 5*time.Second)
		defer cancel()
		return pgx.BeginFunc(ctx, l.Pool, func(tx pgx.Tx) error {
			// One that timed out may still be committing, and the journal must be in the order of the commits.
			_, err := tx.Exec(ctx, `lock timer_journal`)
			for i := 0; i < changesPerTick && err == nil; i++ {
				err = change(ctx, tx)
			}
			if err == nil && random.IntN(10) == 0 {
				return errors.New("a change of mind")
			}
			return err
		})
	}
	return testenv.Background(l.t, func(ctx context.Context) error {
		for ticks := time.Tick(timerTick); ctx.Err() == nil; <-ticks {
			_ = transact() // PostgreSQL may be down
		}
		return nil
	})
}

func (l *ledger) observeTimers(h *history.History) {
	rows, _ := l.Pool.Query(l.t.Context(), `select name, event_id, stopped, due, done from timer_journal order by seq`)
	var err error
	h.TimerChanges, err = pgx.CollectRows(rows, pgx.RowToStructByPos[history.TimerChange])
	require.NoError(l.t, err)
	l.ReadToTheEnd(l.timerTopic, func(record *kgo.Record) {
		header := func(name string) string {
			return string(record.Headers[slices.IndexFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == name })].Value)
		}
		fired, err := time.Parse(time.RFC3339Nano, header("ce_time"))
		require.NoError(l.t, err)
		h.TimerEvents = append(h.TimerEvents, history.TimerEvent{ID: header("ce_id"), Fired: fired})
	})
}

// breakTimers is for the checker's own test. A cancel only says that it stopped a timer, and some that fire publish nothing.
func breakTimers(t *injection) {
	t.target.Exec(`
		create or replace function oncepost.cancel(name text, tenant text default null) returns boolean
		language sql as $$ select exists (select from oncepost.timer t where t.name = $1) $$;
		create function public.drop_row() returns trigger language plpgsql as $$ begin return null; end $$;
		create trigger drop_row before insert on oncepost.outbox for each row when (new.type = 'Due' and new.seq % 2 = 0) execute function public.drop_row()`)
	t.until("many more changes", func() bool { return t.target.Count("timer_journal") > 500 })
}
