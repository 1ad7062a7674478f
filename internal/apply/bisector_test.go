package apply

import (
	"errors"
	"flag"
	"math/bits"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, can choose another
	os.Exit(m.Run())
}

func TestNarrowingFindsExactlyTheMessagesAtFault(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		total, limit := rapid.IntRange(1, 3000).Draw(t, "total"), rapid.IntRange(1, 1000).Draw(t, "limit")
		bad := rapid.SliceOfNDistinct(rapid.IntRange(0, total-1), 0, 10, rapid.ID).Draw(t, "bad")
		maxAttempts, named := rapid.IntRange(1, 5).Draw(t, "attempts"), rapid.Bool().Draw(t, "the culprit is known")
		slices.Sort(bad)

		var s Bisector
		givenUp, rollbacks := []int{}, 0
		for next := 0; next < total; {
			s.startAt(int64(next))
			n := min(s.size(limit), total-next)
			i := slices.IndexFunc(bad, func(b int) bool { return b >= next && b < next+n && (b != next || s.quarantineCause == nil) })
			switch {
			case i < 0:
				if s.quarantineCause != nil {
					require.Equal(t, maxAttempts, s.attempts)
					givenUp = append(givenUp, next)
				}
				s.committed(n)
				next += n
				continue
			case n == 1:
				s.failedAlone(errors.New("bad"), false, maxAttempts)
			case named:
				s.failed(n, bad[i]-next)
			default:
				s.failed(n, -1)
			}
			rollbacks++
		}
		require.Equal(t, append([]int{}, bad...), givenUp)
		require.LessOrEqual(t, rollbacks, len(bad)*(maxAttempts+bits.Len(uint(limit))+1))
	})
}

func TestABatchIsSizedToEndInTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const allowed, limit = 500 * time.Millisecond, 1000
		each := time.Duration(rapid.Int64Range(0, int64(time.Second)).Draw(t, "each"))
		handled := rapid.IntRange(1, limit).Draw(t, "handled")
		var s Bisector
		s.notePace(handled, time.Duration(handled)*each, allowed)

		size := s.size(limit)
		require.Positive(t, size)
		require.Less(t, time.Duration(size-1)*each, allowed, "the last message starts in time")
		if size < limit {
			require.Greater(t, time.Duration(size)*each, allowed/3, "the batch is not needlessly small")
		}
	})
}
