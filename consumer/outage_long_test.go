//go:build long

package consumer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The defaults' intervals make this slow. The time to heal is logged and not asserted.
func TestWithDefaultsAllAppliesAfterAnOutageOfTwentySeconds(t *testing.T) {
	t.Parallel()
	for name, delay := range map[string]time.Duration{"few fail": 0, "the breaker opens": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.MaxAttempts, f.config.RetryDelay = 0, delay
			f.send(keyed("m", 150, 120, "poison")...)
			f.start()
			f.await("the outage has lasted", `coalesce(min(failed_at) < now() - interval '20 s', false) from oncepost.quarantine`)
			require.Equal(t, delay != 0, one[bool](f, `select pause_reason is not null from oncepost.consumer_position`))
			f.mended.Store(true)
			ended := time.Now()
			f.awaitDone(150)
			t.Logf("all had applied %s after the outage", time.Since(ended).Round(time.Second))
			require.Empty(t, f.quarantine())
			f.requireEachKeyInOrder()
		})
	}
}
