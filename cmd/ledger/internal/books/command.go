package books

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode"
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
	PayoutTo  jsontext.Value `json:"payout_to"`
}

// Command checks the fields. The message ID and the tenant are the caller's to fill in.
func (w Written) Command() (Command, error) {
	c, err := w.Content()
	if err == nil {
		err = w.CheckPayoutTo()
	}
	return c, err
}

// Content is [Written.Command] without [Written.CheckPayoutTo], which a repeat
// of a stored operation need not pass.
func (w Written) Content() (c Command, err error) {
	if c.AccountID, err = parseID(w.AccountID); err != nil {
		return c, err
	}
	if c.Delta, err = parseDelta(w.Delta); err != nil {
		return c, err
	}
	if c.PayoutTo, err = optionalText("payout_to", w.PayoutTo, maxDestination); c.PayoutTo != "" && c.Delta > 0 {
		return c, errors.New("payout_to needs a debit, and delta is positive")
	}
	return c, err
}

// CheckPayoutTo applies [CheckOptional] to the destination.
func (w Written) CheckPayoutTo() error { return CheckOptional("payout_to", w.PayoutTo) }

// CheckOptional refuses null in an optional text field, where a producer that
// lost the value would get a debit that pays nobody, or an intent that anyone
// may run. It also refuses characters that could disguise the text on a screen
// or break a line at the provider.
func CheckOptional(field string, value jsontext.Value) error {
	if kind := value.Kind(); kind == 0 {
		return nil
	} else if kind == 'n' {
		return fmt.Errorf("%s is null; give it a string, or leave it out", field)
	}
	text, _ := jsontext.AppendUnquote(nil, value) // anything but a string is refused when it is read
	for _, r := range string(text) {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return fmt.Errorf("%s has the control character %U; remove it", field, r)
		}
	}
	return nil
}

// OptionalName reads a name that may be absent.
func OptionalName(field string, value jsontext.Value) (string, error) {
	return optionalText(field, value, maxName)
}

func optionalText(field string, value jsontext.Value, limit int) (string, error) {
	if kind := value.Kind(); kind == 0 || kind == 'n' {
		return "", nil
	}
	text, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		return "", fmt.Errorf("%s must be a string", field)
	}
	return string(text), checkText(field, string(text), limit)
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

// The exponent is bounded, or a short number such as 1e999999999 would be costly to parse.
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
