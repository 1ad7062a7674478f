package outboxstore

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGapsCoverEveryUnreadSeqAboveTheFloor(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for _, size := range []int{50, 20_000} { // the second has too many gaps to keep apart
		var left gaps
		var highest, floor int64
		read := make([]bool, size+1)
		for step := 1; step <= 10; step++ {
			var events []*Event
			for seq := floor + 1; seq <= int64(size*step/10); seq++ {
				if !read[seq] && random.IntN(3) > 0 {
					read[seq], events = true, append(events, &Event{Seq: seq})
				}
			}
			floor += int64(random.IntN(2))
			left = left.after(events, highest, floor)
			if len(events) > 0 {
				highest = max(highest, events[len(events)-1].Seq)
			}
			require.LessOrEqual(t, len(left), maxGaps)
			for seq := floor + 1; seq <= highest; seq++ {
				covered := slices.ContainsFunc(left, func(g gap) bool { return g.first <= seq && seq <= g.last })
				if covered == read[seq] && (!covered || size < maxGaps) {
					t.Fatalf("seq %d: read %t, covered %t", seq, read[seq], covered)
				}
			}
		}
	}
}
