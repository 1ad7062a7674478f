package demo

import (
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	tenant       = "default"
	accountCount = 100
	payoutAmount = 25
	// The conflict and the broken record.
	quarantined = 2
)

// script is what the demo sends, and what must come of it. It works that out
// by itself, without the ledger's rules.
type script struct {
	accounts   []string
	records    []*kgo.Record
	duplicates int

	balances map[string]int64
	// events has each account's events in order, as "message type".
	events map[string][]string
}

func newScript(commands int) *script {
	s := &script{balances: map[string]int64{}, events: map[string][]string{}}
	for i := range accountCount {
		s.accounts = append(s.accounts, fmt.Sprint("acc-", i+1))
	}
	var commandRecords []*kgo.Record
	for i := range commands {
		account, delta := s.accounts[rand.N(accountCount)], rand.Int64N(100)+1
		if s.balances[account] >= delta && rand.N(3) == 0 {
			delta = -delta
		}
		commandRecords = append(commandRecords, s.command(fmt.Sprint("m-", i+1), account, delta, ""))
		if i%10 == 9 {
			again := commandRecords[rand.N(len(commandRecords))]
			s.records, s.duplicates = append(s.records, &kgo.Record{Key: again.Key, Value: again.Value}), s.duplicates+1
		}
		if i == commands/4 {
			s.addHardCases()
		}
	}
	return s
}

// addHardCases uses an account of its own, since a payout's last event has no fixed place among others.
func (s *script) addHardCases() {
	const account = "acc-payer"
	s.accounts = append(s.accounts, account)
	s.command("deposit", account, 100, "")
	s.send(account, `{"message_id": "deposit", "account_id": "acc-payer", "delta": 999}`)
	s.send(account, `{"message_id": "broken", "account_id": "acc-payer", "delta": `)
	s.command("overdraft", account, -1000, "")
	s.command("payout", account, -payoutAmount, `, "payout_to": "demo-bank-account"`)
	s.events[account] = append(s.events[account], "payout PayoutCompleted")
}

func (s *script) command(id, account string, delta int64, more string) *kgo.Record {
	event := "ChangeRefused"
	if s.balances[account]+delta >= 0 {
		s.balances[account] += delta
		if event = "AccountCredited"; delta < 0 {
			event = "AccountDebited"
		}
	}
	s.events[account] = append(s.events[account], id+" "+event)
	return s.send(account, fmt.Sprintf(`{"message_id": %q, "account_id": %q, "delta": %d%s}`, id, account, delta, more))
}

func (s *script) send(account, value string) *kgo.Record {
	record := kgo.KeyStringRecord(account, value)
	s.records = append(s.records, record)
	return record
}
