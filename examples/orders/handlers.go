package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

// message is a checkout, a payment or a timeout.
type message interface{ check() error }

// decode goes by the topic. A record that it refuses is quarantined.
func (s shop) decode(r *kgo.Record) (m message, err error) {
	switch r.Topic {
	case s.topics.Payments:
		m, err = consumer.JSON[payment](r)
	case s.topics.Timeouts:
		m, err = consumer.JSON[timeout](r)
	default:
		m, err = consumer.JSON[checkout](r)
	}
	if err != nil {
		return nil, err
	}
	return m, m.check()
}

func (s shop) handleMessage(ctx context.Context, tx pgx.Tx, m *consumer.Message[message]) (err error) {
	switch value := m.Value.(type) {
	case checkout:
		err = s.place(ctx, tx, value)
	case payment:
		err = s.pay(ctx, tx, value)
	case timeout:
		err = s.expire(ctx, tx, value.Order)
	}
	switch {
	case errors.Is(err, errNoOrder): // topics have no order among themselves
		return consumer.Postpone(5*time.Second, err)
	case isRefusal(err):
		m.Refuse([]byte(err.Error()))
		return nil
	}
	return err
}

// handleRequest places an order that came over HTTP. A returned Problem leaves
// the key unused, while a 4xx that is written is the key's final answer.
func (s shop) handleRequest(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
	var c checkout
	err := json.NewDecoder(r.Body).Decode(&c)
	if err == nil {
		err = c.check()
	}
	if err != nil {
		return &inboxhttp.Problem{Status: http.StatusBadRequest, Detail: err.Error()}
	}
	err = s.place(r.Context(), tx, c)
	if isRefusal(err) {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return nil
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(c)
}

func isRefusal(err error) bool { return errors.Is(err, errTaken) || errors.Is(err, errSoldOut) }
