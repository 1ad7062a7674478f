package outboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// A firing is a little smaller than a read, so that one read takes it together with the other events.
	fireTimers = BatchEvents * 4 / 5
	fireBytes  = batchBytes * 3 / 4

	// timerSearchInterval is the longest that a busy reader goes without looking for a timer.
	timerSearchInterval = 100 * time.Millisecond
	// A search starts this far in the past, since a timer's transaction may commit after it is due.
	recentTimers = 2 * time.Second
	// A search from the very first timer walks the index entries of all that have
	// fired and are not yet vacuumed. So it is rare, and rarer when it is slow.
	fullSearchInterval = time.Second
	fullSearchCost     = 20

	nextTimerColumns = `due_at, scheduled_at, clock_timestamp()`
	selectNextTimer  = `select ` + nextTimerColumns + ` from {schema}.next_timer($1, $2)`
	fireDueTimers    = `select fired, more, lateness from {schema}.fire_timers($1, $2, $3, $4)`
)

// TimerPlace is a place in the order in which timers fire. The zero value comes before all.
type TimerPlace struct{ DueAt, ScheduledAt time.Time }

// NextTimer is the first timer that a [Reader] has seen.
type NextTimer struct {
	TimerPlace
	// Due is its time by this process's clock, and zero if no timer waits.
	Due time.Time
}

// timerSearch rides on the reader's round trips, so that timers cost an idle relay none of their own.
type timerSearch struct {
	next                   NextTimer
	from                   TimerPlace
	began, ended, nextFull time.Time
}

// NextTimer returns what the last probe or read found.
func (r *Reader) NextTimer() NextTimer { return r.timers.next }

// queueTimerSearch takes the longest that the batch waits before it gets to the search.
func (r *Reader) queueTimerSearch(batch *pgx.Batch, wait time.Duration) {
	s := &r.timers
	if time.Since(s.ended) >= timerSearchInterval-wait || !s.next.Due.IsZero() && time.Until(s.next.Due) <= wait {
		from := s.begin(wait)
		batch.Queue(r.lease.schema.SQL(selectNextTimer), from.DueAt, from.ScheduledAt).QueryRow(func(row pgx.Row) error { return s.scan(row) })
	}
}

func (s *timerSearch) begin(wait time.Duration) TimerPlace {
	if s.began = time.Now().Add(wait); s.began.After(s.nextFull) {
		s.from = TimerPlace{}
	}
	return s.from
}

// scan reads a row that ends with nextTimerColumns.
func (s *timerSearch) scan(row pgx.Row, before ...any) error {
	var dueAt, scheduledAt *time.Time
	var now time.Time
	if err := row.Scan(append(before, &dueAt, &scheduledAt, &now)...); err != nil {
		return err
	}
	if s.ended = time.Now(); s.from.DueAt.IsZero() {
		s.nextFull = time.Now().Add(max(fullSearchInterval, fullSearchCost*time.Since(s.began)))
	}
	s.next, s.from = NextTimer{}, TimerPlace{DueAt: now.Add(-recentTimers)}
	if dueAt != nil {
		s.next = NextTimer{TimerPlace{*dueAt, *scheduledAt}, time.Now().Add(dueAt.Sub(now))}
		if dueAt.Before(s.from.DueAt) {
			s.from = s.next.TimerPlace
		}
	}
	return nil
}

// Firing is what one call of [Lease.FireTimers] did.
type Firing struct {
	Timers int
	// More says that it had no room for all that were due.
	More bool
	// Lateness is the longest that one of them had been due.
	Lateness time.Duration
}

// FireTimers turns a batch of due timers into events, starting at a place.
func (l *Lease) FireTimers(ctx context.Context, from TimerPlace) (f Firing, err error) {
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(fireDueTimers), from.DueAt, from.ScheduledAt, fireTimers, fireBytes).QueryRow(scanInto(&f.Timers, &f.More, &f.Lateness))
	})
	return f, err
}
