package kafka

import (
	"context"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func errorAnswer(err *kerr.Error) answerFunc {
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.ErrorCode = err.Code
	return always(answer)
}

func divergedAnswer(end int64) answerFunc {
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.DivergingEpoch.EndOffset = end
	return always(answer)
}

func askedPartitions(request *kmsg.FetchRequest) (partitions []int32) {
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, p.Partition)
		}
	}
	return partitions
}

func TestLeadersErrorEndsTheStreamAfterItsRecords(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer answerFunc
		want   error
	}{
		"out of range": {errorAnswer(kerr.OffsetOutOfRange), ErrOutOfRange},
		"a new leader": {errorAnswer(kerr.NotLeaderForPartition), kerr.NotLeaderForPartition},
		"a truncation": {divergedAnswer(1), &DivergedError{Epoch: -1, End: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log := steppedFetcher(t), newModelLog().plain(2)
			s := openModel(f, 0, 0)
			fetchOnce(f, modelLeader, log.upTo(wholeLog))
			fetchOnce(f, modelLeader, c.answer)
			require.Empty(t, fetchOnce(f, modelLeader, log.upTo(wholeLog)).Topics)
			got, err := takeArrived(t, s, 1)
			require.Equal(t, []int64{0, 1}, got)
			require.Equal(t, c.want, err)
		})
	}
}

func TestFailedFetchEndsEveryStreamInIt(t *testing.T) {
	t.Parallel()
	f := steppedFetcher(t)
	opened := []*Stream{openModel(f, 0, 0), openModel(f, 1, 0)}
	_, streams := f.request(f.brokers[modelLeader])
	f.deliver(streams, nil, io.EOF)
	for _, s := range opened {
		require.Len(t, s.Ready(), 1)
		_, err := s.Peek(t.Context(), 1, 1)
		require.ErrorIs(t, err, io.EOF)
	}
}

func TestUnreadStreamStopsBeingFetchedAndStallsNoOther(t *testing.T) {
	t.Parallel()
	f, log := steppedFetcher(t), newModelLog().plain(30_000).plain(1)
	slow := openModel(f, 0, 0)
	fetchOnce(f, modelLeader, log.upTo(0))
	openModel(f, 1, log.end)

	request := fetchOnce(f, modelLeader, log.upTo(0))
	require.Equal(t, []int32{1}, askedPartitions(request))
	require.EqualValues(t, 20, request.MaxWaitMillis)

	_, err := slow.Peek(t.Context(), 1, 1)
	require.NoError(t, err)
	slow.Release()
	require.ElementsMatch(t, []int32{0, 1}, askedPartitions(fetchOnce(f, modelLeader, log.upTo(0))))
}

// A broker sends a batch that is over the size limit only for the first partition that has records.
func TestPartitionWhoseBatchWasCutShortIsAskedForFirst(t *testing.T) {
	t.Parallel()
	f, log := steppedFetcher(t), newModelLog().plain(1).plain(1)
	openModel(f, 0, 0)
	starved := openModel(f, 1, 0)
	fetchOnce(f, modelLeader, func(p kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
		answer := log.answer(p.FetchOffset, 0)
		if p.Partition == 1 {
			answer.RecordBatches = answer.RecordBatches[:30]
		}
		return answer
	})
	require.False(t, starved.Pending())
	require.Equal(t, []int32{1, 0}, askedPartitions(fetchOnce(f, modelLeader, log.upTo(0))))
}

// runningFetcher returns a fetcher whose goroutines end with the test.
func runningFetcher(t *testing.T, client *kgo.Client) *Fetcher {
	var goroutines sync.WaitGroup
	t.Cleanup(goroutines.Wait)
	return NewFetcher(client, func(run func(context.Context)) { goroutines.Go(func() { run(t.Context()) }) })
}

func firstPartitionOf(t *testing.T, client *kgo.Client, topic string) Partition {
	t.Helper()
	topics, err := kadm.NewClient(client).ListTopics(t.Context(), topic)
	require.NoError(t, err)
	p := topics[topic].Partitions[0]
	return Partition{Topic: topic, TopicID: topics[topic].ID, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}
}

// takeUntil returns the values of a running stream's records up to an offset.
func takeUntil(t *testing.T, s *Stream, end int64) (values []string) {
	t.Helper()
	testenv.Eventually(t, "the stream to reach its end", func() bool {
		if !s.Pending() {
			return false
		}
		defer s.Release()
		records, err := s.Peek(t.Context(), 100, 1<<20)
		require.NoError(t, err)
		for _, record := range records {
			values = append(values, string(record.Value))
		}
		s.Take(len(records))
		return s.taken.Offset >= end
	})
	return values
}

func TestRealBrokersAbortedRecordsAndMarkersAreLeftOut(t *testing.T) {
	t.Parallel()
	topic := testenv.Topic(t, 1)
	producer := testenv.Client(t, kgo.TransactionalID(testenv.Name(t, "producer")), kgo.DefaultProduceTopic(topic))
	for _, value := range []string{"aborted", "first", "aborted", "aborted", "second"} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), value != "aborted"))
	}
	for _, limit := range []int32{100, 1 << 20} {
		client := testenv.Client(t, append(FetchDefaults(), kgo.FetchMaxPartitionBytes(limit), kgo.Rack("none-such"))...)
		s := runningFetcher(t, client).Open(firstPartitionOf(t, client, topic), Position{Epoch: -1})
		require.Equal(t, []string{"first", "second"}, takeUntil(t, s, 10))
	}
}
