package history

// book is an account as its events tell it. A refund lands whenever the
// provider has answered, so no one sequence is right: each event is judged by
// the ledger's rules against the balance that the earlier ones left.
type book struct {
	Account
	open      bool
	started   bool
	partition int32
	lastOrder int
}

func (c *checker) book(account string) *book {
	if c.books[account] == nil {
		c.books[account] = &book{}
	}
	return c.books[account]
}

func (c *checker) checkEvents(events []Event, transactional bool) {
	first := make(map[string]*Event, len(events))
	for i := range events {
		event := &events[i]
		switch earlier := first[event.ID]; {
		case earlier == nil:
			first[event.ID] = event
			c.Events++
			c.checkEvent(*event)
		case *earlier != *event:
			c.add(Doubled, "event %s appears as %+v and as %+v", event.ID, *earlier, *event)
		case transactional:
			c.add(Doubled, "event %s of %s appears again", event.ID, event.MessageID)
		default:
			c.Repeats++
		}
	}
}

func (c *checker) checkEvent(event Event) {
	op := c.operations[event.MessageID]
	if op == nil {
		c.add(Invented, "an event for %s, which was never sent", event.MessageID)
		return
	}
	if event.AccountID != op.AccountID || event.Key != op.AccountID {
		c.add(Altered, "%s was for %s, but its event is %+v", op.MessageID, op.AccountID, event)
	}
	b := c.book(op.AccountID)
	if b.started && b.partition != event.Partition {
		c.add(OutOfOrder, "the events of %s are on partitions %d and %d", op.AccountID, b.partition, event.Partition)
	}
	b.started, b.partition = true, event.Partition
	if event.Type == "PayoutCompleted" || event.Type == "PayoutFailed" {
		c.checkSettlement(b, op, event)
	} else {
		c.checkChange(b, op, event)
	}
}

func (c *checker) checkChange(b *book, op *operation, event Event) {
	if op.published {
		c.add(Doubled, "%s has a second event, %+v", op.MessageID, event)
	} else if op.order < b.lastOrder {
		c.add(OutOfOrder, "the event of %s follows that of a later command for %s", op.MessageID, op.AccountID)
	}
	b.lastOrder = max(b.lastOrder, op.order)
	op.published, op.refused = true, event.Type == "ChangeRefused"

	if eventType, reason := b.decide(op.Delta); event.Type != eventType || event.Reason != reason || event.Delta != op.Delta {
		c.add(Altered, "%s (%+d on %+v) should be %s %s, but is %+v", op.MessageID, op.Delta, b.Account, eventType, reason, event)
	}
	if op.refused {
		c.Refused++
		return
	}
	c.Applied++
	c.advance(b, op.Delta, event)
}

func (b *book) decide(delta int64) (eventType, reason string) {
	switch {
	case !b.open:
		return "ChangeRefused", "account_missing"
	case delta > 0 && b.Balance+delta < 0:
		return "ChangeRefused", "overflow"
	case b.Balance+delta < 0:
		return "ChangeRefused", "insufficient_funds"
	case delta < 0:
		return "AccountDebited", ""
	}
	return "AccountCredited", ""
}

func (c *checker) checkSettlement(b *book, op *operation, event Event) {
	failed := event.Type == "PayoutFailed"
	switch {
	case op.PayoutTo == "" || op.refused:
		c.add(Invented, "%s for %s, which paid nothing out", event.Type, op.MessageID)
	case !op.published:
		c.add(OutOfOrder, "%s for %s comes before its debit", event.Type, op.MessageID)
	case op.settled:
		c.add(Doubled, "payout %s has a second outcome", op.MessageID)
	case failed != op.declined():
		c.add(Altered, "%s for the payout to %s", event.Type, op.PayoutTo)
	}
	op.settled = true
	c.Payouts++
	if failed {
		c.advance(b, -op.Delta, event)
	}
}

// advance goes on from what the event says, so that one fault is reported once.
func (c *checker) advance(b *book, delta int64, event Event) {
	want, got := Account{b.Balance + delta, b.Version + 1}, Account{event.Balance, event.Version}
	if got != want {
		c.add(Altered, "%s should leave %s at %+v, not %+v", event.MessageID, event.AccountID, want, got)
	}
	b.Account = got
}
