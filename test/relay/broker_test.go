package relay_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func ownBroker(t *testing.T, properties ...string) (*servers.Kafka, testenv.Cluster) {
	t.Helper()
	broker, err := servers.StartKafka(t.Context(), servers.KafkaConfig{HeapMB: 256, Properties: properties})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, broker.Close()) })
	return broker, broker.Brokers()
}

func TestEventsOutliveAStoppedKafkaAndAKilledRelay(t *testing.T) {
	t.Parallel()
	broker, cluster := ownBroker(t)
	cluster.CreateTopic(t, "events", 2)
	s := newService(t, cluster)
	first := s.relay(rig.Args("--publish-timeout", "2s"))
	s.enqueue("events", 1, 10)
	s.await(0, "outbox")

	require.NoError(t, broker.Stop())
	s.enqueue("events", 11, 20)
	first.AwaitLog("waiting to retry")
	first.Kill()
	require.Equal(t, 10, s.count("outbox where not held"))

	s.relay().AwaitLog("waiting to retry")
	require.NoError(t, broker.Start(t.Context()))
	s.await(0, "outbox")
	// A batch whose acknowledgement was lost or late is sent again.
	var firstAppearances []string
	for _, value := range s.values("events", 20) {
		if !slices.Contains(firstAppearances, value) {
			firstAppearances = append(firstAppearances, value)
		}
	}
	require.Equal(t, upTo(20), firstAppearances)
}

func TestForbiddenTopicHoldsOnlyItself(t *testing.T) {
	t.Parallel()
	_, cluster := ownBroker(t, "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found=true")
	client := cluster.Client(t)
	admin := kadm.NewClient(client)
	for name, c := range map[string]struct {
		denied kadm.ACLOperation
		mode   rig.Option
	}{
		"plain":               {kadm.OpWrite, rig.Args()},
		"transactional":       {kadm.OpWrite, transactional},
		"transactional-marks": {kadm.OpRead, transactional},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open, closed := name+".open", name+".closed"
			cluster.CreateTopic(t, open, 1)
			cluster.CreateTopic(t, closed, 1)
			deny := kadm.NewACLs().Topics(closed).ResourcePatternType(kadm.ACLPatternLiteral).Deny("User:ANONYMOUS").DenyHosts("*").Operations(c.denied)
			allow := kadm.NewACLs().Topics(closed).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:ANONYMOUS").AllowHosts("*").Operations(kadm.OpAll)
			for _, acl := range []*kadm.ACLBuilder{allow, deny} {
				_, err := admin.CreateACLs(t.Context(), acl)
				require.NoError(t, err)
				testenv.Eventually(t, "the ACL", func() bool {
					found, err := admin.DescribeACLs(t.Context(), acl)
					return err == nil && slices.ContainsFunc(found, func(r kadm.DescribeACLsResult) bool { return len(r.Described) > 0 })
				})
			}

			s := newService(t, cluster)
			s.enqueue(closed, 1, 10)
			s.enqueue(open, 1, 10)
			s.relay(c.mode)
			require.Equal(t, upTo(10), s.values(open, 10))
			s.await(10, "outbox where held")
			s.await(1, "outbox_hold where failures > 1 and reason like '%TOPIC_AUTHORIZATION_FAILED%'")
			s.enqueue(open, 11, 20)
			require.Equal(t, upTo(20), s.values(open, 20))

			_, err := admin.DeleteACLs(t.Context(), deny)
			require.NoError(t, err)
			s.await(0, "outbox")
			require.Equal(t, upTo(10), s.values(closed, 10))
		})
	}
}
