package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPercentilesAreOfEachEventsOwnWaitInMilliseconds(t *testing.T) {
	due, received := make([]time.Time, 200), make([]time.Time, 200)
	for n := range due {
		due[n] = time.Unix(int64(n), 0)
		received[n] = due[n].Add(time.Duration(199-n) * time.Millisecond)
	}

	p50, p99 := percentiles(due, received)

	require.InDelta(t, 100, p50, 1e-9)
	require.InDelta(t, 198, p99, 1e-9)
}
