package faults_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/rig"
)

// PostgreSQL's idle timeout does not run in the middle of a round trip, so by
// itself it would let such a session keep its locks for hours.
func TestSessionLostInTheMiddleOfARoundTripBlocksNobodyForLong(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{"worker": `into "oncepost".consumer_inbox`, "relay": `into "oncepost".outbox_delivery`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := rig.NewLedger(t)
			l.Open("a")
			proxy := l.Proxy()
			lost := proxy.SilenceAfter(statement)
			l.Send(credits("a", 1, 5)...)
			worker, relay := l.Worker(rig.Through(proxy)), l.Relay(rig.Through(proxy))
			worker.Await("the connection to be lost", lost.Fired)
			if name == "worker" {
				worker.Kill()
				l.Worker()
			} else {
				relay.Kill()
				l.Relay()
			}

			l.Send(credits("a", 6, 10)...)
			require.Equal(t, 10, l.Verify().Applied)
		})
	}
}

func TestWorkerStartsThoughItsFirstConnectionGoesSilent(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	proxy := l.Proxy()
	lost := proxy.SilenceAfter("")
	l.Send(credits("a", 1, 5)...)
	awaitCredited(l, l.Worker(rig.Through(proxy)), "a", 5)
	require.True(t, lost.Fired())
}
