package kafka

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The budget is the process's, so these tests do not run in parallel.

func inEveryCodec(t *testing.T, test func(*testing.T, *modelLog)) {
	for name, codec := range map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "xerial": {},
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		t.Run(name, func(t *testing.T) {
			log := newModelLog()
			log.codec, log.xerial = codec, name == "xerial"
			test(t, log)
			requireBudgetIsFree(t)
		})
	}
}

func requireBudgetIsFree(t *testing.T) {
	for _, p := range []*pool{smallPool, largePool} {
		all := p.tryAcquire(p.size)
		require.NotNil(t, all, "some room was never given back")
		all.release()
	}
}

func TestBatchOfAnySizeIsReadInParts(t *testing.T) {
	inEveryCodec(t, func(t *testing.T, log *modelLog) {
		log.plain(3).padded(slices.Concat([]int{0, 3 << 20, 0, 17 << 20}, slices.Repeat([]int{100_000}, 50))...).plain(1)
		for _, from := range []int64{0, 7} {
			got, at, err := log.readAll(t, steppedFetcher(t), from, wholeLog, 7)
			require.NoError(t, err)
			require.Equal(t, log.visibleFrom(from), got)
			require.Equal(t, log.end, at.Offset)
		}
	})
}

func TestRecordOverTheLimitIsRefusedAloneAndCanBePassed(t *testing.T) {
	inEveryCodec(t, func(t *testing.T, log *modelLog) {
		log.padded(0, 5<<20, 0)
		f := steppedFetcher(t, kgo.MaxDecompressBatchBytes(4<<20))
		got, _, err := log.readAll(t, f, 0, wholeLog, 10)
		require.Equal(t, []int64{0}, got)
		var unreadable *UnreadableError
		require.ErrorAs(t, err, &unreadable)
		require.True(t, unreadable.TooLarge)

		got, _, err = log.readAll(t, f, unreadable.Next, wholeLog, 10)
		require.NoError(t, err)
		require.Equal(t, []int64{2}, got)
	})
}

func TestHeadersAndOldMessagesCountForWhatDecodingThemTakes(t *testing.T) {
	for name, log := range map[string]*modelLog{
		"headers":      newModelLog().add(noProducer, 0, 1, []kmsg.Record{{Value: []byte("0"), Headers: make([]kmsg.Header, 20_000)}}, []int64{0}),
		"old messages": newModelLog().legacySet(20_000),
	} {
		_, _, err := log.readAll(t, steppedFetcher(t, kgo.MaxDecompressBatchBytes(4<<20)), 0, wholeLog, 1000)
		require.ErrorContains(t, err, "too large", name)
		got, _, err := log.readAll(t, steppedFetcher(t), 0, wholeLog, 1000)
		require.NoError(t, err, name)
		require.Equal(t, log.visibleFrom(0), got)
	}
}

func TestRecordsAreDecodedAsFranzGoDecodesThem(t *testing.T) {
	inEveryCodec(t, func(t *testing.T, log *modelLog) {
		records := []kmsg.Record{
			{TimestampDelta64: 5, Key: []byte{}, Headers: []kmsg.Header{{Key: "a"}, {Key: "a", Value: []byte{}}, {Value: []byte("v")}}},
			{OffsetDelta: 2, TimestampDelta64: -7, Value: []byte{}},
		}
		log.epoch = 4
		log.add(noProducer, 0, 3, records, nil).add(9, transactional|logAppendTime, 3, records, nil)
		answer := log.answer(0, wholeLog)
		want, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Topic: "t"}, &answer, kgo.DefaultDecompressor(), nil)

		f := steppedFetcher(t)
		s := openModel(f, 0, 0)
		defer s.Close()
		fetchOnce(f, modelLeader, log.upTo(wholeLog))
		got, err := s.Peek(t.Context(), 10, 1000)
		require.NoError(t, err)
		require.Len(t, got, 4)
		require.Equal(t, want.Records, got)
	})
}

// arrived returns a stream, of a consumer of its own, that has fetched the log.
func arrived(t *testing.T, log *modelLog) *Stream {
	f := steppedFetcher(t)
	s := openModel(f, 0, 0)
	t.Cleanup(s.Close)
	fetchOnce(f, modelLeader, log.upTo(wholeLog))
	return s
}

func peekLarge(ctx context.Context, t *testing.T, s *Stream) error {
	_, err := s.Peek(ctx, 1, 1)
	require.ErrorIs(t, err, ErrLarge)
	return s.LoadLarge(ctx)
}

func TestLargeRecordsTakeTurnsAndOnlyWhileTheyAreInUse(t *testing.T) {
	log := newModelLog()
	log.codec = kgo.ZstdCompression()
	log.padded(40 << 20)
	first, second := arrived(t, log), arrived(t, log)
	require.NoError(t, peekLarge(t.Context(), t, first))

	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, peekLarge(brief, t, second), context.DeadlineExceeded)
	got, err := takeArrived(t, arrived(t, newModelLog().plain(2)), 10)
	require.NoError(t, err)
	require.Len(t, got, 2, "small records do not wait")

	first.Release() // as when its transaction fails, and it waits for the next attempt
	for _, s := range []*Stream{second, first} {
		got, err = takeArrived(t, s, 1)
		require.NoError(t, err)
		require.Equal(t, []int64{0}, got)
	}
}

func TestFetchedBytesAreBoundedAndStuckPartitionsMakeWay(t *testing.T) {
	f, log := steppedFetcher(t), newModelLog().padded(1<<20)
	var streams []*Stream
	for partition := range int32(40) {
		streams = append(streams, openModel(f, partition, 0))
		defer streams[partition].Close()
	}
	// A broker gives a batch that is over the size asked for only to the first partition that has one.
	fetch := func() {
		served := false
		fetchOnce(f, modelLeader, func(p kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
			if served {
				return kmsg.NewFetchResponseTopicPartition()
			}
			served = p.FetchOffset < log.end
			return log.answer(p.FetchOffset, 0)
		})
	}
	for range streams {
		fetch()
	}
	require.False(t, streams[39].Pending())

	stuck, rest := streams[:maxHeld>>20], streams[maxHeld>>20:]
	for _, s := range stuck {
		_, err := s.Peek(t.Context(), 1, 1)
		require.NoError(t, err)
		s.Release()
	}
	for _, group := range [][]*Stream{rest, stuck} {
		var read []int64
		for range 2 * len(streams) {
			fetch()
			require.Less(t, f.heldBytes, maxHeld+2<<20)
			for _, s := range group {
				got, err := takeArrived(t, s, 1)
				require.NoError(t, err)
				read = append(read, got...)
			}
		}
		require.Equal(t, make([]int64, len(group)), read, "each gives its record at offset 0")
	}
}
