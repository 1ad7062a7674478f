package main

import (
	"fmt"
	"strings"
	"time"
)

// moment is a flag that takes a time, or a duration that means so long ago.
type moment struct{ at *time.Time }

func (m *moment) UnmarshalText(written []byte) error {
	text := strings.TrimSpace(string(written))
	// A bare 0 is a duration to Go, but would surprise as "now".
	if ago, err := time.ParseDuration(strings.ToLower(text)); err == nil && text != "0" {
		m.at = new(time.Now().Add(-ago.Abs()))
		return nil
	}
	at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil {
		return fmt.Errorf("%q is neither a time with its zone, as 2026-01-02T15:04:05Z, nor a time ago, as 90m or 48h", text)
	}
	m.at = &at
	return nil
}
