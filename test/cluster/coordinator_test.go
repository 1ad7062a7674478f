package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// For a few seconds the other brokers still name the frozen one as the coordinator.
func TestWorkerThatStartsAsItsCoordinatorFreezesFindsTheNextOne(t *testing.T) {
	c := useCluster(t)
	frozen := c.GroupCoordinator(t, "any") // the offsets' topic has one partition
	other := frozen%3 + 1
	in := newInput(t, c, c.topic(t, []testenv.Replicas{{other, other%3 + 1}}))
	in.credit(0, "before", 2)

	require.NoError(t, c.Broker(frozen).Freeze())
	in.awaitBalance(in.Worker(rig.DefaultTimings(), rig.Env("KAFKA_BROKERS="+c.Broker(other).Addr())), 0, 2)
}
