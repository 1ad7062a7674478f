package load

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/test/bench/lab"
)

// Event is the value of a ledger event.
type Event struct {
	MessageID string `json:"message_id"`
	Tenant    string `json:"tenant"`
	AccountID string `json:"account_id"`
	Delta     int64  `json:"delta"`
	Balance   int64  `json:"balance"`
	Version   int64  `json:"version,omitzero"`
	Reason    string `json:"reason,omitzero"`
}

// Balance is a row of ledger.account.
type Balance struct {
	AccountID        string
	Balance, Version int64
}

// Audit compares the events and balances of one trial with its commands.
type Audit struct {
	// Unordered is for a contender that does not promise an account's events in order.
	Unordered bool
	// WriteOnly is for one that reads no balance, so that its events have none.
	WriteOnly bool

	commands *Commands
	seen     []bool
	events   int
	accounts map[string]*account
}

type account struct {
	balance, version int64
	lastCommand      int
}

// Audit starts a check of what came of the commands.
func (c *Commands) Audit() *Audit {
	a := &Audit{commands: c, seen: make([]bool, len(c.commands)), accounts: map[string]*account{}}
	for n := range c.Accounts {
		a.accounts[Account(n)] = &account{}
	}
	return a
}

// Event checks the next event, and returns the place of its command.
func (a *Audit) Event(value []byte) (int, error) {
	var event Event
	if err := json.Unmarshal(value, &event); err != nil {
		return 0, fmt.Errorf("the event %s: %w", value, err)
	}
	n, err := a.commands.Find(event.MessageID)
	if err != nil {
		return 0, err
	}
	if fault := a.apply(n, event); fault != "" {
		return 0, fmt.Errorf("the event %s %s", value, fault)
	}
	return n, nil
}

func (a *Audit) apply(n int, event Event) (fault string) {
	cause, state := a.commands.commands[n], a.accounts[event.AccountID]
	switch {
	case a.seen[n]:
		return "came twice"
	case state == nil, event.AccountID != Account(cause.account), event.Delta != cause.delta:
		return "differs from its command"
	case (event.Reason != "") != (cause.delta == overdraft):
		return "has the wrong outcome"
	case n < state.lastCommand && !a.Unordered && !a.commands.Scattered:
		return "is out of order"
	}
	a.seen[n], state.lastCommand = true, n
	a.events++
	if event.Reason != "" {
		return ""
	}
	state.balance += cause.delta
	state.version++
	if !a.Unordered && !a.WriteOnly && (event.Balance != state.balance || event.Version != state.version) {
		return fmt.Sprintf("should have balance %d and version %d", state.balance, state.version)
	}
	return ""
}

// Close checks that no event is missing, and that the database has the balances that they add up to.
func (a *Audit) Close(ctx context.Context, db *lab.Database) error {
	rows, _ := db.Query(ctx, `select account_id, balance, version from ledger.account`)
	balances, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Balance])
	if err != nil {
		return err
	}
	return a.compare(balances)
}

func (a *Audit) compare(balances []Balance) error {
	if a.events != len(a.seen) {
		return fmt.Errorf("%d commands caused %d events", len(a.seen), a.events)
	}
	for _, got := range balances {
		want := Balance{AccountID: got.AccountID}
		if state := a.accounts[got.AccountID]; state != nil {
			want.Balance, want.Version = state.balance, state.version
		}
		if got != want {
			return fmt.Errorf("the database has %+v, but the commands add up to %+v", got, want)
		}
	}
	return nil
}
