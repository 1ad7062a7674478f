package kafka

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

const modelFollower = 2

func redirectTo(broker int32) answerFunc {
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.PreferredReadReplica = broker
	return always(answer)
}

// openOnFollower returns a stream that the leader has sent to the follower.
func openOnFollower(t *testing.T, options ...kgo.Opt) (*Fetcher, *Stream) {
	t.Helper()
	f := steppedFetcher(t, append(options, kgo.Rack("near"))...)
	s := openModel(f, 0, 0)
	require.Equal(t, "near", fetchOnce(f, modelLeader, redirectTo(modelFollower)).Rack)
	return f, s
}

func TestFollowersFailureIsLeftToTheLeaderToJudge(t *testing.T) {
	t.Parallel()
	answering := func(answer answerFunc) func(*Fetcher) {
		return func(f *Fetcher) { fetchOnce(f, modelFollower, answer) }
	}
	for name, fail := range map[string]func(*Fetcher){
		"out of range":      answering(errorAnswer(kerr.OffsetOutOfRange)),
		"not yet available": answering(errorAnswer(kerr.OffsetNotAvailable)),
		"a truncation":      answering(divergedAnswer(0)),
		"a lost connection": func(f *Fetcher) {
			_, streams := f.request(f.brokers[modelFollower])
			f.deliver(streams, nil, io.EOF)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := newModelLog().plain(2).plain(1)
			f, s := openOnFollower(t)
			require.Empty(t, fetchOnce(f, modelLeader, log.upTo(0)).Topics)
			fetchOnce(f, modelFollower, log.upTo(0))
			fail(f)

			require.Empty(t, fetchOnce(f, modelLeader, log.upTo(0)).Rack, "the leader must serve this itself")
			got, err := takeArrived(t, s, 10)
			require.NoError(t, err)
			require.Equal(t, []int64{0, 1, 2}, got)

			fetchOnce(f, modelLeader, divergedAnswer(1))
			_, err = takeArrived(t, s, 10)
			require.Equal(t, &DivergedError{Epoch: -1, End: 1}, err)
		})
	}
}

func TestFollowerIsLeftWhenSilentAndTriedAgainAfterAFailure(t *testing.T) {
	t.Parallel()
	f, _ := openOnFollower(t, kgo.RecheckPreferredReplicaInterval(10*time.Millisecond))
	nothing := newModelLog().upTo(0)
	testenv.Eventually(t, "the stream to leave", func() bool { return len(fetchOnce(f, modelFollower, nothing).Topics) == 0 })
	request := fetchOnce(f, modelLeader, redirectTo(modelFollower))
	require.Len(t, request.Topics, 1)
	require.Equal(t, "near", request.Rack)

	fetchOnce(f, modelFollower, errorAnswer(kerr.OffsetOutOfRange))
	testenv.Eventually(t, "the rack to be named again", func() bool { return fetchOnce(f, modelLeader, nothing).Rack == "near" })
}

func TestLeaderThatInsistsOnAFailedFollowerEndsTheStream(t *testing.T) {
	t.Parallel()
	f, s := openOnFollower(t)
	fetchOnce(f, modelFollower, errorAnswer(kerr.OffsetOutOfRange))
	fetchOnce(f, modelLeader, redirectTo(modelFollower))
	_, err := s.Peek(t.Context(), 1, 1)
	require.ErrorIs(t, err, errSentBack)
}

func TestStreamClosedDuringAFetchIsNotMoved(t *testing.T) {
	t.Parallel()
	f, s := openOnFollower(t)
	_, streams := f.request(f.brokers[modelFollower])
	s.Close()
	f.deliver(streams, nil, io.EOF)
	require.Empty(t, fetchOnce(f, modelLeader, newModelLog().upTo(0)).Topics)
}

func TestRackIsReadFromUntilItsBrokerFails(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(1, "t"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	brokers := testenv.Cluster(cluster.ListenAddrs())
	client := brokers.Client(t, append(FetchDefaults(), kgo.Rack("near"))...)
	partition := firstPartitionOf(t, client, "t")
	follower := 1 - partition.Leader
	cluster.SetFollowers("t", 0, []int32{follower})
	// kfake has no replica selector. With this one, the leader gives no record to a client that names its rack.
	cluster.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if request := r.(*kmsg.FetchRequest); request.Rack == "near" && cluster.CurrentNode() == partition.Leader {
			return respond(request, redirectTo(follower)), nil, true
		}
		return nil, nil, false
	})

	s := runningFetcher(t, client).Open(partition, Position{Epoch: -1})
	brokers.Produce(t, &kgo.Record{Topic: "t", Value: []byte("from the follower")})
	require.Equal(t, []string{"from the follower"}, takeUntil(t, s, 1))

	cluster.SetFollowers("t", 0, nil)
	brokers.Produce(t, &kgo.Record{Topic: "t", Value: []byte("from the leader")})
	require.Equal(t, []string{"from the leader"}, takeUntil(t, s, 2))
}
