package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
)

// FetchDefaults are the client options that bound a fetcher's waits and memory. Later options override them.
func FetchDefaults() []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchMaxWait(250 * time.Millisecond), kgo.FetchMaxBytes(4 << 20), kgo.FetchMaxPartitionBytes(512 << 10),
		kgo.MaxDecompressBatchBytes(128 << 20), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecheckPreferredReplicaInterval(followerRecheck),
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
	decompressor                          kgo.Decompressor
	rack                                  string
	recheckInterval                       time.Duration

	mu      sync.Mutex
	brokers map[int32]*broker
	// arrivals counts the batches received, to order streams by their latest.
	arrivals int64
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
	f.decompressor, _ = client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	f.rack, _ = client.OptValue(kgo.Rack).(string)
	f.recheckInterval, _ = client.OptValue(kgo.RecheckPreferredReplicaInterval).(time.Duration)
	return f
}

// Open starts reading at a position. The stream ends at its first error, a new
// leader included: close it and open another.
func (f *Fetcher) Open(partition Partition, at Position) *Stream {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &Stream{fetcher: f, partition: partition, ready: make(chan struct{}, 1), fetched: at, decoded: at, taken: at}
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
			case <-ctx.Done():
			}
			continue
		}
		response, err := request.RequestWith(ctx, f.client.Broker(int(b.id)))
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		f.deliver(streams, response, err)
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
	var streams []*Stream
	for _, s := range b.streams {
		if s.err != nil || s.buffered >= maxBuffered {
			wait = min(wait, briefWait)
			continue
		}
		streams = append(streams, s)
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != s.partition.Topic {
			topic := kmsg.NewFetchRequestTopic()
			topic.Topic, topic.TopicID = s.partition.Topic, s.partition.TopicID
			request.Topics = append(request.Topics, topic)
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.PartitionMaxBytes = s.partition.Number, s.partition.LeaderEpoch, f.maxPartitionBytes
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
	// A reader may have closed or failed its stream while the fetch was in flight.
	streams = slices.DeleteFunc(streams, func(s *Stream) bool { return s.closed || s.err != nil })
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

// DivergedError means that the log was cut back to End and written anew.
type DivergedError struct{ End int64 }

func (e *DivergedError) Error() string {
	return fmt.Sprintf("the partition's log was truncated to offset %d", e.End)
}

// UnreadableError is a record batch that is corrupt or decompresses past the limit.
// Reading from Next skips it.
type UnreadableError struct {
	Next int64
	Err  error
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("the record batch that ends before offset %d cannot be read: %v", e.Next, e.Err)
}

// signal wakes the receiver of c, which has room for one, and never blocks.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
