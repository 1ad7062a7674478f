package books

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
)

// PayoutKind names the effect that pays a debit out.
const PayoutKind = "payout"

// recordPayout commits the intent with its debit, whose [Change] is the payload.
func (b *Books) recordPayout(ctx context.Context, tx pgx.Tx, debit []byte) error {
	_, err := b.Effects.Enqueue(ctx, tx, effect.Effect{Kind: PayoutKind, Payload: debit})
	if errors.Is(err, effect.ErrExists) {
		// The command outlived its receipt. Debiting again would take money that is never paid.
		return consumer.Permanent(fmt.Errorf("this payout was debited before: %w", err))
	}
	return err
}

// CallPayout returns the call that asks the provider to pay.
func CallPayout(provider *effect.HTTP) func(context.Context, effect.Effect) (effect.Answer, error) {
	return func(ctx context.Context, payout effect.Effect) (effect.Answer, error) {
		var debit Change
		err := json.Unmarshal(payout.Payload, &debit)
		if err == nil {
			payout.Payload, err = json.Marshal(struct {
				Destination string `json:"destination"`
				Amount      int64  `json:"amount"`
			}{debit.PayoutTo, -debit.Delta})
		}
		if err != nil {
			return effect.Answer{}, effect.NotSent(err)
		}
		return provider.Call(ctx, payout)
	}
}

// SettlePayout is a payout's follow-up: PayoutCompleted, or the refund and PayoutFailed.
func (b *Books) SettlePayout(ctx context.Context, tx pgx.Tx, payout effect.Effect, answer effect.Answer) error {
	var debit Change
	if err := json.Unmarshal(payout.Payload, &debit); err != nil {
		return err
	}
	if !answer.Declined {
		debit.Balance, debit.Version = nil, 0
		_, err := b.emit(ctx, tx, "PayoutCompleted", debit)
		return err
	}
	credit := Command{MessageID: debit.MessageID, Tenant: debit.Tenant, AccountID: debit.AccountID, Delta: -debit.Delta, PayoutTo: debit.PayoutTo}
	accounts, err := lock(ctx, tx, []Command{credit})
	if err != nil {
		return err
	}
	refund := apply(credit, accounts[accountKey{credit.Tenant, credit.AccountID}])
	if refund.Reason != "" {
		// The money is owed, so the refund is tried again until the account can take it.
		return fmt.Errorf("the refund cannot be made yet: %s", refund.Reason)
	}
	if _, err := b.emit(ctx, tx, "PayoutFailed", refund); err != nil {
		return err
	}
	return save(ctx, tx, accounts)
}
