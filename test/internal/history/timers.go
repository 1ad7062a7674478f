package history

import "time"

// TimerChange is one committed schedule or cancel, as its own transaction recorded it.
type TimerChange struct {
	Name string
	// EventID is empty for a cancel, and Stopped is its answer.
	EventID string
	Stopped bool
	Due     time.Time
	// Done is the database's time just after the change.
	Done time.Time
}

// TimerEvent is a record that a timer published.
type TimerEvent struct {
	ID    string
	Fired time.Time
}

// Early is a timer that fired before its time.
const Early Kind = "early"

// checkTimers takes the changes in the order of their commits.
func (c *checker) checkTimers(changes []TimerChange, events []TimerEvent, transactional bool) {
	unexplained := make(map[string]TimerEvent, len(events))
	for _, event := range events {
		if first, repeat := unexplained[event.ID]; repeat && (transactional || !first.Fired.Equal(event.Fired)) {
			c.add(Doubled, "timer event %s fired at %s and at %s", event.ID, first.Fired, event.Fired)
		}
		unexplained[event.ID] = event
	}
	judge := func(timer TimerChange, may, must bool) {
		event, fired := unexplained[timer.EventID]
		delete(unexplained, timer.EventID)
		switch {
		case fired && !may:
			c.add(Invented, "timer event %s fired, and was also cancelled or moved", timer.EventID)
		case !fired && must:
			c.add(Lost, "timer event %s neither fired nor was cancelled or moved", timer.EventID)
		case fired && event.Fired.Before(timer.Due):
			c.add(Early, "timer event %s was due at %s, and fired at %s", timer.EventID, timer.Due, event.Fired)
		case fired:
			c.TimersFired++
		}
	}

	waiting := map[string]TimerChange{}
	for _, change := range changes {
		earlier, scheduled := waiting[change.Name]
		delete(waiting, change.Name)
		switch {
		case change.EventID != "":
			waiting[change.Name] = change
			if scheduled { // a move gives no answer, so one that came after the time may have been too late
				c.TimersMoved++
				judge(earlier, !change.Done.Before(earlier.Due), false)
			}
		case scheduled && change.Stopped:
			c.TimersCancelled++
			judge(earlier, false, false)
		case scheduled:
			c.CancelsTooLate++
			judge(earlier, true, true)
		case change.Stopped:
			c.add(Invented, "a cancel stopped timer %s, which was not waiting", change.Name)
		}
	}
	for _, timer := range waiting {
		judge(timer, true, true)
	}
	for id := range unexplained {
		c.add(Invented, "timer event %s was never scheduled", id)
	}
}
