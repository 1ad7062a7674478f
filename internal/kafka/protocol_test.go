package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestTopicWithoutAnIDIsReadByName(t *testing.T) {
	t.Parallel()
	topic, client := testenv.Topic(t, 1), testenv.Client(t, FetchDefaults()...)
	testenv.Produce(t, &kgo.Record{Topic: topic, Value: []byte("read")})
	partition := firstPartitionOf(t, client, topic)
	partition.TopicID = [16]byte{}
	require.Equal(t, []string{"read"}, takeUntil(t, runningFetcher(t, client).Open(partition, Position{Epoch: -1}), 1))
}

func TestFetchThatCannotNoticeATruncationIsRefused(t *testing.T) {
	t.Parallel()
	topic, client := testenv.Topic(t, 1), testenv.Client(t, append(FetchDefaults(), kgo.MaxVersions(kversion.V2_6_0()))...)
	testenv.Produce(t, &kgo.Record{Topic: topic, Value: []byte("never read")})
	s := runningFetcher(t, client).Open(firstPartitionOf(t, client, topic), Position{Epoch: -1})
	defer s.Close()
	testenv.Eventually(t, "an answer", s.Pending)
	_, err := s.Peek(t.Context(), 1, 1)
	require.ErrorContains(t, err, "Fetch version 11")
}

func TestLaterLeaderEndsAStreamWhoseBrokerSaysNothing(t *testing.T) {
	t.Parallel()
	f := steppedFetcher(t)
	replaced, other := openModel(f, 0, 0), openModel(f, 1, 0)
	f.NoteLeaders("t", []kmsg.MetadataResponseTopicPartition{{Partition: 0, LeaderEpoch: 1}, {Partition: 1}})
	_, err := replaced.Peek(t.Context(), 1, 1)
	require.ErrorIs(t, err, kerr.FencedLeaderEpoch)
	require.False(t, other.Pending())
}
