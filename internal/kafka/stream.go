package kafka

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Partition names a partition and its current leader.
type Partition struct {
	Topic       string
	TopicID     [16]byte
	Number      int32
	Leader      int32
	LeaderEpoch int32
}

// Position is the next offset to read, with the leader epoch of the record
// before it, or -1. The broker compares the epoch with its own history, to
// notice a log that was truncated since.
type Position struct {
	Offset int64
	Epoch  int32
}

// Stream is one partition's records, in order, for one goroutine. Batches are
// fetched, then decoded, then taken, and a position marks the end of each stage.
type Stream struct {
	fetcher   *Fetcher
	partition Partition
	ready     chan struct{}

	// The fetcher's lock guards these.
	broker      *broker
	batches     []batch
	buffered    int // bytes in batches
	fetched     Position
	lastArrival int64 // the fetcher's count of arrivals at this stream's latest
	err         error
	closed      bool

	leaveFollowerAt, avoidFollowersUntil time.Time

	// Only the reader uses these.
	records []*kgo.Record
	decoded Position
	taken   Position
}

func (s *Stream) fail(err error) {
	s.err = err
	signal(s.ready)
}

func (s *Stream) fetchFailed(err error) {
	if s.onFollower() {
		s.leaveFailedFollower()
	} else {
		s.fail(err)
	}
}

func (s *Stream) accept(answer *kmsg.FetchResponseTopicPartition) {
	switch err := kerr.ErrorForCode(answer.ErrorCode); {
	case errors.Is(err, kerr.OffsetOutOfRange):
		s.fetchFailed(ErrOutOfRange)
	case err != nil:
		s.fetchFailed(err)
	case answer.DivergingEpoch.EndOffset >= 0:
		s.fetchFailed(&DivergedError{End: answer.DivergingEpoch.EndOffset})
	case answer.PreferredReadReplica >= 0 && answer.PreferredReadReplica != s.broker.id:
		s.moveToFollower(answer.PreferredReadReplica)
	default:
		// A copy, so that a slow partition does not keep the whole response in memory.
		for _, b := range split(bytes.Clone(answer.RecordBatches), abortedIn(answer), s.fetched.Offset) {
			s.batches, s.buffered, s.fetched = append(s.batches, b), s.buffered+b.size, b.end
			s.fetcher.arrivals++
			s.lastArrival = s.fetcher.arrivals
			signal(s.ready)
		}
	}
}

// Ready signals that [Stream.Pending] may have become true.
func (s *Stream) Ready() <-chan struct{} { return s.ready }

// Pending reports whether [Stream.Peek] has records, progress or an error to give.
func (s *Stream) Pending() bool {
	s.fetcher.mu.Lock()
	defer s.fetcher.mu.Unlock()
	return s.taken != s.decoded || len(s.batches) > 0 || s.err != nil
}

// Peek returns the next records that have arrived, within count and about size
// bytes. There may be none though the position moves, as past a transaction
// marker. An error comes only after all that came before it has been taken.
func (s *Stream) Peek(count, size int) ([]*kgo.Record, error) {
	n := 0
	for ; n < count && size > 0; n++ {
		for n == len(s.records) {
			more, err := s.decode()
			if err != nil && s.taken == s.decoded {
				return nil, err
			}
			if !more {
				return s.records, nil
			}
		}
		r := s.records[n]
		size -= len(r.Key) + len(r.Value)
		for _, header := range r.Headers {
			size -= len(header.Key) + len(header.Value)
		}
	}
	return s.records[:n], nil
}

// decode adds the next batch's records to s.records, and reports whether there was a batch.
func (s *Stream) decode() (more bool, err error) {
	b, found, err := s.nextBatch()
	if !found {
		return false, err
	}
	if b.data != nil {
		p, reached := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Offset: s.decoded.Offset, Topic: s.partition.Topic, Partition: s.partition.Number},
			&kmsg.FetchResponseTopicPartition{Partition: s.partition.Number, RecordBatches: b.data}, s.fetcher.decompressor, nil)
		if p.Err == nil && reached < b.end.Offset {
			p.Err = errors.New("it has fewer records than its header says")
		}
		if p.Err != nil {
			err := &UnreadableError{Next: b.end.Offset, Err: p.Err}
			s.fetcher.mu.Lock()
			defer s.fetcher.mu.Unlock()
			s.batches, s.err = nil, err
			return false, err
		}
		s.records = append(s.records, p.Records...)
	}
	s.decoded = b.end
	return true, nil
}

func (s *Stream) nextBatch() (b batch, found bool, err error) {
	s.fetcher.mu.Lock()
	defer s.fetcher.mu.Unlock()
	if len(s.batches) == 0 {
		return b, false, s.err
	}
	b, s.batches[0] = s.batches[0], batch{}
	s.batches = s.batches[1:]
	if s.buffered -= b.size; s.buffered < maxBuffered {
		signal(s.broker.wake)
	}
	return b, true, nil
}

// After is the position once n of the peeked records are done.
func (s *Stream) After(n int) Position {
	switch n {
	case len(s.records):
		return s.decoded
	case 0:
		return s.taken
	}
	return Position{Offset: s.records[n-1].Offset + 1, Epoch: s.records[n-1].LeaderEpoch}
}

// Take drops n of the peeked records.
func (s *Stream) Take(n int) {
	s.taken = s.After(n)
	s.records = slices.Delete(s.records, 0, n)
}

// Close stops fetching for the stream.
func (s *Stream) Close() {
	s.fetcher.mu.Lock()
	defer s.fetcher.mu.Unlock()
	s.closed = true
	s.broker.remove(s)
}

// Partition is where the stream reads.
func (s *Stream) Partition() Partition { return s.partition }
