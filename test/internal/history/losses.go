package history

import (
	"cmp"
	"slices"
)

// Losses describes a run in which Kafka lost events, and they were republished. The
// log's own order then no longer shows in which order they were first published.
type Losses struct {
	// Order has the events' IDs in the order that is claimed for them. The
	// ledger's rules judge that order, and the log must agree with it.
	Order []string
	// DeletedTopics has what the events topic held before each time that it was deleted.
	DeletedTopics [][]Event
}

// checkLogs returns each event of the final log once, in the claimed order.
func (c *checker) checkLogs(final []Event, losses Losses, transactional bool) (events []Event) {
	place := make(map[string]int, len(losses.Order))
	for i, id := range losses.Order {
		place[id] = i + 1
	}
	copies := make(map[string]Event, len(final))
	for _, event := range final {
		if _, seen := copies[event.ID]; !seen {
			event.Mending = false
			copies[event.ID], events = event, append(events, event)
			if place[event.ID] == 0 {
				c.add(Invented, "event %s has no delivery record", event.ID)
			}
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(place[a.ID], place[b.ID]) })
	byKey := map[string][]string{}
	for _, event := range events {
		byKey[event.Key] = append(byKey[event.Key], event.ID)
	}
	for _, log := range losses.DeletedTopics {
		c.checkLog(log, copies, byKey, transactional)
	}
	for key, reached := range c.checkLog(final, copies, byKey, transactional) {
		if reached < len(byKey[key]) {
			c.add(OutOfOrder, "event %s of %s does not follow all the earlier ones", byKey[key][reached], key)
		}
	}
	return events
}

// checkLog returns how many of each key's events a reader gets who takes only the next one in order.
// Outside a mending, the log must be as if nothing had been lost.
func (c *checker) checkLog(log []Event, copies map[string]Event, byKey map[string][]string, transactional bool) (reached map[string]int) {
	reached, seen := map[string]int{}, make(map[string]bool, len(log))
	for _, event := range log {
		mending, ids, next := event.Mending, byKey[event.Key], reached[event.Key]
		event.Mending = false
		inTurn := next < len(ids) && ids[next] == event.ID
		if reached[event.Key] = next; inTurn {
			reached[event.Key]++
		}
		switch kept, survives := copies[event.ID]; {
		case !survives:
			c.add(Lost, "event %s went with its topic", event.ID)
		case kept != event:
			c.add(Doubled, "event %s appears as %+v and as %+v", event.ID, kept, event)
		case seen[event.ID] && transactional && !mending:
			c.add(Doubled, "event %s of %s appears again", event.ID, event.MessageID)
		case seen[event.ID]:
			c.Repeats++
		case !inTurn && !mending:
			c.add(OutOfOrder, "event %s of %s first appears out of turn", event.ID, event.Key)
		}
		seen[event.ID] = true
	}
	return reached
}
