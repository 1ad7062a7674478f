package cluster_test

import (
	"fmt"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestTheOperatorsCommandsNameALostPartitionAndReportTheRest(t *testing.T) {
	c := useCluster(t)
	topic := c.topic(t, []testenv.Replicas{{2}, {1}}, "min.insync.replicas=1")
	l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), c.ProxiedBrokers(), topic, "events")
	l.SendAll(l.Load(20, history.Mix{}).Take(100))
	worker := l.Worker()
	l.AwaitConsumed()
	worker.Kill()

	requireNamed := func(cause, finding string) {
		t.Helper()
		var status admin.Status
		require.NoError(t, json.Unmarshal([]byte(l.MustRun(rig.OncepostProgram, "status", "--json")), &status))
		require.Equal(t, new(int64(0)), status.Partitions[0].Lag)
		require.Nil(t, status.Partitions[1].Lag)
		require.Contains(t, fmt.Sprint(status.Attention), "input-unavailable Kafka cannot serve "+topic+"/1: "+cause)
		require.NotContains(t, fmt.Sprint(status.Attention), "kafka-down")

		findings := l.Run(rig.OncepostProgram, rig.Args("doctor")).Stdout
		require.Contains(t, findings, finding)
		require.Contains(t, findings, "has one replica")
		l.MustRun(rig.OncepostProgram, "consumer", "seek", "--partition=0", "--to=latest", "--yes")
	}

	// Broker 1 is the first address that the commands are given. The controller still hears from it.
	c.Broker(1).Proxy.Partition()
	requireNamed("the leader, broker 1, does not answer", "no answer from brokers [1]")
	c.Broker(1).Proxy.Heal()

	require.NoError(t, c.Broker(1).Stop())
	requireNamed("there is no leader", "partitions [1] have no leader")
	require.Contains(t, l.Run(rig.OncepostProgram, rig.Args("consumer", "seek", "--to=latest", "--yes")).Stderr, topic+"/1: there is no leader")
}
