package crash_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestEventsOutliveAKafkaOutageAndTheRelaysDeath(t *testing.T) {
	t.Parallel()
	kafka := rig.StartKafka(t, servers.KafkaConfig{})
	l := rig.NewLedgerOnKafka(t, testenv.DatabaseURL(t), kafka, 3)
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	var want []string
	enqueueLot := func() {
		require.NoError(t, pgx.BeginFunc(t.Context(), l.Pool, func(tx pgx.Tx) error {
			for range oneBatch {
				value := fmt.Sprint(len(want))
				want = append(want, value)
				require.NoError(t, events.Enqueue(t.Context(), tx, outbox.Event{Type: "Counted", Topic: l.EventsTopic, Key: []byte("k"), Value: []byte(value)}))
			}
			return nil
		}))
	}
	relay := l.Relay(rig.Admin(), rig.Args("--publish-timeout", "2s"))
	enqueueLot()
	l.AwaitDrained()

	require.NoError(t, kafka.Kill())
	enqueueLot()
	relay.Await("the relay to give up its send and its lease", func() bool {
		return relay.Metric("oncepost_relay_events_total", `outcome="failed"`) > 0 && relay.Metric("oncepost_relay_active") == 0
	})
	enqueueLot()
	relay.Kill()
	require.Equal(t, 2*oneBatch, l.Pending())

	l.Relay()
	require.NoError(t, kafka.Start(t.Context()))
	testenv.Eventually(t, "an empty outbox", func() bool { return l.Pending() == 0 })
	l.Cluster.Consume(t, l.EventsTopic, len(want))
	// A batch whose acknowledgement was lost or late is sent again, unchanged.
	var firstAppearances []string
	headers := map[string][]kgo.RecordHeader{}
	for _, record := range l.Cluster.ConsumeAll(t, l.EventsTopic) {
		value := string(record.Value)
		if headers[value] == nil {
			headers[value], firstAppearances = record.Headers, append(firstAppearances, value)
		}
		require.Equal(t, headers[value], record.Headers)
	}
	require.Equal(t, want, firstAppearances)
}

func TestSigtermWithAProduceUnansweredExitsAndLosesNothing(t *testing.T) {
	t.Parallel()
	kafka := rig.StartKafka(t, servers.KafkaConfig{})
	l := rig.NewLedgerOnKafka(t, testenv.DatabaseURL(t), kafka, 1)
	workload := enqueue(l)
	// The first batch opens the connections, so the second is one request.
	relay := l.Relay(kafka.Proxied())
	l.AwaitDrained()
	kafka.SwallowReplies()
	l.SendAll(workload.Take(oneBatch))
	relay.Await("a produce to reach the broker", func() bool { return l.End(l.EventsTopic) > oneBatch && kafka.Swallowed() > 0 })

	terminateInTime(t, relay)
	l.AwaitConsumed()
	require.Equal(t, oneBatch, l.Pending(), "no event may go without an acknowledgement")
	l.Relay()
	require.Positive(t, l.Verify().Repeats)
}
