// Package due has the rules for the time of a timer or an effect, which is given as a moment or as a wait.
package due

import (
	"errors"
	"fmt"
	"time"
)

// MaxDistance is how far from now a time may be. One further off is taken for a mistake, such as milliseconds read as seconds.
const MaxDistance = 100 * 365 * 24 * time.Hour

// Check accepts a moment, a wait or neither.
func Check(at time.Time, after time.Duration) error {
	switch {
	case !at.IsZero() && after != 0:
		return errors.New("set At or After, not both")
	case after.Abs() > MaxDistance:
		return fmt.Errorf("its After, %s, is over the limit of 100 years", after)
	case !at.IsZero() && time.Until(at).Abs() > MaxDistance:
		return fmt.Errorf("its time, %s, is not within 100 years of now", at.Format(time.RFC3339))
	}
	return nil
}

const almostMicrosecond = time.Microsecond - 1

// RoundUp gives a moment PostgreSQL's precision, so that nothing is early.
func RoundUp(at time.Time) time.Time { return at.Add(almostMicrosecond).Truncate(time.Microsecond) }

// Microseconds is [RoundUp] for a wait.
func Microseconds(after time.Duration) int64 { return (after + almostMicrosecond).Microseconds() }
