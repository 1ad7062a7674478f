package kafka_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/kafka"
)

func clusterSpeaking(t *testing.T, versions *kversion.Versions) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(1, "orders"), kfake.MaxVersions(versions))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func TestAClusterIsJudgedByTheRequestsThatItTakes(t *testing.T) {
	t.Parallel()
	check := func(versions *kversion.Versions, options ...kgo.Opt) error {
		return kafka.CheckVersion(t.Context(), testenv.Cluster(clusterSpeaking(t, versions).ListenAddrs()).Client(t, options...), "orders")
	}
	require.NoError(t, kafka.CheckVersion(t.Context(), testenv.Client(t), testenv.Topic(t, 1)))
	require.NoError(t, check(kversion.Stable()))
	require.NoError(t, check(kversion.V2_8_0()))
	require.ErrorContains(t, kafka.Refused(check(kversion.V2_7_0())), "lacks Metadata v10")
	require.ErrorContains(t, kafka.Refused(check(kversion.V2_6_0())), "lacks Fetch v12")
	require.ErrorContains(t, kafka.Refused(check(kversion.V0_11_0())), "needs Kafka 2.8 or later")

	compatible := kversion.Stable()
	compatible.SetMaxKeyVersion(kmsg.Fetch.Int16(), 11)
	require.ErrorContains(t, kafka.Refused(check(compatible)), "lacks Fetch v12")
	require.ErrorContains(t, kafka.Refused(check(kversion.Stable(), kgo.MaxVersions(kversion.V2_6_0()))), "kgo.MaxVersions")
}

func TestASilentBrokerIsLeftOutAndASilentClusterIsAnOutage(t *testing.T) {
	t.Parallel()
	cluster := clusterSpeaking(t, kversion.Stable())
	cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return nil, nil, cluster.CurrentNode() == 0
	})
	survey, err := kafka.SurveyBrokers(t.Context(), testenv.Cluster(cluster.ListenAddrs()).Client(t))
	require.NoError(t, err)
	require.NoError(t, survey.Unsupported)
	require.Contains(t, survey.Silent, int32(0))

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err = kafka.CheckVersion(ctx, testenv.Cluster(cluster.ListenAddrs()[:1]).Client(t))
	require.Error(t, err)
	require.NoError(t, kafka.Refused(err))
}
