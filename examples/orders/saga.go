package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/examples/orders/store"
	"github.com/oncepost/oncepost/outbox"
)

var (
	errTaken   = errors.New("another order has this id")
	errSoldOut = errors.New("the item is sold out")
	errNoOrder = errors.New("the order has not arrived")
)

// shop is the business code. It changes nothing except through a transaction.
type shop struct {
	events    *outbox.Outbox
	effects   *effect.Queue
	topics    topics
	payWithin time.Duration
}

// place commits the order, its reservation, its timeout and the intent to charge, or none of them.
func (s shop) place(ctx context.Context, tx pgx.Tx, c checkout) error {
	queries, o := store.New(tx), c.Order
	if added, err := queries.AddOrder(ctx, o); err != nil {
		return err
	} else if added == 0 {
		return errTaken
	}
	if reserved, err := queries.Reserve(ctx, o.Item); err != nil {
		return err
	} else if reserved == 0 {
		if _, err := s.close(ctx, tx, o.ID, soldOut); err != nil {
			return err
		}
		return errSoldOut
	}
	if !c.ByTransfer {
		charge := effect.Effect{Kind: "charge", Name: "charge-" + o.ID, Payload: encode(payout{o.Customer, o.Total})}
		if _, err := s.effects.Enqueue(ctx, tx, charge); err != nil {
			return err
		}
	}
	return errors.Join(s.startTimeout(ctx, tx, o.ID), s.announce(ctx, tx, "OrderPlaced", o.ID, encode(o)))
}

func (s shop) startTimeout(ctx context.Context, tx pgx.Tx, id string) error {
	event := outbox.Event{Topic: s.topics.Timeouts, Type: "PaymentTimedOut", Key: []byte(id), Value: encode(timeout{id})}
	return s.events.Schedule(ctx, tx, outbox.Timer{Name: "expire-" + id, After: s.payWithin, Event: event})
}

// expire withdraws the charge. If it is too late for that, the charge's follow-up finds the order closed, and refunds.
func (s shop) expire(ctx context.Context, tx pgx.Tx, id string) error {
	_, cancelErr := s.effects.Cancel(ctx, tx, "charge-"+id)
	_, closeErr := s.close(ctx, tx, id, expired)
	return errors.Join(cancelErr, closeErr)
}

// charged commits together with the provider's final answer.
func (s shop) charged(ctx context.Context, tx pgx.Tx, charge effect.Effect, answer effect.Answer) error {
	id := strings.TrimPrefix(charge.Name, "charge-")
	if answer.Declined {
		_, err := s.close(ctx, tx, id, declined)
		return err
	}
	var sent payout
	if err := json.Unmarshal(charge.Payload, &sent); err != nil {
		return err
	}
	return s.pay(ctx, tx, payment{Order: id, Amount: sent.Amount})
}

// pay takes money that has arrived. It goes back if the order no longer waits for it, or costs another amount.
func (s shop) pay(ctx context.Context, tx pgx.Tx, p payment) error {
	queries := store.New(tx)
	o, err := queries.GetOrder(ctx, p.Order)
	if errors.Is(err, pgx.ErrNoRows) {
		return errNoOrder
	} else if err != nil {
		return err
	}
	if p.Amount == o.Total {
		if won, err := s.close(ctx, tx, o.ID, paid); won || err != nil {
			return err
		}
	}
	key, err := s.effects.Enqueue(ctx, tx, effect.Effect{Kind: "refund", Payload: encode(payout{o.Customer, p.Amount})})
	if err != nil {
		return err
	}
	return queries.AddRefund(ctx, store.Refund{Key: key, OrderID: o.ID, Amount: p.Amount})
}

// refunded commits together with the provider's final answer.
func (s shop) refunded(ctx context.Context, tx pgx.Tx, refund effect.Effect, answer effect.Answer) error {
	status, eventType := "sent", "PaymentRefunded"
	if answer.Declined {
		status, eventType = "declined", "RefundDeclined"
	}
	r, err := store.New(tx).SettleRefund(ctx, store.SettleRefundParams{Key: refund.Key, Status: status})
	if err != nil {
		return err
	}
	return s.announce(ctx, tx, eventType, r.OrderID, encode(payment{Order: r.OrderID, Amount: r.Amount}))
}

// ending is how an order can close.
type ending struct {
	status, eventType string
	// releases is whether the item goes back into stock.
	releases bool
}

var (
	paid     = ending{"paid", "OrderPaid", false}
	expired  = ending{"expired", "OrderExpired", true}
	declined = ending{"declined", "OrderDeclined", true}
	soldOut  = ending{"sold_out", "OrderSoldOut", false}
)

// close ends the order and stops its timeout. It reports false, and changes nothing, if another ending came first.
func (s shop) close(ctx context.Context, tx pgx.Tx, id string, end ending) (bool, error) {
	queries := store.New(tx)
	o, err := queries.CloseOrder(ctx, store.CloseOrderParams{ID: id, Status: end.status})
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	}
	if err == nil && end.releases {
		err = queries.Release(ctx, o.Item)
	}
	if err != nil {
		return false, err
	}
	return true, errors.Join(s.events.Unschedule(ctx, tx, "expire-"+id), s.announce(ctx, tx, end.eventType, id, encode(o)))
}

func (s shop) announce(ctx context.Context, tx pgx.Tx, eventType, id string, value []byte) error {
	return s.events.Enqueue(ctx, tx, outbox.Event{Topic: s.topics.Events, Type: eventType, Key: []byte(id), Value: value})
}
