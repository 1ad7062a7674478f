package consumer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// handOver bounds each step of giving partitions up: waiting for their
// handlers, committing their offsets, and leaving the group.
const handOver = 3 * time.Second

// session is the life of one Kafka client. That client keeps the membership and
// is never polled for records: each partition's worker reads its own stream.
type session struct {
	*Consumer
	client  *kgo.Client
	admin   *kadm.Client
	fetcher *kafka.Fetcher
	offsets *committer

	// spawn runs a goroutine that ends with the session, which waits for it.
	spawn func(func(context.Context))
	// end stops the session. A refusal of its name stops Run too.
	end context.CancelCauseFunc
	// formerGroups wrote some of the positions before this group did.
	formerGroups []string

	mu      sync.Mutex
	workers map[positionstore.Key]*worker
}

// runSession returns nil when ctx ends, and when a topic has changed so that
// the client, which keeps to the topics it first saw, must be replaced.
func (c *Consumer) runSession(ctx context.Context, first bool, registered func()) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	// The client outlives ctx, for the last commit and for leaving the group.
	clientCtx, closeClient := context.WithCancel(context.WithoutCancel(ctx))
	defer closeClient()

	var goroutines sync.WaitGroup
	s := &session{Consumer: c, end: end, workers: map[positionstore.Key]*worker{}}
	s.spawn = func(run func(context.Context)) { goroutines.Go(func() { run(ctx) }) }
	client, err := kgo.NewClient(s.options(clientCtx)...)
	if err != nil {
		return err
	}
	s.client, s.admin, s.fetcher, s.offsets = client, kadm.NewClient(client), kafka.NewFetcher(client, s.spawn), newCommitter(s)
	defer func() {
		end(nil)
		s.release(s.all(), true)
		leaveCtx, cancel := context.WithTimeout(clientCtx, handOver)
		defer cancel()
		_ = client.LeaveGroupContext(leaveCtx) // otherwise the membership times out
		closeClient()
		client.Close()
		goroutines.Wait()
		c.instruments.summarize()
	}()

	var topics map[string]topicShape
	var refusal error
	err = c.kafkaOutage.Waiter().Until(ctx, func() (err error) {
		if topics, err = s.topicShapes(ctx); first && kafka.Refused(err) != nil {
			refusal = kafka.Refused(err)
			return nil
		}
		return err
	})
	if err != nil || refusal != nil {
		return refusal
	}
	if err := s.awaitRegistration(ctx, topics, first); err != nil {
		return err
	}
	registered()
	c.session.Store(s)
	defer c.session.Store(nil)

	client.AddConsumeTopics(c.config.Topics...)
	c.logger.Info("consuming", "group", c.config.Group, "topics", c.config.Topics)
	s.spawn(s.offsets.run)
	s.spawn(s.reportGroupErrors)
	s.spawn(s.watchPositions)
	s.watchTopics(ctx, topics)
	if cause := context.Cause(ctx); namestore.Refused(cause) {
		return cause
	}
	return nil
}

func (s *session) options(ctx context.Context) []kgo.Opt {
	return slices.Concat(defaultOptions(), s.config.KafkaOptions, []kgo.Opt{
		kgo.WithContext(ctx), kgo.SeedBrokers(s.config.Brokers...), kgo.ConsumerGroup(s.config.Group), kgo.DisableAutoCommit(),
		// With no offsets to start from, the client fetches nothing itself.
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) { s.assign(s.keys(assigned)) }),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) { s.release(s.owned(revoked), true) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { s.release(s.owned(lost), false) }),
	})
}

func (s *session) keys(partitions map[string][]int32) (keys []positionstore.Key) {
	for topic, numbers := range partitions {
		for _, number := range numbers {
			keys = append(keys, positionstore.Key{Consumer: s.config.Name, Topic: topic, Partition: number})
		}
	}
	return keys
}

func (s *session) assign(keys []positionstore.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if s.workers[key] == nil {
			s.workers[key] = newWorker(s, key)
			s.spawn(s.workers[key].run)
		}
	}
	if len(keys) > 0 {
		s.logger.Info("partitions assigned", "added", len(keys), "owned", len(s.workers))
	}
}

// release cancels the workers' handlers. One that does not return in time is
// left behind: the position's lock keeps it and the next owner apart.
func (s *session) release(workers []*worker, commit bool) {
	for _, w := range workers {
		w.stop()
	}
	waiting, cancel := context.WithTimeout(context.Background(), handOver)
	defer cancel()
	for _, w := range workers {
		select {
		case <-w.done:
		case <-waiting.Done():
		}
	}
	if commit {
		committing, cancel := context.WithTimeout(context.Background(), handOver)
		defer cancel()
		_ = s.offsets.commit(committing, workers) // the next owner starts from the stored position anyway
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range workers {
		delete(s.workers, w.key)
	}
}

func (s *session) all() []*worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.workers))
}

func (s *session) owned(partitions map[string][]int32) []*worker {
	return slices.DeleteFunc(s.all(), func(w *worker) bool { return !slices.Contains(partitions[w.key.Topic], w.key.Partition) })
}

// reportGroupErrors polls only because that is how the client hands errors over.
func (s *session) reportGroupErrors(ctx context.Context) {
	for {
		fetches := s.client.PollFetches(ctx)
		if ctx.Err() != nil || fetches.IsClientClosed() {
			return
		}
		fetches.EachError(func(_ string, _ int32, err error) { s.kafkaOutage.Failed(err) })
	}
}
