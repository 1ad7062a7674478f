package apply

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDeadlocksShrinkBatchesToOneAndCalmGrowsThemBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newBatchLimiter(4)
		var sizes []int
		for range 4 {
			permit := limiter.current()
			sizes = append(sizes, permit.size(1000))
			limiter.backOff(permit)
			limiter.backOff(permit)
		}
		for range 3 {
			<-time.After(maxCooldown)
			sizes = append(sizes, limiter.current().size(1000))
		}
		require.Equal(t, []int{1000, 1000, 16, 1, 16, 1000, 1000}, sizes)
		require.EqualValues(t, 1, limiter.current().slots)
	})
}
