package main

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/relay"
)

func TestStatusNamesASickPartitionAsHealing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "events"))
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	r, err := relay.New(s.pool, relay.Config{Brokers: broker.ListenAddrs(), Logger: testenv.Logger(t)})
	require.NoError(t, err)
	testenv.Background(t, r.Run)
	awaitHeld := func(topic string) {
		s.exec(`select oncepost.enqueue($1, 'T', 'k', 'v')`, topic)
		testenv.Eventually(t, "a hold", func() bool { return testenv.Value[bool](t, s.pool, `select bool_and(held) from oncepost.outbox`) })
	}

	awaitHeld("events")
	require.Regexp(t, `^Nothing needs attention.\nHealing by itself:\n  \[partition-sick\] Events for events/0 .*too few in-sync replicas`, s.must("status", "--check"))
	require.Contains(t, s.must("outbox", "list"), "(partition 0)")

	awaitHeld("missing")
	report, kinds := s.status("--brokers=")
	require.Equal(t, []string{"events-held"}, kinds)
	require.Len(t, report.Healing, 1)

	s.exec(`update oncepost.outbox_hold set held_at = held_at - interval '16 minutes'`)
	_, kinds = s.status("--brokers=")
	require.Equal(t, []string{"events-held", "partition-sick"}, kinds)
}
