//go:build long

package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestRelayGoesOnPastAFrozenBroker(t *testing.T) {
	c := useCluster(t)
	both := relaysInBothModes(t, c, []testenv.Replicas{{1, 2}, {3}, {3, 1, 2}, {2, 3, 1}})
	require.NoError(t, c.Broker(3).Freeze())
	for _, r := range both {
		r.enqueue()
	}
	for _, r := range both {
		r.enqueue()
		r.await(0, "outbox where not held")
		r.await(20, "outbox")
		r.requireInOrder(0, 2, 3)
	}
	c.restore(t)
	for _, r := range both {
		r.await(0, "outbox")
		r.requireInOrder(0, 1, 2, 3)
	}
}
