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

// routes has a handler for each topic.
func (s shop) routes() consumer.Handler {
	return consumer.Route(consumer.Topic(), map[string]consumer.Handler{
		s.topics.Checkouts: handle(s.place),
		s.topics.Payments:  handle(s.pay),
		s.topics.Timeouts:  handle(func(ctx context.Context, tx pgx.Tx, t timeout) error { return s.expire(ctx, tx, t.Order) }),
	})
}

// handle turns the saga's errors into outcomes. A record that fails its check is quarantined.
func handle[T interface{ check() error }](step func(context.Context, pgx.Tx, T) error) consumer.Handler {
	decode := func(r *kgo.Record) (value T, err error) {
		if value, err = consumer.JSON[T](r); err != nil {
			return value, err
		}
		return value, value.check()
	}
	return consumer.Handle(decode, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[T]) error {
		err := step(ctx, tx, m.Value)
		switch {
		case errors.Is(err, errNoOrder): // topics have no order among themselves
			return consumer.Postpone(5*time.Second, err)
		case isRefusal(err):
			m.Refuse([]byte(err.Error()))
			return nil
		}
		return err
	})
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
