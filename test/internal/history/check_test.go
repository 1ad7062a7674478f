package history

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// validHistory is a short history, written out by the ledger's rules, with one of everything.
func validHistory() History {
	command := func(offset int64, id, account string, delta int64, payoutTo string) Sent {
		return Sent{Command: Command{MessageID: id, AccountID: account, Delta: delta, PayoutTo: payoutTo}, Offset: offset}
	}
	event := func(id, eventType, message string, delta, balance, version int64, reason string) Event {
		return Event{
			ID: id, Type: eventType, Key: "a", AccountID: "a", MessageID: message,
			Delta: delta, Balance: balance, Version: version, Reason: reason,
		}
	}
	return History{
		Opened: []string{"a", "idle"},
		Sent: []Sent{
			command(0, "credit", "a", 100, ""),
			command(1, "overdraft", "a", -500, ""),
			command(2, "credit", "a", 100, ""),
			command(3, "credit", "a", 7, ""),
			{Command: Command{AccountID: "a"}, Broken: "{", Offset: 4},
			command(5, "paid", "a", -30, "payee"),
			command(6, "unpaid", "a", -20, DeclinedPrefix+"payee"),
			command(7, "huge", "a", math.MaxInt64, ""),
			command(8, "astray", "b", 1, ""),
		},
		Accounts: map[string]Account{"a": {70, 4}, "idle": {}},
		Receipts: []Receipt{{"credit", false}, {"overdraft", true}, {"paid", false}, {"unpaid", false}, {"huge", true}, {"astray", true}},
		Quarantine: []Quarantined{
			{Offset: 3, Reason: "conflict", Key: []byte("a"), Value: []byte(`{"message_id":"credit","account_id":"a","delta":7}`)},
			{Offset: 4, Reason: "undecodable", Key: []byte("a"), Value: []byte("{")},
		},
		Events: []Event{
			event("e0", "AccountCredited", "credit", 100, 100, 1, ""),
			event("e1", "ChangeRefused", "overdraft", -500, 100, 0, "insufficient_funds"),
			event("e2", "AccountDebited", "paid", -30, 70, 2, ""),
			event("e3", "AccountDebited", "unpaid", -20, 50, 3, ""),
			event("e4", "PayoutCompleted", "paid", -30, 0, 0, ""),
			event("e5", "PayoutFailed", "unpaid", 20, 70, 4, ""),
			event("e6", "ChangeRefused", "huge", math.MaxInt64, 70, 0, "overflow"),
			{ID: "e7", Type: "ChangeRefused", Key: "b", AccountID: "b", MessageID: "astray", Delta: 1, Reason: "account_missing"},
		},
		Charges: []Charge{{"payee", 30}},
	}
}

func TestSoundHistoryPasses(t *testing.T) {
	h := validHistory()
	h.Events = append(h.Events, h.Events[:2]...)
	require.Equal(t, Report{
		Violations: map[Kind]int{}, Applied: 3, Refused: 3, Duplicates: 1, Conflicts: 1, Undecodable: 1, Payouts: 2, Events: 8, Repeats: 2,
	}, Check(h))
}

