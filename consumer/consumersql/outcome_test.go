package consumersql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/consumersql"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/outbox"
)

func TestDeadlockOrOutageCostsNoAttemptHoweverItIsReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	faults := map[string]string{
		"deadlock": `do $$ begin raise exception using errcode = '40P01'; end $$`,
		"outage":   `select pg_terminate_backend(pg_backend_pid())`,
	}
	reports := map[string]func(*sql.Tx, error) error{
		"replaced":  func(*sql.Tx, error) error { return consumer.Permanent(errors.New("record not found")) },
		"swallowed": func(*sql.Tx, error) error { return nil },
		"undone":    func(tx *sql.Tx, _ error) error { _, _ = tx.Exec(`rollback to attempt`); return errors.New("no") },
		"abandoned": func(tx *sql.Tx, _ error) error { _ = tx.Rollback(); return nil },
	}
	var ids []string
	var fired sync.Map
	steps := map[string]step{}
	for fault, statement := range faults {
		for name, report := range reports {
			id := fault + " " + name
			ids = append(ids, id)
			steps[id] = func(_ context.Context, tx *sql.Tx, _ *message) error {
				if _, again := fired.LoadOrStore(id, true); again {
					return nil
				}
				if _, err := tx.Exec(`savepoint attempt`); err != nil {
					return err
				}
				return report(tx, tx.QueryRow(statement).Scan(new(bool)))
			}
		}
	}
	f.handleEach(steps)
	f.run(ids...)

	f.requireApplied(ids...)
	require.Empty(t, f.column(`select cause from oncepost.quarantine`))
}

// made lists the events, timers and effects, each with the message that its receipt link leads to.
const made = `
	select concat_ws(' ', what, r.message_id) from (
		select 1, seq, concat_ws(' ', id, value), inbox_batch, inbox_slot from oncepost.outbox union all
		select 2, 0, concat_ws(' ', id, tenant, name), inbox_batch, inbox_slot from oncepost.timer union all
		select 3, 0, concat_ws(' ', key, tenant, state), inbox_batch, inbox_slot from oncepost.effect
	) m(kind, seq, what, batch, slot) join oncepost.consumer_inbox r using (batch, slot) order by kind, seq, what`

func TestEventsTimersAndEffectsAreThoseOfAPgxHandler(t *testing.T) {
	t.Parallel()
	events, queue := exampleenv.Must(outbox.New(outbox.Config{})), exampleenv.Must(effect.NewQueue(effect.QueueConfig{}))
	timer := func(name string) outbox.Timer { return outbox.Timer{Name: name, After: time.Hour, Event: event(name)} }
	second := func(_ any, err error) error { return err }
	withPgx := func(ctx context.Context, tx pgx.Tx, m *message) error {
		return errors.Join(events.Enqueue(ctx, tx, event(m.ID), event("second")),
			events.Schedule(ctx, tx, timer("kept")), events.Schedule(ctx, tx, timer("gone")), second(events.Cancel(ctx, tx, "gone")),
			second(queue.Enqueue(ctx, tx, effect.Effect{Kind: "k"})),
			second(queue.Enqueue(ctx, tx, effect.Effect{Kind: "k", Name: "gone"})), second(queue.Cancel(ctx, tx, "gone")),
			events.Enqueue(ctx, tx, event("last")))
	}
	withSQL := func(ctx context.Context, tx *sql.Tx, m *message) error {
		err := errors.Join(events.EnqueueSQL(ctx, tx, event(m.ID), event("second")),
			events.ScheduleSQL(ctx, tx, timer("kept")), events.ScheduleSQL(ctx, tx, timer("gone")),
			second(queue.EnqueueSQL(ctx, tx, effect.Effect{Kind: "k"})), second(queue.EnqueueSQL(ctx, tx, effect.Effect{Kind: "k", Name: "gone"})))
		stopped, timerErr := events.CancelSQL(ctx, tx, "gone")
		outcome, effectErr := queue.CancelSQL(ctx, tx, "gone")
		if !stopped || outcome != effect.Stopped {
			return fmt.Errorf("the cancels gave %t and %q", stopped, outcome)
		}
		return errors.Join(err, timerErr, effectErr, events.EnqueueSQL(ctx, tx, event("last")))
	}
	inBatch := func(ctx context.Context, tx *sql.Tx, messages []*message) (err error) {
		if events.EnqueueSQL(ctx, tx, event("whose?")) == nil {
			return errors.New("an event of no message was accepted")
		}
		for _, m := range messages {
			err = errors.Join(err, withSQL(m.Context(ctx), tx, m))
		}
		return err
	}
	run := func(handler consumer.Handler) []string {
		f := newFixture(t)
		f.config.Handler, f.config.Tenant = handler, consumer.Header("tenant")
		f.config.TopicsShareIDs = true
		f.run("a", "b", "a", "c")
		require.Empty(t, f.column(`select cause from oncepost.quarantine`))
		return f.column(made)
	}

	want := run(consumer.Handle(text, withPgx))
	require.Len(t, want, 3*(3+1+2))
	require.Equal(t, want, run(consumersql.Handle(text, withSQL)))
	require.Equal(t, want, run(consumersql.HandleBatch(text, inBatch)))
}
