package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A stream is left out of fetches while it holds this many compressed bytes.
	maxBuffered = 256 << 10
	// A fetch that leaves a stream out waits only this long for records, so that
	// the next fetch can start before that stream's reader runs out.
	briefWait = 20 * time.Millisecond
	// Fetching stops while all the streams together hold this many compressed bytes.
	maxHeld = 16 << 20
	// minShare is the least that a fetch asks of a partition, however many there are.
	minShare = 16 << 10
	// When fetching has stopped, a stream that has not been read for this long makes way.
	maxIdle = 10 * time.Second

	// Before version 12 a fetch does not carry the last record's epoch, so a truncation would go unnoticed.
	minFetchVersion = 12
	// Later versions name a topic by its ID alone.
	lastFetchByName = 12

	// DefaultMaxRecordBytes bounds one record, decompressed.
	DefaultMaxRecordBytes = 128 << 20
)

// FetchDefaults are the client options that bound a fetcher's waits and memory. Later options override them.
func FetchDefaults() []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchMaxWait(250 * time.Millisecond), kgo.FetchMaxBytes(4 << 20), kgo.FetchMaxPartitionBytes(512 << 10),
		kgo.MaxDecompressBatchBytes(DefaultMaxRecordBytes), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecheckPreferredReplicaInterval(followerRecheck),
		// A connection that goes silent is replaced before the group's session of 9 s runs out.
		kgo.RequestTimeoutOverhead(5 * time.Second),
	}
}

// Fetcher keeps one fetch in flight to each broker, for all its streams.
//
// franz-go's own polling decompresses a whole response at once, so its memory
// follows the compression ratio, and it moves past a truncation by itself. Here
// a partition's bytes stay compressed until its reader asks, a slow partition
// stalls no other, and the reader decides what to do about a break in the log.
type Fetcher struct {
	client *kgo.Client
	spawn  func(func(context.Context))

	maxWait                               time.Duration
	minBytes, maxBytes, maxPartitionBytes int32
	maxRecordBytes                        int64
	customDecompressor                    kgo.Decompressor
	rack                                  string
	recheckInterval                       time.Duration

	mu      sync.Mutex
	brokers map[int32]*broker
	// arrivals counts the batches received, to order streams by their latest.
	arrivals int64
	// heldBytes is the size of all the streams' batches. full says that it has stopped a fetch.
	heldBytes int
	full      bool
}

// broker is the streams that one goroutine fetches from one Kafka broker.
type broker struct {
	id      int32
	wake    chan struct{}
	streams []*Stream
}

func (b *broker) remove(s *Stream) {
	b.streams = slices.DeleteFunc(b.streams, func(other *Stream) bool { return other == s })
}

// NewFetcher follows the client's fetch options. It calls spawn to start a goroutine,
// which ends with its context.
func NewFetcher(client *kgo.Client, spawn func(func(context.Context))) *Fetcher {
	f := &Fetcher{client: client, spawn: spawn, brokers: map[int32]*broker{}}
	f.maxWait, _ = client.OptValue(kgo.FetchMaxWait).(time.Duration)
	f.minBytes, _ = client.OptValue(kgo.FetchMinBytes).(int32)
	f.maxBytes, _ = client.OptValue(kgo.FetchMaxBytes).(int32)
	f.maxPartitionBytes, _ = client.OptValue(kgo.FetchMaxPartitionBytes).(int32)
	limit, _ := client.OptValue(kgo.MaxDecompressBatchBytes).(int)
	f.maxRecordBytes = int64(limit)
	if d := client.OptValue(kgo.WithDecompressor); reflect.TypeOf(d) != reflect.TypeOf(kgo.DefaultDecompressor()) {
		f.customDecompressor, _ = d.(kgo.Decompressor)
	}
	f.rack, _ = client.OptValue(kgo.Rack).(string)
	f.recheckInterval, _ = client.OptValue(kgo.RecheckPreferredReplicaInterval).(time.Duration)
	return f
}

// Open starts reading at a position. The stream ends at its first error, a new
// leader included: close it and open another.
func (f *Fetcher) Open(partition Partition, at Position) *Stream {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &Stream{fetcher: f, partition: partition, ready: make(chan struct{}, 1), fetched: at, released: at, peeked: at, taken: at}
	f.attach(s, partition.Leader)
	return s
}

// attach adds the stream to a broker's fetches, and starts them if need be. The caller holds the lock.
func (f *Fetcher) attach(s *Stream, brokerID int32) {
	b := f.brokers[brokerID]
	if b == nil {
		b = &broker{id: brokerID, wake: make(chan struct{}, 1)}
		f.brokers[b.id] = b
		f.spawn(func(ctx context.Context) { f.fetchLoop(ctx, b) })
	}
	s.broker, b.streams = b, append(b.streams, s)
	signal(b.wake)
}

func (f *Fetcher) fetchLoop(ctx context.Context, b *broker) {
	for ctx.Err() == nil {
		request, streams := f.request(b)
		if len(streams) == 0 {
			select {
			case <-b.wake:
			case <-time.After(time.Second): // time alone can make room
			case <-ctx.Done():
			}
			continue
		}
		response, err := f.fetch(ctx, b.id, request)
		f.deliver(streams, response, err)
	}
}

// fetchByName is a fetch for topics that have no ID.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return lastFetchByName }

func (f *Fetcher) fetch(ctx context.Context, brokerID int32, fetch *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	var request kmsg.Request = fetch
	if slices.ContainsFunc(fetch.Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == [16]byte{} }) {
		request = fetchByName{fetch}
	}
	answer, err := f.client.Broker(int(brokerID)).Request(ctx, request)
	response, ok := answer.(*kmsg.FetchResponse)
	switch {
	case err != nil || !ok:
		return nil, fmt.Errorf("fetch from broker %d: %w", brokerID, err)
	case response.Version < minFetchVersion:
		return nil, fmt.Errorf("broker %d answered with Fetch version %d, in which a truncated log goes unnoticed; "+
			"use Kafka 2.8 or later, and no kgo.MaxVersions below that", brokerID, response.Version)
	}
	return response, kerr.ErrorForCode(response.ErrorCode)
}

