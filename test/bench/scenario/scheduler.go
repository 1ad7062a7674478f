package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
)

// scheduler is a program that sends each stored event when its time comes.
type scheduler struct {
	command     []string
	newDatabase func(context.Context, *lab.Lab) (*lab.Database, error)
	table       string
	// insert stores the rows of the query %s, which has name, due_at, topic, id, type, key and value.
	insert string
	// unsent counts the events that are stored and not yet sent.
	unsent string
	// unordered is whether it may reorder a key's events.
	unordered bool
}

var (
	ourScheduler = scheduler{
		command: []string{"oncepost", "relay"}, newDatabase: newOutbox, table: "oncepost.timer",
		insert: `
			insert into oncepost.timer (tenant, name, due_at, id, type, topic, key, value)
			select 'default', name, due_at, id, type, topic, convert_to(key, 'UTF8'), convert_to(value, 'UTF8') from (%s) t`,
		unsent: `select (select count(*) from oncepost.timer) + (select count(*) from oncepost.outbox)`,
	}
	// River's scheduler makes jobs available up to five seconds ahead. For jobs
	// that are due already, that work is done here and not timed.
	defaultRiver = scheduler{
		command: []string{"peer", "river"}, newDatabase: newRiver, table: "river_job", unordered: true,
		insert: `
			insert into river_job (kind, max_attempts, state, scheduled_at, args)
			select 'publish', 25, case when due_at <= now() then 'available' else 'scheduled' end::river_job_state, due_at,
			       jsonb_build_object('id', id, 'type', type, 'topic', topic, 'key', key, 'value', value) from (%s) t`,
		unsent: `select count(*) from river_job where state <> 'completed'`,
	}
	// The interval of River's scheduler cannot be set. It looks ahead, so the poll decides how late a job is.
	punctualRiver = defaultRiver.with("--poll=10ms", "--cooldown=1ms")
)

func newRiver(ctx context.Context, l *lab.Lab) (*lab.Database, error) {
	db, err := l.Database(ctx, lab.Server{}, nil)
	if err != nil {
		return nil, err
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(db.Pool), nil)
	if err != nil {
		return nil, err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return db, err
}

func (s scheduler) with(flags ...string) scheduler {
	s.command = slices.Concat(s.command, flags)
	return s
}

func (s scheduler) start(ctx context.Context, l *lab.Lab, databaseURL string) (*lab.Process, error) {
	return l.Serve(ctx, databaseURL, s.command[0], s.command[1:]...)
}

// dueEvents has the events $1 to $2 for the topic $3. The first is due at $4, and each other $5 after the one before.
const dueEvents = `
	select 'expire-' || id as name, $4::timestamptz + (n - 1) * $5::interval as due_at, $3::text as topic, id, type, key, value
	from (` + load.PendingEvents + `) e`

// schedule stores the events 1 to n.
func (s scheduler) schedule(ctx context.Context, db *lab.Database, topic string, n int, first time.Time, step time.Duration) error {
	_, err := db.Exec(ctx, fmt.Sprintf(s.insert, dueEvents), 1, n, topic, first, step)
	return err
}

// filled returns a new database with the rows of a query, vacuumed as autovacuum would have while they waited.
func (s scheduler) filled(ctx context.Context, l *lab.Lab, events string, args ...any) (*lab.Database, error) {
	db, err := s.newDatabase(ctx, l)
	if err != nil {
		return nil, err
	}
	if err := bulkLoad(ctx, db, s.table, fmt.Sprintf(s.insert, events), args...); err != nil {
		return nil, err
	}
	return db, vacuum(ctx, db, s.table)
}

// The events that only wait are short, and their names and times rise together, so that millions load quickly.
const waitingEvents = `
	select 'expire-' || id as name, now() + interval '1 day' + n * interval '100 ms' as due_at,
	       'orders' as topic, id, 'OrderExpired' as type, id as key, '{}' as value
	from (select n, lpad(n::text, 12, '0') as id from (select generate_series(1, $1::bigint) as n) numbers) e`

// withWaiting returns a database, kept for the whole run, in which n events are due a day or more from now.
func (s scheduler) withWaiting(ctx context.Context, l *lab.Lab, n int) (*lab.Database, error) {
	return lab.Shared(l, fmt.Sprintf("%d waiting in %s", n, s.table), func(l *lab.Lab) (*lab.Database, error) {
		return s.filled(ctx, l, waitingEvents, n)
	})
}

// finish waits until only the waiting events are left, and stops the process.
func (s scheduler) finish(ctx context.Context, l *lab.Lab, db *lab.Database, process *lab.Process, waiting int) error {
	err := l.Await(ctx, "the sent events to be recorded", 100*time.Millisecond, func() (bool, error) {
		unsent, err := lab.Value[int](ctx, db, s.unsent)
		if err == nil && unsent < waiting {
			err = fmt.Errorf("%d events should be waiting, but %d are", waiting, unsent)
		}
		return unsent == waiting, err
	})
	if err != nil {
		return err
	}
	_, err = process.Stop()
	return err
}
