package api

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An expiry further off than this is taken for a mistake, such as milliseconds given as seconds.
const maxExpiry = 100 * 365 * 24 * time.Hour

// writtenExpiry is an approval's expiry, as its sender spelled it.
type writtenExpiry struct {
	ExpiresAt jsontext.Value `json:"expires_at"`
	ExpiresIn jsontext.Value `json:"expires_in"`
}

// expiry has at most one field set, and none for an intent that never expires.
type expiry struct {
	at *time.Time
	// in counts from the approval, on the database's clock.
	in *time.Duration
}

// read refuses null, with which a sender that lost the value would approve something for ever.
func (w writtenExpiry) read() (e expiry, err error) {
	switch {
	case w.ExpiresAt != nil && w.ExpiresIn != nil:
		return e, errors.New("give expires_at or expires_in, not both")
	case w.ExpiresAt != nil:
		var at time.Time
		if w.ExpiresAt.Kind() != '"' || json.Unmarshal(w.ExpiresAt, &at) != nil || time.Until(at).Abs() > maxExpiry {
			return e, errors.New(`expires_at must be an RFC 3339 time within 100 years of now, such as "2030-01-31T12:00:00Z"`)
		}
		e.at = new(at.Truncate(time.Microsecond))
	case w.ExpiresIn != nil:
		seconds, err := strconv.ParseFloat(string(w.ExpiresIn), 64)
		if err != nil || seconds < 1 || seconds > maxExpiry.Seconds() || seconds != float64(int64(seconds)) {
			return e, fmt.Errorf("expires_in must be a whole number of seconds from 1 to %.0f", maxExpiry.Seconds())
		}
		e.in = new(time.Duration(seconds) * time.Second)
	}
	return e, nil
}

// fingerprint is stored, so it must never change. It goes before a command's, none of which starts with a zero byte.
func (e expiry) fingerprint() string {
	switch {
	case e.at != nil:
		return fmt.Sprintf("\x00at %d\x00", e.at.UnixMicro())
	case e.in != nil:
		return fmt.Sprintf("\x00in %d\x00", e.in.Microseconds())
	}
	return ""
}
