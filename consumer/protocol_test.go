package consumer_test

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestPositionWithoutATopicIDGetsOneUnderKafka28sProtocol(t *testing.T) {
	f := newFixture(t, 1)
	f.config.KafkaOptions = []kgo.Opt{kgo.MaxVersions(kversion.V2_8_0())}
	f.send(record("1", "k", "v"))
	stop := f.start()
	f.settle()
	stop()
	id := one[string](f, `select topic_id::text from oncepost.consumer_position`)
	f.exec(`update oncepost.consumer_position set topic_id = '00000000-0000-0000-0000-000000000000'`)

	f.send(record("2", "k", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"1", "2"}, f.done())
	require.Equal(t, id, one[string](f, `select topic_id::text from oncepost.consumer_position`))
}

// The broker is kfake, whose heartbeats can be refused on cue.
func TestWorkGoesOnWithoutACoordinatorUntilAnotherTakesThePartition(t *testing.T) {
	f := newFixture(t, 1)
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, f.topic))
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	var down atomic.Bool
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		switch key := kmsg.Key(request.Key()); {
		case down.Load() && key == kmsg.Heartbeat:
			return &kmsg.HeartbeatResponse{Version: request.GetVersion(), ErrorCode: kerr.CoordinatorNotAvailable.Code}, nil, true
		case down.Load() && key == kmsg.JoinGroup:
			return &kmsg.JoinGroupResponse{Version: request.GetVersion(), ErrorCode: kerr.CoordinatorNotAvailable.Code}, nil, true
		}
		return nil, nil, false
	})
	var log testenv.LogBuffer
	f.config.Brokers, f.config.Logger = fake.ListenAddrs(), slog.New(slog.NewTextHandler(&log, nil))
	f.config.KafkaOptions = []kgo.Opt{kgo.RequestRetries(0)}
	send := func(id string) {
		r := record(id, "k", "v")
		r.Topic = f.topic
		testenv.Cluster(fake.ListenAddrs()).Produce(t, r)
	}
	awaitDone := func(n int) { testenv.Eventually(t, "the message applies", func() bool { return len(f.done()) == n }) }
	f.start()
	send("1")
	awaitDone(1)

	down.Store(true)
	testenv.Eventually(t, "the session is lost", func() bool { return strings.Contains(log.String(), "COORDINATOR_NOT_AVAILABLE") })
	send("2")
	awaitDone(2)

	f.exec(`update oncepost.consumer_position set updated_at = now()`) // as a new owner does
	send("3")
	down.Store(false)
	awaitDone(3)
	require.Equal(t, []string{"1", "2", "3"}, f.done())
	require.Equal(t, 2, strings.Count(log.String(), "partitions assigned"), "it stopped, and waited for the group")
}
