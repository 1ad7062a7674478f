package history

import (
	"bytes"
	"strings"
)

// operation is the first command sent under a message ID.
type operation struct {
	Command
	order               int // in the history's Sent
	published, refused  bool
	settled, hasReceipt bool
	charges             int
}

func (o *operation) paysOut() bool  { return o.PayoutTo != "" && o.published && !o.refused }
func (o *operation) declined() bool { return strings.HasPrefix(o.PayoutTo, DeclinedPrefix) }

type recordPosition struct {
	partition int32
	offset    int64
}

// setAside is a record that belongs in quarantine.
type setAside struct {
	sent   Sent
	reason string
	found  bool
}

type checker struct {
	Report
	operations map[string]*operation
	setAside   map[recordPosition]*setAside
	books      map[string]*book
}

// Check finds whatever a history has lost, doubled, invented, reordered or altered.
func Check(h History) Report {
	c := &checker{
		Report:     Report{Violations: map[Kind]int{}},
		operations: make(map[string]*operation, len(h.Sent)), setAside: map[recordPosition]*setAside{}, books: map[string]*book{},
	}
	for _, account := range h.Opened {
		c.book(account).open = true
	}
	c.sortSent(h.Sent)
	if h.Losses != nil {
		h.Events = c.checkLogs(h.Events, *h.Losses, h.Transactional)
	}
	c.checkEvents(h.Events, h.Transactional)
	c.checkAccounts(h.Accounts)
	c.checkReceipts(h.Receipts)
	c.checkQuarantine(h.Quarantine)
	c.checkCharges(h.Charges)
	c.checkTimers(h.TimerChanges, h.TimerEvents, h.Transactional)
	c.checkNothingIsMissing()
	return c.Report
}

func (c *checker) sortSent(records []Sent) {
	for order, sent := range records {
		at := recordPosition{sent.Partition, sent.Offset}
		switch first := c.operations[sent.MessageID]; {
		case sent.Broken != "":
			c.Undecodable++
			c.setAside[at] = &setAside{sent: sent, reason: "undecodable"}
		case first == nil:
			c.operations[sent.MessageID] = &operation{Command: sent.Command, order: order}
		case first.Command == sent.Command:
			c.Duplicates++
		default:
			c.Conflicts++
			c.setAside[at] = &setAside{sent: sent, reason: "conflict"}
		}
	}
}

func (c *checker) checkAccounts(accounts map[string]Account) {
	for id, got := range accounts {
		switch b := c.book(id); {
		case !b.open:
			c.add(Invented, "account %s was never opened", id)
		case got.Version > b.Version:
			c.add(Invented, "account %s is %+v, but its events end at %+v", id, got, b.Account)
		case got.Version < b.Version:
			c.add(Lost, "account %s is %+v, but its events end at %+v", id, got, b.Account)
		case got.Balance != b.Balance:
			c.add(Altered, "account %s is %+v, but its events end at %+v", id, got, b.Account)
		}
	}
	for id, b := range c.books {
		if _, exists := accounts[id]; b.open && !exists {
			c.add(Lost, "account %s is gone", id)
		}
	}
}

func (c *checker) checkReceipts(receipts []Receipt) {
	for _, receipt := range receipts {
		op := c.operations[receipt.MessageID]
		switch {
		case op == nil:
			c.add(Invented, "a receipt for %s, which was never sent", receipt.MessageID)
			continue
		case op.hasReceipt:
			c.add(Doubled, "%s has two receipts", op.MessageID)
		case op.published && op.refused != receipt.Refused:
			c.add(Altered, "the receipt and the event of %s disagree on its refusal", op.MessageID)
		}
		op.hasReceipt = true
	}
}

func (c *checker) checkQuarantine(rows []Quarantined) {
	for _, row := range rows {
		want := c.setAside[recordPosition{row.Partition, row.Offset}]
		switch {
		case want == nil:
			c.add(Invented, "the sound record %d@%d is quarantined as %s: %s", row.Partition, row.Offset, row.Reason, row.Cause)
			continue
		case want.found:
			c.add(Doubled, "record %d@%d is quarantined twice", row.Partition, row.Offset)
		case row.Reason != want.reason || string(row.Key) != want.sent.AccountID || !bytes.Equal(row.Value, want.sent.Value()):
			c.add(Altered, "record %d@%d is quarantined as %s %q, not %s %q", row.Partition, row.Offset, row.Reason, row.Value, want.reason, want.sent.Value())
		}
		want.found = true
	}
}

// checkCharges relies on each payout having a destination of its own.
func (c *checker) checkCharges(charges []Charge) {
	payable := map[string]*operation{}
	for _, op := range c.operations {
		if op.paysOut() && !op.declined() {
			payable[op.PayoutTo] = op
		}
	}
	for _, charge := range charges {
		op := payable[charge.Destination]
		switch {
		case op == nil:
			c.add(Invented, "a charge to %s with no debit behind it", charge.Destination)
			continue
		case op.charges > 0:
			c.add(Doubled, "payout %s was charged again", op.MessageID)
		case charge.Amount != -op.Delta:
			c.add(Altered, "payout %s of %d was charged %d", op.MessageID, -op.Delta, charge.Amount)
		}
		op.charges++
	}
}

func (c *checker) checkNothingIsMissing() {
	for id, op := range c.operations {
		if !op.published {
			c.add(Lost, "%s has no event", id)
		}
		if !op.hasReceipt {
			c.add(Lost, "%s has no receipt", id)
		}
		if op.paysOut() && !op.settled {
			c.add(Lost, "payout %s has no outcome", id)
		}
		if op.paysOut() && !op.declined() && op.charges == 0 {
			c.add(Lost, "payout %s was never charged", id)
		}
	}
	for at, want := range c.setAside {
		if !want.found {
			c.add(Lost, "record %d@%d (%s) is not in quarantine", at.partition, at.offset, want.reason)
		}
	}
}
