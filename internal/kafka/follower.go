package kafka

import (
	"errors"
	"time"
)

// With kgo.Rack set, a leader can send a stream to a follower in that rack (KIP-392).
//
// A follower is trusted only for the records that it returns. It may lag, and
// then its "out of range" or "diverged" would report a loss that never happened.
// So any failure there returns the stream to the leader, which alone can end it.
// A follower that is cut off from its leader returns neither records nor errors,
// so the stream also returns after each recheck interval, to be placed again.
//
// All of this runs under the fetcher's lock, on the goroutine of the broker that
// has the stream, between two fetches. So no stream is ever in two fetches at once.

// followerRecheck bounds how long a follower that has fallen behind can delay a stream.
const followerRecheck = 30 * time.Second

var errSentBack = errors.New("the partition's leader insists on a follower that has just failed")

func (s *Stream) onFollower() bool { return s.broker.id != s.partition.Leader }

// avoidsFollowers reports whether a follower has failed the stream within the recheck interval.
func (s *Stream) avoidsFollowers() bool { return time.Now().Before(s.avoidFollowersUntil) }

func (s *Stream) moveToFollower(id int32) {
	if s.avoidsFollowers() {
		s.fail(errSentBack) // going back would loop without a pause
		return
	}
	s.leaveFollowerAt = time.Now().Add(s.fetcher.recheckInterval)
	s.moveTo(id)
}

func (s *Stream) leaveFailedFollower() {
	s.avoidFollowersUntil = time.Now().Add(s.fetcher.recheckInterval)
	s.moveTo(s.partition.Leader)
}

// returnDueStreams sends back to their leaders the streams that have been on this follower for the recheck interval.
func (b *broker) returnDueStreams() {
	for i := len(b.streams) - 1; i >= 0; i-- { // a move removes the stream from b.streams
		if s := b.streams[i]; s.onFollower() && time.Now().After(s.leaveFollowerAt) {
			s.moveTo(s.partition.Leader)
		}
	}
}

func (s *Stream) moveTo(id int32) {
	s.broker.remove(s)
	s.fetcher.attach(s, id)
}
