package main

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/test/bench/load"
)

type command struct {
	MessageID string `json:"message_id"`
	AccountID string `json:"account_id"`
	Delta     int64  `json:"delta"`
}

// apply changes the balance in one statement, and returns the event's value.
func (c command) apply(ctx context.Context, tx pgx.Tx) ([]byte, error) {
	event := load.Event{MessageID: c.MessageID, Tenant: "default", AccountID: c.AccountID, Delta: c.Delta}
	err := tx.QueryRow(ctx, `
		update ledger.account set balance = balance + $3, version = version + 1
		where tenant = $1 and account_id = $2 and balance + $3 >= 0
		returning balance, version`, event.Tenant, c.AccountID, c.Delta).Scan(&event.Balance, &event.Version)
	if errors.Is(err, pgx.ErrNoRows) {
		event.Reason = "insufficient_funds"
	} else if err != nil {
		return nil, err
	}
	return json.Marshal(event)
}

// queue is [command.apply] for a handler that needs no answer. A refusal fails the message.
func (c command) queue(ctx context.Context, tx pgx.Tx) ([]byte, error) {
	event := load.Event{MessageID: c.MessageID, Tenant: "default", AccountID: c.AccountID, Delta: c.Delta}
	err := consumer.QueueExecRows(ctx, tx, 1, `
		update ledger.account set balance = balance + $3, version = version + 1
		where tenant = $1 and account_id = $2 and balance + $3 >= 0`, event.Tenant, c.AccountID, c.Delta)
	if err != nil {
		return nil, err
	}
	return json.Marshal(event)
}

// applyOnce is the usual inbox and outbox: a transaction with a receipt, the
// change and whatever emit writes. It stores no result and compares no hash,
// so it does less than oncepost.
func applyOnce(ctx context.Context, pool *pgxpool.Pool, value []byte, emit func(tx pgx.Tx, key string, event []byte) error) error {
	var c command
	if err := json.Unmarshal(value, &c); err != nil {
		return err
	}
	hash := sha256.Sum256(value)
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		claimed, err := tx.Exec(ctx, `
			insert into peer.inbox (consumer, tenant, message_id, payload_hash) values ('ledger', 'default', $1, $2)
			on conflict do nothing`, c.MessageID, hash[:])
		if err != nil || claimed.RowsAffected() == 0 {
			return err
		}
		event, err := c.apply(ctx, tx)
		if err != nil {
			return err
		}
		return emit(tx, c.AccountID, event)
	})
}
