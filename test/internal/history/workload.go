package history

import (
	"fmt"
	"math/rand/v2"
)

// Mix gives the share, from 0 to 1, of each kind of record that is not a plain change.
type Mix struct {
	Duplicates, Conflicts, Broken, MissingAccounts, Payouts float64
}

// Workload is an endless series of records that its seed decides. Low-numbered
// accounts are the busiest, and some debits overdraw.
type Workload struct {
	Accounts []string

	mix      Mix
	random   *rand.Rand
	commands []Command
}

// NewWorkload makes a workload over so many accounts, which the caller opens.
func NewWorkload(seed uint64, accounts int, mix Mix) *Workload {
	w := &Workload{mix: mix, random: rand.New(rand.NewPCG(seed, 0))}
	for n := range accounts {
		w.Accounts = append(w.Accounts, fmt.Sprintf("acc-%d", n))
	}
	return w
}

// Take returns the next n records.
func (w *Workload) Take(n int) []Sent {
	records := make([]Sent, n)
	for i := range records {
		records[i] = w.next()
	}
	return records
}

func (w *Workload) next() Sent {
	roll := w.random.Float64()
	drawn := func(share float64) bool {
		roll -= share
		return roll < 0 && len(w.commands) > 0
	}
	command := Command{
		MessageID: fmt.Sprintf("m-%d", len(w.commands)),
		AccountID: w.Accounts[w.random.IntN(1+w.random.IntN(len(w.Accounts)))],
		Delta:     1 + w.random.Int64N(100),
	}
	switch {
	case drawn(w.mix.Duplicates):
		return Sent{Command: w.earlier()}
	case drawn(w.mix.Conflicts):
		command = w.earlier()
		command.Delta *= 2
		return Sent{Command: command}
	case drawn(w.mix.Broken):
		return Sent{
			Command: Command{AccountID: command.AccountID},
			Broken:  fmt.Sprintf(`{"message_id":"broken-%d","account_id":%q,"delta":0.5}`, len(w.commands), command.AccountID),
		}
	case drawn(w.mix.MissingAccounts):
		command.AccountID = "never-opened"
	case drawn(w.mix.Payouts):
		command.Delta, command.PayoutTo = -command.Delta, "payee-"+command.MessageID
		if w.random.IntN(4) == 0 {
			command.PayoutTo = DeclinedPrefix + command.MessageID
		}
	case w.random.IntN(100) < 45:
		command.Delta = -command.Delta
	}
	w.commands = append(w.commands, command)
	return Sent{Command: command}
}

// earlier picks a recent command, likely of the same batch, as often as an old one.
func (w *Workload) earlier() Command {
	reach := len(w.commands)
	if w.random.IntN(2) == 0 {
		reach = min(reach, 100)
	}
	return w.commands[len(w.commands)-1-w.random.IntN(reach)]
}
