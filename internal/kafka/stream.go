package kafka

import (
	"bytes"
	"cmp"
	"errors"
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
// fetched, then peeked at, then taken, and a position marks the end of each stage.
type Stream struct {
	fetcher   *Fetcher
	partition Partition
	ready     chan struct{}

	// The fetcher's lock guards these.
	broker      *broker
	batches     []*batch
	buffered    int // bytes in the batches that the reader has not reached
	fetched     Position
	asked       Position // what the latest fetch started from
	lastArrival int64    // the fetcher's count of arrivals at this stream's latest
	err         error
	closed      bool

	// inUse lasts from Peek to Release. Outside that, the fetcher may drop the
	// batches and go back to released, which is what had been taken by then.
	inUse     bool
	released  Position
	idleSince time.Time
	// stuck says that the last use took nothing.
	stuck bool
	// dropped stops fetching until the reader comes back.
	dropped bool

	leaveFollowerAt, avoidFollowersUntil time.Time

	// Only the reader uses these.
	records []*kgo.Record
	// progressed says that the present use has got somewhere, though it may take nothing.
	progressed bool
	peeked     Position
	taken      Position
	// needs is the room that the last [ErrLarge] was about.
	needs room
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
		s.fetchFailed(&DivergedError{Epoch: answer.DivergingEpoch.Epoch, End: answer.DivergingEpoch.EndOffset})
	case answer.PreferredReadReplica >= 0 && answer.PreferredReadReplica != s.broker.id:
		s.moveToFollower(answer.PreferredReadReplica)
	default:
		// A copy, so that a slow partition does not keep the whole response in memory. A batch over the size limit comes alone.
		data := answer.RecordBatches
		if len(data) <= int(s.fetcher.maxBytes) {
			data = bytes.Clone(data)
		}
		if len(s.batches) == 0 {
			s.idleSince, s.stuck = time.Now(), false
		}
		for _, b := range split(data, abortedIn(answer), s.fetched.Offset) {
			s.batches, s.buffered, s.fetched = append(s.batches, b), s.buffered+b.size, b.end
			s.fetcher.heldBytes += b.size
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
	s.resumeFetching()
	return len(s.batches) > 0 || s.err != nil
}

// batchAt returns the batch that is i after the first, or else why there is none.
func (s *Stream) batchAt(i int) (*batch, error) {
	s.fetcher.mu.Lock()
	defer s.fetcher.mu.Unlock()
	s.inUse = true
	s.resumeFetching()
	if i >= len(s.batches) {
		return nil, cmp.Or(s.err, ErrDropped)
	}
	b := s.batches[i]
	if !b.opened {
		b.opened = true
		if s.buffered -= b.size; s.buffered < maxBuffered {
			signal(s.broker.wake)
		}
	}
	return b, nil
}

func (s *Stream) resumeFetching() {
	if s.dropped {
		s.dropped = false
		signal(s.broker.wake)
	}
}

// forget gives up a batch's memory. The caller holds the lock, and removes it from the stream.
func (s *Stream) forget(b *batch) {
	b.releaseLease()
	if !b.opened {
		s.buffered -= b.size
	}
	f := s.fetcher
	if f.heldBytes -= b.size; f.full && f.heldBytes < maxHeld {
		f.full = false
		for _, broker := range f.brokers {
			signal(broker.wake)
		}
	}
}

// drop forgets all that is fetched and not taken. An error after that will be met again.
func (s *Stream) drop() {
	for _, b := range s.batches {
		s.forget(b)
	}
	s.batches, s.err, s.fetched, s.stuck, s.dropped = nil, nil, s.released, false, true
}

// Close stops fetching for the stream, and gives up its memory.
func (s *Stream) Close() {
	s.Release()
	s.fetcher.mu.Lock()
	defer s.fetcher.mu.Unlock()
	s.drop()
	s.closed = true
	s.broker.remove(s)
}

// Partition is where the stream reads.
func (s *Stream) Partition() Partition { return s.partition }
