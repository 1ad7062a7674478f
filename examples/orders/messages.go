package main

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/oncepost/oncepost/examples/orders/store"
)

// checkout asks for an order of one item.
type checkout struct {
	store.Order
	// ByTransfer says that the customer will send the money. Otherwise the shop charges for it.
	ByTransfer bool `json:"by_transfer"`
}

func (c checkout) check() error {
	if !isName(c.ID) || !isName(c.Customer) || !isName(c.Item) {
		return errors.New("an order's id, customer and item must each be 1 to 255 bytes, with no NUL")
	}
	if c.Total <= 0 {
		return errors.New("an order's total must be above 0")
	}
	return nil
}

// payment is money that has moved for an order. The bank sends one when a transfer is paid.
type payment struct {
	Order  string `json:"order"`
	Amount int64  `json:"amount"`
}

func (p payment) check() error {
	if !isName(p.Order) || p.Amount <= 0 {
		return errors.New("a payment needs an order's id, and an amount above 0")
	}
	return nil
}

// timeout is the shop's own message that an order's time is up.
type timeout struct {
	Order string `json:"order"`
}

func (t timeout) check() error {
	if !isName(t.Order) {
		return errors.New("a timeout needs an order's id")
	}
	return nil
}

// payout is the request that the payment provider takes, for a charge or a refund.
type payout struct {
	Destination string `json:"destination"`
	Amount      int64  `json:"amount"`
}

func isName(s string) bool { return s != "" && len(s) <= 255 && !strings.ContainsRune(s, 0) }

func encode[T store.Order | payment | timeout | payout](value T) []byte {
	encoded, _ := json.Marshal(value) // these have only strings and integers, so it cannot fail
	return encoded
}
