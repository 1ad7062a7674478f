// Package cluster_test holds the tests that need three real brokers. They share
// one cluster, so none of them may run in parallel.
package cluster_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

var shared *servers.KafkaCluster

func TestMain(m *testing.M) {
	var err error
	if shared, err = servers.StartKafkaCluster(context.Background(), servers.KafkaClusterConfig{}); err == nil {
		m.Run()
		err = shared.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// cluster is the shared cluster: its processes, and the helpers that talk to it.
type cluster struct {
	*servers.KafkaCluster
	testenv.Cluster
}

// useCluster returns the cluster with every broker up and every replica in
// sync, whatever the last test did to it.
func useCluster(t *testing.T) cluster {
	t.Helper()
	c := cluster{shared, shared.Brokers()}
	c.restore(t)
	return c
}

// restore brings back every broker, and waits until all replicas are in sync.
func (c cluster) restore(t *testing.T) {
	t.Helper()
	for id := int32(1); id <= 3; id++ {
		c.Broker(id).Proxy.Heal()
	}
	require.NoError(t, c.Restore(t.Context()))
	c.AwaitInSync(t)
}

// topic creates a topic with one partition for each list of replicas. The next
// test does not inherit it.
func (c cluster) topic(t *testing.T, partitions []testenv.Replicas, configs ...string) string {
	t.Helper()
	name := testenv.Name(t, "topic")
	c.CreateTopicOn(t, name, partitions, configs...)
	admin := kadm.NewClient(c.Client(t))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		for id := int32(1); id <= 3; id++ {
			_ = c.Broker(id).Thaw() // fails only for a broker that has ended
		}
		_, _ = admin.DeleteTopics(ctx, name) // fails if the test left no broker up, which harms nothing
	})
	return name
}
