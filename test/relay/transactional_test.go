package relay_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

var transactional = rig.Args("--transactional")

// Each point, with the rows that a relay which stops there has left in the outbox and unsettled.
var points = map[failpoint.Point][2]int{
	failpoint.RelayBeforeSend:       {10, 0},
	failpoint.RelayAfterAck:         {10, 0},
	failpoint.RelayAfterKafkaCommit: {10, 1},
	failpoint.RelayAfterRecord:      {0, 0},
}

func TestTransactionalRelayKilledAtEachPointPublishesOnce(t *testing.T) {
	t.Parallel()
	for point, wantLeft := range points {
		t.Run(string(point), func(t *testing.T) {
			t.Parallel()
			s, topic := newService(t, testenv.Brokers(t)), testenv.Topic(t, 2)
			s.enqueue(topic, 1, 10)
			s.relay(transactional, rig.CrashAt(point, 1)).AwaitFailpoint()
			left := [2]int{s.count("outbox"), s.count("relay_unsettled")}
			require.Equal(t, wantLeft, left)
			s.enqueue(topic, 11, 20)
			s.relay(transactional)
			s.await(0, "outbox")
			require.Equal(t, upTo(20), s.values(topic, 20))
			require.Equal(t, 20, s.count("outbox_delivery, unnest(event_ids)"))
		})
	}
}

func TestFrozenTransactionalRelayThatWakesAddsNothing(t *testing.T) {
	t.Parallel()
	for point := range points {
		t.Run(string(point), func(t *testing.T) {
			t.Parallel()
			s, topic := newService(t, testenv.Brokers(t)), testenv.Topic(t, 2)
			s.enqueue(topic, 1, 10)
			frozen := s.relay(transactional, rig.FreezeAt(point, 1))
			frozen.AwaitFailpoint()
			successor := s.relay(transactional)
			s.enqueue(topic, 11, 20)
			s.await(0, "outbox")

			frozen.Thaw()
			frozen.AwaitLog("standing by")
			s.enqueue(topic, 21, 30)
			s.await(0, "outbox")
			successor.Terminate()
			s.enqueue(topic, 31, 40)
			require.Equal(t, upTo(40), s.values(topic, 40))
			if point == failpoint.RelayAfterAck {
				require.Equal(t, upTo(40), readWithJava(t, topic, "read_committed"))
				require.NotEqual(t, upTo(40), readWithJava(t, topic, "read_uncommitted"), "the frozen relay's aborted batch is in the log")
			}
		})
	}
}

func readWithJava(t *testing.T, topic, isolation string) []string {
	t.Helper()
	consumer, err := servers.KafkaTool(t.Context(), servers.ConsoleConsumer, "--bootstrap-server", testenv.Brokers(t)[0], "--topic", topic,
		"--from-beginning", "--isolation-level", isolation, "--max-messages", "40", "--timeout-ms", "90000")
	require.NoError(t, err)
	consumer.Stderr = t.Output()
	output, err := consumer.Output()
	require.NoError(t, err)
	return strings.Fields(string(output))
}
