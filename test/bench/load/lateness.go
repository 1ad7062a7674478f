package load

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Timetable is when each of the [PendingEvents] from 1 on is due, and when a reader got it.
type Timetable struct {
	Due, Received []time.Time
	// Step is the time between two events.
	Step time.Duration
	// Missing counts the events that have not come.
	Missing int
}

// NewTimetable has n events fall due at a steady rate. The times are whole microseconds, as PostgreSQL stores them.
func NewTimetable(first time.Time, n, perSecond int) *Timetable {
	t := &Timetable{
		Due: make([]time.Time, n), Received: make([]time.Time, n),
		Step: (time.Second / time.Duration(perSecond)).Truncate(time.Microsecond), Missing: n,
	}
	for i := range t.Due {
		t.Due[i] = first.Truncate(time.Microsecond).Add(time.Duration(i) * t.Step)
	}
	return t
}

// Receive notes that a record came at a time. It fails if the event is early, or has come before.
func (t *Timetable) Receive(record *kgo.Record, at time.Time) error {
	n, err := eventNumber(record, len(t.Due))
	switch {
	case err != nil:
		return err
	case !t.Received[n-1].IsZero():
		return fmt.Errorf("event %d came twice", n)
	case at.Before(t.Due[n-1]):
		return fmt.Errorf("event %d came %s early", n, t.Due[n-1].Sub(at))
	}
	t.Received[n-1] = at
	t.Missing--
	return nil
}