// makeRoom reports whether more may be fetched. If need be it drops the batches of
// streams that are not moving, so that those cannot keep the rest from being fetched.
func (f *Fetcher) makeRoom() bool {
	for _, b := range f.brokers {
		for _, s := range b.streams {
			if f.heldBytes < maxHeld {
				return true
			}
			if len(s.batches) > 0 && !s.inUse && (s.stuck || time.Since(s.idleSince) > maxIdle) {
				s.drop()
			}
		}
	}
	return f.heldBytes < maxHeld
}

// share is how many bytes a fetch asks of one partition. It shrinks as they grow in number, so that all have some.
func (f *Fetcher) share() int {
	streams := 0
	for _, b := range f.brokers {
		streams += len(b.streams)
	}
	return max(maxHeld/2/max(streams, 1), minShare)
}

// NoteLeaders ends the streams of a topic whose partitions have a later leader. A broker that
// is frozen, or cut off from its cluster, would never say that it has been replaced.
func (f *Fetcher) NoteLeaders(topic string, partitions []kmsg.MetadataResponseTopicPartition) {
	epochs := make(map[int32]int32, len(partitions))
	for _, p := range partitions {
		epochs[p.Partition] = p.LeaderEpoch
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.brokers {
		for _, s := range b.streams {
			if epoch, listed := epochs[s.partition.Number]; listed && s.partition.Topic == topic && epoch > s.partition.LeaderEpoch && s.err == nil {
				s.fail(kerr.FencedLeaderEpoch)
			}
		}
	}
}

// request builds a broker's next fetch, and returns the streams that are in it.
func (f *Fetcher) request(b *broker) (*kmsg.FetchRequest, []*Stream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	b.returnDueStreams()
	// A broker fills its response in request order until it is full, so the
	// streams that have waited longest for a batch go first.
	slices.SortStableFunc(b.streams, func(x, y *Stream) int { return cmp.Compare(x.lastArrival, y.lastArrival) })
	request, wait := kmsg.NewPtrFetchRequest(), f.maxWait
	if !f.makeRoom() {
		f.full = true
		return request, nil
	}
	share := f.share()
	var streams []*Stream
	for _, s := range b.streams {
		if s.err != nil || s.dropped || s.buffered >= min(maxBuffered, share/2) {
			wait = min(wait, briefWait)
			continue
		}
		streams, s.asked = append(streams, s), s.fetched
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != s.partition.Topic {
			topic := kmsg.NewFetchRequestTopic()
			topic.Topic, topic.TopicID = s.partition.Topic, s.partition.TopicID
			request.Topics = append(request.Topics, topic)
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.PartitionMaxBytes = s.partition.Number, s.partition.LeaderEpoch, min(f.maxPartitionBytes, int32(share)) //nolint:gosec // under maxHeld
		p.FetchOffset, p.LastFetchedEpoch = s.fetched.Offset, s.fetched.Epoch
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	request.IsolationLevel, request.SessionEpoch = 1, -1 // read_committed, no fetch session
	// The rack is set for a whole request, and without it the leader serves every stream itself.
	if !slices.ContainsFunc(streams, (*Stream).avoidsFollowers) {
		request.Rack = f.rack
	}
	request.MinBytes, request.MaxBytes = f.minBytes, f.maxBytes
	request.MaxWaitMillis = int32(wait.Milliseconds())
	return request, streams
}

// deliver gives each stream its part of a fetch's result.
func (f *Fetcher) deliver(streams []*Stream, response *kmsg.FetchResponse, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A stream may have been closed, failed or dropped while the fetch was in flight.
	streams = slices.DeleteFunc(streams, func(s *Stream) bool { return s.closed || s.err != nil || s.dropped || s.asked != s.fetched })
	if err != nil {
		for _, s := range streams {
			s.fetchFailed(err)
		}
		return
	}
	type name struct {
		topic     string
		id        [16]byte
		partition int32
	}
	// A response names its topics by ID or, from an older broker, by name.
	answers := map[name]*kmsg.FetchResponseTopicPartition{}
	for _, topic := range response.Topics {
		for i, p := range topic.Partitions {
			answers[name{topic.Topic, topic.TopicID, p.Partition}] = &topic.Partitions[i]
		}
	}
	for _, s := range streams {
		p := s.partition
		if answer := cmp.Or(answers[name{id: p.TopicID, partition: p.Number}], answers[name{topic: p.Topic, partition: p.Number}]); answer != nil {
			s.accept(answer)
		}
	}
}

// ErrOutOfRange means that the log no longer, or does not yet, have the offset.
var ErrOutOfRange = errors.New("the offset is outside the partition's log")

// DivergedError means that the log was cut back, and may have been written anew. Epoch is its
// latest leader epoch that is not after the position's, and End is where that epoch ends in it.
type DivergedError struct {
	Epoch int32
	End   int64
}

func (e *DivergedError) Error() string {
	return fmt.Sprintf("the partition's log was truncated to offset %d", e.End)
}

// UnreadableError is a record batch that is corrupt, or a record that is over the limit.
// Reading from Next skips it.
type UnreadableError struct {
	Next int64
	// TooLarge says that a higher limit would let it be read.
	TooLarge bool
	Err      error
}

func (e *UnreadableError) Error() string { return e.Err.Error() }

// signal wakes the receiver of c, which has room for one, and never blocks.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
