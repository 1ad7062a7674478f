// Package moment reads a time as an operator writes it.
package moment

import (
	"fmt"
	"strings"
	"time"
)

// Moment is a time, or a duration that means so long ago. The zero value is none.
type Moment struct {
	written string
	at      *time.Time
	ago     time.Duration
}

// UnmarshalText takes an RFC 3339 time or a duration.
func (m *Moment) UnmarshalText(written []byte) error {
	text := strings.TrimSpace(string(written))
	// A bare 0 is a duration to Go, but would surprise as "now".
	if ago, err := time.ParseDuration(strings.ToLower(text)); err == nil && text != "0" {
		*m = Moment{written: text, ago: ago.Abs()}
		return nil
	}
	at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil {
		return fmt.Errorf("%q is neither a time with its zone, as 2026-01-02T15:04:05Z, nor a time ago, as 90m or 48h", text)
	}
	*m = Moment{written: text, at: &at}
	return nil
}

// MarshalText gives it as it was written.
func (m Moment) MarshalText() ([]byte, error) { return []byte(m.written), nil }

// Time counts a duration back from now. It returns nil for the zero value.
func (m Moment) Time(now time.Time) *time.Time {
	if m.written == "" || m.at != nil {
		return m.at
	}
	return new(now.Add(-m.ago))
}
