// Package history judges a run of the ledger from outside: what was sent,
// against the balances, receipts, quarantine, events and charges that came of
// it. It shares no code with the product.
package history

import (
	"encoding/json"
	"fmt"
	"strings"
)

// History is one run, observed after it has come to rest.
type History struct {
	Opened []string
	// Sent is in the order of sending.
	Sent []Sent

	Accounts   map[string]Account
	Receipts   []Receipt
	Quarantine []Quarantined
	// Events has each partition's events in order, repeats included.
	Events  []Event
	Charges []Charge

	TimerChanges []TimerChange
	TimerEvents  []TimerEvent

	// Transactional forbids even identical repeats of an event.
	Transactional bool
	// Losses is nil unless Kafka lost events.
	Losses *Losses
}

// Command is a ledger command.
type Command struct {
	MessageID string `json:"message_id"`
	Tenant    string `json:"tenant,omitempty"`
	AccountID string `json:"account_id"`
	Delta     int64  `json:"delta"`
	PayoutTo  string `json:"payout_to,omitempty"`
}

// Sent is a record of the commands topic. Those with one message ID must share
// an account, or their order would be unknown.
type Sent struct {
	Command
	// Broken, if set, is sent in the command's place.
	Broken    string
	Partition int32
	Offset    int64
}

// Value is the record's value.
func (s Sent) Value() []byte {
	if s.Broken != "" {
		return []byte(s.Broken)
	}
	value, _ := json.Marshal(s.Command) // strings and integers always encode
	return value
}

// Account is a row of ledger.account.
type Account struct{ Balance, Version int64 }

// Receipt is a row of the inbox.
type Receipt struct {
	MessageID string
	Refused   bool
}

// Quarantined is a row of the quarantine.
type Quarantined struct {
	ID            int64
	Partition     int32
	Offset        int64
	Key, Value    []byte
	Reason, Cause string
}

// Event is a record of the events topic.
type Event struct {
	ID, Type, Key        string
	Partition            int32
	MessageID, AccountID string
	Delta                int64
	Balance, Version     int64
	Reason               string
	// Digest covers the record's value and headers.
	Digest uint64
	// Mending says that it lies between a loss on its partition and the end of the republish.
	Mending bool
}

// Charge is money that the payout provider has paid.
type Charge struct {
	Destination string
	Amount      int64
}

// DeclinedPrefix begins the destinations that the provider must decline.
const DeclinedPrefix = "declined-"

// Kind is a way of breaking a guarantee.
type Kind string

// The kinds of violation.
const (
	Lost       Kind = "lost"
	Doubled    Kind = "doubled"
	Invented   Kind = "invented"
	OutOfOrder Kind = "out of order"
	Altered    Kind = "altered"
)

const examplesOfEachKind = 5

// Report is the verdict on a history.
type Report struct {
	// Violations is empty if the history is right.
	Violations map[Kind]int
	Examples   []string

	// What the commands should have come to.
	Applied, Refused, Duplicates, Conflicts, Undecodable, Payouts int
	// Events counts first appearances, and Repeats the identical later ones.
	Events, Repeats int

	TimersFired, TimersMoved, TimersCancelled, CancelsTooLate int
}

func (r *Report) add(kind Kind, format string, args ...any) {
	if r.Violations[kind]++; r.Violations[kind] <= examplesOfEachKind {
		r.Examples = append(r.Examples, string(kind)+": "+fmt.Sprintf(format, args...))
	}
}

func (r Report) String() string {
	figures := fmt.Sprintf("%d applied, %d refused, %d duplicates, %d conflicts, %d undecodable, %d payouts; %d events, %d identical repeats",
		r.Applied, r.Refused, r.Duplicates, r.Conflicts, r.Undecodable, r.Payouts, r.Events, r.Repeats)
	if r.TimersFired > 0 {
		figures += fmt.Sprintf("; %d timers fired, %d moved, %d cancelled, %d cancels too late", r.TimersFired, r.TimersMoved, r.TimersCancelled, r.CancelsTooLate)
	}
	if len(r.Violations) == 0 {
		return figures + "; no violation"
	}
	return fmt.Sprintf("%s; violations %v, such as\n  %s", figures, r.Violations, strings.Join(r.Examples, "\n  "))
}
