package books

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxName        = 255
	maxDestination = 1024
	maxNumber      = 100
)

// Command changes one account's balance.
type Command struct {
	MessageID string
	Tenant    string
	AccountID string
	// Delta is in minor units, and never zero.
	Delta int64
	// PayoutTo, on a debit, is where the money is to be paid.
	PayoutTo string
}

// Fingerprint is the command's meaningful fields. Receipts store its hash, so it must never change.
func (c Command) Fingerprint() []byte {
	content := binary.AppendVarint(make([]byte, 0, 64), c.Delta)
	content = binary.AppendUvarint(content, uint64(len(c.AccountID)))
	return append(append(content, c.AccountID...), c.PayoutTo...)
}

// Written is a command's JSON, with each field as its producer spelled it.
type Written struct {
	AccountID jsontext.Value `json:"account_id"`
	Delta     jsontext.Value `json:"delta"`
	PayoutTo  *string        `json:"payout_to"`
}

// Command checks the fields. The message ID and the tenant are the caller's to fill in.
func (w Written) Command() (c Command, err error) {
	if c.AccountID, err = parseID(w.AccountID); err != nil {
		return c, err
	}
	if c.Delta, err = parseDelta(w.Delta); err != nil {
		return c, err
	}
	if w.PayoutTo == nil {
		return c, nil
	}
	if c.Delta > 0 {
		return c, errors.New("payout_to needs a debit, and delta is positive")
	}
	c.PayoutTo = *w.PayoutTo
	return c, checkText("payout_to", c.PayoutTo, maxDestination)
}

func parseID(value jsontext.Value) (string, error) {
	id, err := unquoted("account_id", value)
	if err != nil {
		return "", err
	}
	if value.Kind() == '0' && strings.ContainsAny(id, ".eE") {
		return "", errors.New("account_id must be a string, or an integer written in digits")
	}
	return id, CheckName("account_id", id)
}

// The exponent is bounded, so that no spelling costs more than its length.
var decimal = regexp.MustCompile(`^[+-]?\d+(\.\d+)?([eE][+-]?0*\d{1,3})?$`)

// parseDelta takes 30, 30.0, 3e1 and "30" alike, and never rounds.
func parseDelta(value jsontext.Value) (int64, error) {
	text, err := unquoted("delta", value)
	if err != nil {
		return 0, err
	}
	text = strings.TrimSpace(text)
	delta, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		if len(text) > maxNumber || !decimal.MatchString(text) {
			return 0, fmt.Errorf("delta %.40q is not a number, or is out of the range of 64 bits", text)
		}
		exact, _ := new(big.Rat).SetString(text)
		if !exact.IsInt() {
			return 0, fmt.Errorf("delta %s has a fraction; write a whole number of minor units", text)
		}
		if !exact.Num().IsInt64() {
			return 0, fmt.Errorf("delta %s is out of the range of 64 bits", text)
		}
		delta = exact.Num().Int64()
	}
	if delta == 0 {
		return 0, errors.New("delta is zero")
	}
	return delta, nil
}

func unquoted(field string, value jsontext.Value) (string, error) {
	switch value.Kind() {
	case '0':
		return string(value), nil
	case '"':
		text, err := jsontext.AppendUnquote(nil, value)
		return string(text), err
	case 0, 'n':
		return "", fmt.Errorf("%s is missing or null", field)
	}
	return "", fmt.Errorf("%s must be a string or a number", field)
}

// CheckName refuses a tenant or an account ID that cannot be stored.
func CheckName(what, name string) error { return checkText(what, name, maxName) }

func checkText(what, text string, limit int) error {
	if text == "" || len(text) > limit || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s must be 1 to %d bytes of valid UTF-8 with no NUL", what, limit)
	}
	return nil
}