func TestBadHistoriesAreCaught(t *testing.T) {
	again := func(h *History, index int, change func(*Event)) {
		event := h.Events[index]
		change(&event)
		h.Events = append(h.Events, event)
	}
	swap := func(h *History, i, j int) { h.Events[i], h.Events[j] = h.Events[j], h.Events[i] }
	for name, bad := range map[string]struct {
		kind  Kind
		spoil func(*History)
	}{
		"a command left no trace": {Lost, func(h *History) {
			h.Sent = append(h.Sent, Sent{Command: Command{MessageID: "x", AccountID: "a", Delta: 1}})
		}},
		"a refusal's event is missing":  {Lost, func(h *History) { h.Events = slices.Delete(h.Events, 1, 2) }},
		"a receipt is missing":          {Lost, func(h *History) { h.Receipts = h.Receipts[1:] }},
		"a conflict was dropped":        {Lost, func(h *History) { h.Quarantine = h.Quarantine[1:] }},
		"a payout never ended":          {Lost, func(h *History) { h.Events = slices.Delete(h.Events, 4, 5) }},
		"a payout was not charged":      {Lost, func(h *History) { h.Charges = nil }},
		"an account is behind":          {Lost, func(h *History) { h.Accounts["a"] = Account{50, 3} }},
		"an account is gone":            {Lost, func(h *History) { delete(h.Accounts, "idle") }},
		"a second event, same ID":       {Doubled, func(h *History) { again(h, 0, func(e *Event) { e.Balance, e.Version = 170, 5 }) }},
		"a second event, new ID":        {Doubled, func(h *History) { again(h, 1, func(e *Event) { e.ID = "new" }) }},
		"a repeat with other headers":   {Doubled, func(h *History) { again(h, 0, func(e *Event) { e.Digest++ }) }},
		"a repeat in a transaction":     {Doubled, func(h *History) { h.Transactional, h.Events = true, append(h.Events, h.Events[0]) }},
		"a second outcome":              {Doubled, func(h *History) { again(h, 4, func(e *Event) { e.ID = "new" }) }},
		"a second receipt":              {Doubled, func(h *History) { h.Receipts = append(h.Receipts, h.Receipts[0]) }},
		"a second quarantine row":       {Doubled, func(h *History) { h.Quarantine = append(h.Quarantine, h.Quarantine[0]) }},
		"a second charge":               {Doubled, func(h *History) { h.Charges = append(h.Charges, h.Charges[0]) }},
		"an event from nowhere":         {Invented, func(h *History) { again(h, 1, func(e *Event) { e.ID, e.MessageID = "new", "x" }) }},
		"a receipt from nowhere":        {Invented, func(h *History) { h.Receipts = append(h.Receipts, Receipt{MessageID: "x"}) }},
		"an account from nowhere":       {Invented, func(h *History) { h.Accounts["b"] = Account{} }},
		"a change with no event":        {Invented, func(h *History) { h.Accounts["a"] = Account{170, 5} }},
		"a duplicate was quarantined":   {Invented, func(h *History) { h.Quarantine = append(h.Quarantine, Quarantined{Offset: 2}) }},
		"a refunded payout was charged": {Invented, func(h *History) { h.Charges = append(h.Charges, Charge{DeclinedPrefix + "payee", 20}) }},
		"an outcome with no payout":     {Invented, func(h *History) { again(h, 4, func(e *Event) { e.ID, e.MessageID = "new", "credit" }) }},
		"a refusal came late":           {OutOfOrder, func(h *History) { swap(h, 1, 2) }},
		"an outcome came first":         {OutOfOrder, func(h *History) { swap(h, 2, 4) }},
		"an account on two partitions":  {OutOfOrder, func(h *History) { h.Events[2].Partition = 1 }},
		"a wrong balance":               {Altered, func(h *History) { h.Accounts["a"] = Account{71, 4} }},
		"a wrong balance in an event":   {Altered, func(h *History) { h.Events[2].Balance++ }},
		"a skipped version":             {Altered, func(h *History) { h.Events[5].Version, h.Accounts["a"] = 5, Account{70, 5} }},
		"a conflict's content applied":  {Altered, func(h *History) { h.Events[0].Delta = 7 }},
		"a needless refusal":            {Altered, func(h *History) { h.Sent[1].Delta, h.Events[1].Delta = -5, -5 }},
		"a wrong key":                   {Altered, func(h *History) { h.Events[0].Key = "b" }},
		"a receipt that disagrees":      {Altered, func(h *History) { h.Receipts[0].Refused = true }},
		"changed bytes in quarantine":   {Altered, func(h *History) { h.Quarantine[1].Value = []byte("{}") }},
		"a wrong amount charged":        {Altered, func(h *History) { h.Charges[0].Amount++ }},
		"a decline called complete":     {Altered, func(h *History) { h.Events[5].Type, h.Accounts["a"] = "PayoutCompleted", Account{50, 3} }},
	} {
		t.Run(name, func(t *testing.T) {
			h := validHistory()
			bad.spoil(&h)
			report := Check(h)
			require.Contains(t, report.Violations, bad.kind, "%s", report)
		})
	}
}

func TestWorkloadFollowsItsSeedAndMix(t *testing.T) {
	take := func(seed uint64) []Sent {
		return NewWorkload(seed, 10, Mix{Duplicates: 0.1, Conflicts: 0.02, Broken: 0.01}).Take(10_000)
	}
	first := take(1)
	require.Equal(t, first, take(1))
	require.NotEqual(t, first, take(2))
	report := Check(History{Sent: first})
	require.InEpsilon(t, 1000, report.Duplicates, 0.1)
	require.InEpsilon(t, 200, report.Conflicts, 0.3)
	require.InEpsilon(t, 100, report.Undecodable, 0.3)
}
