package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestClusterKeepsRecordsWhenTheirLeaderIsKilled(t *testing.T) {
	c := useCluster(t)
	topic := c.topic(t, []testenv.Replicas{{2, 3, 1}})
	testenv.Cluster(c.ProxiedBrokers()).Produce(t, &kgo.Record{Topic: topic, Value: []byte("before")})
	c.Reassign(t, topic, 0, testenv.Replicas{3, 1, 2})
	c.ElectPreferred(t, topic, 0)

	require.NoError(t, c.Broker(3).Kill())
	testenv.Eventually(t, "a new leader", func() bool { return c.Partition(t, topic, 0).Leader == 1 })
	c.Produce(t, &kgo.Record{Topic: topic, Value: []byte("after")})
	c.restore(t)
	require.Len(t, c.ConsumeAll(t, topic), 2)
}
