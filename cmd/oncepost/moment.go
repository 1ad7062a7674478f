package main

import (
	"time"

	written "github.com/oncepost/oncepost/internal/moment"
)

// moment is a flag that takes a time, or a duration that means so long ago.
type moment struct{ at *time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	var parsed written.Moment
	err := parsed.UnmarshalText(text)
	m.at = parsed.Time(time.Now())
	return err
}
