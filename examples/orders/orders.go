package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/examples/orders/store"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/outbox"
)

type order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Total    int64  `json:"total"`
}

func (o order) check() error {
	for _, name := range []string{o.ID, o.Customer} {
		if name == "" || len(name) > 255 || strings.ContainsRune(name, 0) {
			return errors.New("an order's id and customer must each be 1 to 255 bytes, with no NUL")
		}
	}
	if o.Total <= 0 {
		return errors.New("an order's total must be above 0")
	}
	return nil
}

// charge is the request that the payment provider takes.
type charge struct {
	Destination string `json:"destination"`
	Amount      int64  `json:"amount"`
}

var errTaken = errors.New("another order has this id")

// shop is the business code. It changes nothing except through a transaction.
type shop struct {
	events      *outbox.Outbox
	effects     *effect.Queue
	eventsTopic string
}

// place commits the order, its event and the intent to charge, or none of them.
func (s shop) place(ctx context.Context, tx pgx.Tx, o order) error {
	queries := store.New(tx)
	added, err := queries.AddOrder(ctx, store.Order(o))
	if err != nil {
		return err
	}
	if added == 0 {
		return errTaken
	}
	payload, err := json.Marshal(charge{Destination: o.Customer, Amount: o.Total})
	if err != nil {
		return err
	}
	key, err := s.effects.Enqueue(ctx, tx, effect.Effect{Kind: "charge", Payload: payload})
	if err != nil {
		return err
	}
	if err := queries.SetChargeKey(ctx, store.SetChargeKeyParams{ID: o.ID, ChargeKey: key}); err != nil {
		return err
	}
	return s.announce(ctx, tx, "OrderPlaced", o)
}

// settle commits together with the provider's final answer.
func (s shop) settle(ctx context.Context, tx pgx.Tx, charged effect.Effect, answer effect.Answer) error {
	status, eventType := "paid", "OrderPaid"
	if answer.Declined {
		status, eventType = "declined", "OrderDeclined"
	}
	settled, err := store.New(tx).SettleOrder(ctx, store.SettleOrderParams{Status: status, ChargeKey: charged.Key})
	if err != nil {
		return err
	}
	return s.announce(ctx, tx, eventType, order(settled))
}

func (s shop) announce(ctx context.Context, tx pgx.Tx, eventType string, o order) error {
	value, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return s.events.Enqueue(ctx, tx, outbox.Event{Topic: s.eventsTopic, Type: eventType, Key: []byte(o.ID), Value: value})
}

// handleMessage places an order that came through Kafka.
func (s shop) handleMessage(ctx context.Context, tx pgx.Tx, m *consumer.Message[order]) error {
	if err := m.Value.check(); err != nil {
		return consumer.Permanent(err)
	}
	err := s.place(ctx, tx, m.Value)
	if errors.Is(err, errTaken) {
		m.Refuse([]byte(err.Error()))
		return nil
	}
	return err
}

// handleRequest places an order that came over HTTP. A returned Problem leaves
// the key unused, while a 4xx that is written is the key's final answer.
func (s shop) handleRequest(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
	var o order
	err := json.NewDecoder(r.Body).Decode(&o)
	if err == nil {
		err = o.check()
	}
	if err != nil {
		return &inboxhttp.Problem{Status: http.StatusBadRequest, Detail: err.Error()}
	}
	err = s.place(r.Context(), tx, o)
	if errors.Is(err, errTaken) {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return nil
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(o)
}
