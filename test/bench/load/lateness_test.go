package load

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func numbered(n int, at time.Time) *kgo.Record {
	return &kgo.Record{Value: fmt.Appendf(nil, `{"n":"%09d"}`, n), Timestamp: at}
}

func TestTimetableTakesEachEventOnceAndNeverEarly(t *testing.T) {
	timetable := NewTimetable(time.Unix(100, 999), 3, 300)
	due := []time.Time{time.Unix(100, 0), time.Unix(100, 3_333_000), time.Unix(100, 6_666_000)}
	require.Equal(t, due, timetable.Due)
	receive := func(n int, at time.Time) error { return timetable.Receive(numbered(n, at), at) }

	require.ErrorContains(t, receive(2, due[1].Add(-time.Microsecond)), "event 2 came 1µs early")
	require.NoError(t, receive(2, due[1]))
	require.NoError(t, receive(1, due[2]))
	require.ErrorContains(t, receive(2, due[2]), "came twice")
	require.ErrorContains(t, receive(4, due[2]), "nobody enqueued")

	require.Equal(t, []time.Time{due[2], due[1], {}}, timetable.Received)
	require.Equal(t, 1, timetable.Missing)
}

func TestRateSinceAStartCountsUpToTheLastEvent(t *testing.T) {
	began := time.Unix(100, 0)
	for _, c := range []struct {
		order     []int
		unordered bool
		complaint string
	}{
		{[]int{1, 2, 3}, false, ""},
		{[]int{3, 1, 2}, true, ""},
		{[]int{3, 1, 2}, false, "out of order"},
		{[]int{3, 1, 3}, true, "came twice"},
		{[]int{3, 1}, true, "2 of 3"},
	} {
		d := newDelivery(3)
		d.unordered = c.unordered
		var err error
		for i, n := range c.order {
			if err == nil { // the partitions are read in turn, so the latest need not be read last
				err = d.add(numbered(n, began.Add(time.Duration(1500-100*i)*time.Millisecond)))
			}
		}
		if err == nil {
			var rate float64
			if rate, err = d.rateSince(began); err == nil {
				require.Equal(t, 2.0, rate)
			}
		}
		requireComplaint(t, c.complaint, err)
	}
}
