package books

import (
	"context"
	"math"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/outbox"
)

// Refusal is why a command changed nothing.
type Refusal string

// The ledger's refusals. Each is final for its message ID.
const (
	AccountMissing    Refusal = "account_missing"
	InsufficientFunds Refusal = "insufficient_funds"
	Overflow          Refusal = "overflow"
	IntentExpired     Refusal = "intent_expired"
)

// Change is an event's value, and the result that is stored with its receipt.
type Change struct {
	MessageID string  `json:"message_id"`
	Tenant    string  `json:"tenant"`
	AccountID string  `json:"account_id"`
	Delta     int64   `json:"delta"`
	PayoutTo  string  `json:"payout_to,omitzero"`
	Balance   *int64  `json:"balance,omitzero"`
	Version   int64   `json:"version,omitzero"`
	Reason    Refusal `json:"reason,omitzero"`
}

// Result is what came of a command.
type Result struct {
	Refused bool
	// JSON is a [Change].
	JSON []byte
}

// Books applies commands to accounts, and enqueues their events and payouts.
type Books struct {
	Effects     *effect.Queue
	Events      *outbox.Outbox
	EventsTopic string
}

// Apply carries the commands out in order, in two statements however many they
// are, and one for each payout. Each event is enqueued with its command's context, which names its message.
func (b *Books) Apply(ctx context.Context, tx pgx.Tx, commands []Command, contextOf func(i int) context.Context) ([]Result, error) {
	accounts, err := lock(ctx, tx, commands)
	if err != nil {
		return nil, err
	}
	changes, results := make([]Change, len(commands)), make([]Result, len(commands))
	for i, command := range commands {
		changes[i] = apply(command, accounts[accountKey{command.Tenant, command.AccountID}])
	}
	// Events that follow the last statement are written in the commit's round trips.
	if err := save(ctx, tx, accounts); err != nil {
		return nil, err
	}
	for i, change := range changes {
		value, err := b.emit(contextOf(i), tx, change.eventType(), change)
		if err == nil && change.PayoutTo != "" && change.Reason == "" {
			err = b.recordPayout(contextOf(i), tx, value)
		}
		if err != nil {
			return nil, err
		}
		results[i] = Result{Refused: change.Reason != "", JSON: value}
	}
	return results, nil
}

// Refuse enqueues the event of a refusal that does not depend on the account, and returns its value.
func (b *Books) Refuse(ctx context.Context, tx pgx.Tx, c Command, reason Refusal) ([]byte, error) {
	change := c.change()
	change.Reason = reason
	return b.emit(ctx, tx, change.eventType(), change)
}

func (c Command) change() Change {
	return Change{MessageID: c.MessageID, Tenant: c.Tenant, AccountID: c.AccountID, Delta: c.Delta, PayoutTo: c.PayoutTo}
}

func apply(c Command, a *account) Change {
	change := c.change()
	switch {
	case a == nil:
		change.Reason = AccountMissing
		return change
	case c.Delta > 0 && a.balance > math.MaxInt64-c.Delta:
		change.Reason = Overflow
	case a.balance+c.Delta < 0:
		change.Reason = InsufficientFunds
	default:
		a.balance += c.Delta
		a.version++
		change.Version = a.version
	}
	change.Balance = new(a.balance)
	return change
}

func (c Change) eventType() string {
	switch {
	case c.Reason != "":
		return "ChangeRefused"
	case c.Delta > 0:
		return "AccountCredited"
	}
	return "AccountDebited"
}

func (b *Books) emit(ctx context.Context, tx pgx.Tx, eventType string, change Change) ([]byte, error) {
	value, err := json.Marshal(&change)
	if err != nil {
		return nil, err
	}
	return value, b.Events.Enqueue(ctx, tx, outbox.Event{Type: eventType, Topic: b.EventsTopic, Key: []byte(change.AccountID), Value: value})
}
