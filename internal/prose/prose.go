// Package prose writes counts, durations and errors for a person to read.
package prose

import (
	"fmt"
	"time"
)

// Plural gives "1 record" or "3 records".
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Duration rounds d to the precision that matters at its size: "250ms", "1m30s", "2d1h".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Second:
		return d.Round(time.Second).String()
	}
	return d.Round(time.Millisecond).String()
}
