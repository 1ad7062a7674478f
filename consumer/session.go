package consumer

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// releaseTimeout bounds each step of giving partitions up: waiting for their
// handlers, committing their offsets, and leaving the group.
const releaseTimeout = 3 * time.Second

// session lasts as long as one Kafka client, and runs a worker for each partition
// that the group assigns to it. The client keeps the membership but is never
// polled for records: each worker reads its own stream.
type session struct {
	consumer *Consumer
	config   *Config
	logger   *slog.Logger

	client      *kgo.Client
	cluster     *cluster
	fetcher     *kafka.Fetcher
	checkpoints *checkpointReader
	committer   *committer

	// spawn runs a goroutine that ends with the session, which waits for it.
	spawn func(func(context.Context))
	// end stops the session. If the cause is a refusal of the consumer's name, Run stops too.
	end context.CancelCauseFunc

	mu      sync.Mutex
	workers map[positionstore.Key]*worker
}

// runSession returns nil when ctx ends. It also does when a topic is created,
// re-created or given more partitions. That needs a new client, since franz-go
// keeps to the topic ID that it first saw.
func (c *Consumer) runSession(ctx context.Context, first bool, registered func()) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	// The client outlives ctx, for the last commit and for leaving the group.
	clientCtx, closeClient := context.WithCancel(context.WithoutCancel(ctx))
	defer closeClient()

	var goroutines sync.WaitGroup
	s := &session{consumer: c, config: &c.config, logger: c.logger, end: end, workers: map[positionstore.Key]*worker{}}
	s.spawn = func(run func(context.Context)) { goroutines.Go(func() { run(ctx) }) }
	client, err := kgo.NewClient(s.options(clientCtx)...)
	if err != nil {
		return err
	}
	s.client, s.fetcher, s.committer = client, kafka.NewFetcher(client, s.spawn), newCommitter(client, c.registration, c.location)
	s.cluster = &cluster{client: client, admin: kadm.NewClient(client), fetcher: s.fetcher}
	s.checkpoints = &checkpointReader{config: s.config, cluster: s.cluster, registration: c.registration, location: c.location}
	defer func() {
		end(nil)
		s.release(s.allWorkers(), true)
		leaveCtx, cancel := context.WithTimeout(clientCtx, releaseTimeout)
		defer cancel()
		_ = client.LeaveGroupContext(leaveCtx) // otherwise the membership times out
		closeClient()
		client.Close()
		goroutines.Wait()
		c.applier.LogSummary()
	}()

	var topics map[string]topicInfo
	var refusal error
	err = c.kafkaOutage.Waiter().Until(ctx, func() (err error) {
		if err = kafka.CheckVersion(ctx, client, c.config.Topics...); err == nil {
			topics, err = s.cluster.describeTopics(ctx, c.config.Topics)
		}
		if first && kafka.Refused(err) != nil {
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
	// This too comes before the group is joined, where a copy's member would take partitions from the original's.
	if err := c.location.Await(ctx, s.heartbeats()); err != nil {
		return err
	}
	registered()
	c.session.Store(s)
	defer c.session.Store(nil)

	client.AddConsumeTopics(c.config.Topics...)
	c.logger.Info("consuming", "group", c.config.Group, "topics", c.config.Topics)
	s.spawn(func(ctx context.Context) { s.committer.run(ctx, s.allWorkers, c.kafkaOutage.Waiter()) })
	s.spawn(s.reportGroupErrors)
	s.spawn(s.watchPositions)
	s.spawn(s.maintainHeartbeat)
	s.watchTopics(ctx, topics)
	if cause := context.Cause(ctx); namestore.Refused(cause) {
		return cause
	}
	return nil
}

func (s *session) options(ctx context.Context) []kgo.Opt {
	return slices.Concat(defaultOptions(), []kgo.Opt{kgo.MaxDecompressBatchBytes(s.config.MaxRecordBytes)}, s.config.KafkaOptions, []kgo.Opt{
		kgo.WithContext(ctx), kgo.SeedBrokers(s.config.Brokers...), kgo.ConsumerGroup(s.config.Group), kgo.DisableAutoCommit(),
		// With no offsets to start from, the client fetches nothing itself.
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			s.releaseUnconfirmed()
			s.assign(s.keys(assigned))
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			s.release(s.workersOf(revoked), true)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { s.keepUnconfirmed(s.workersOf(lost)) }),
		kgo.WithHooks(s),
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
			s.workers[key] = s.newWorker(key)
			s.spawn(s.workers[key].run)
		}
	}
	if len(keys) > 0 {
		s.logger.Info("partitions assigned", "added", len(keys), "owned", len(s.workers))
	}
}

func (s *session) newWorker(key positionstore.Key) *worker {
	c := s.consumer
	w := &worker{
		key: key, config: s.config, schema: c.schema, logger: s.logger, instruments: c.instruments,
		pool: c.pool, positions: c.positions, registration: c.registration, restores: c.restores, location: c.location,
		reader: reader{s.config, c.applier}, applier: c.applier,
		cluster: s.cluster, fetcher: s.fetcher, checkpoints: s.checkpoints, committer: s.committer,
		waiting: c.workOutage.Waiter(), endSession: s.end, owner: c.id, redecoded: &c.redecoded,
		done: make(chan struct{}), changed: make(chan struct{}, 1), stale: true,
		pruning: c.pruning, spawn: s.spawn, lookahead: lookahead{limits: c.lookupLimits},
	}
	w.stopped, w.stop = context.WithCancel(context.Background())
	return w
}

// release cancels the workers' handlers. One that does not return in time is
// left running, which is safe: the next owner must wait for its lock on the position.
func (s *session) release(workers []*worker, commit bool) {
	for _, w := range workers {
		w.stop()
	}
	waiting, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	for _, w := range workers {
		select {
		case <-w.done:
		case <-waiting.Done():
		}
	}
	var released sync.WaitGroup
	released.Go(func() { s.recordRelease(workers) })
	if commit {
		committing, cancel := context.WithTimeout(context.Background(), releaseTimeout)
		defer cancel()
		_ = s.committer.commit(committing, workers) // the next owner starts from the stored position anyway
	}
	released.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range workers {
		delete(s.workers, w.key)
	}
}

// recordRelease tells the next owners that this one did not die. If it fails,
// the worst that follows is a few short batches.
func (s *session) recordRelease(workers []*worker) {
	var keys []positionstore.Key
	for _, w := range workers {
		keys = append(keys, w.key)
	}
	if len(keys) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	c := s.consumer
	_ = txn.RunInternal(ctx, c.pool, func(ctx context.Context, tx pgx.Tx) error { return c.positions.Release(ctx, tx, keys, c.id) })
}

func (s *session) allWorkers() []*worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.workers))
}

func (s *session) workersOf(partitions map[string][]int32) []*worker {
	return slices.DeleteFunc(s.allWorkers(), func(w *worker) bool { return !slices.Contains(partitions[w.key.Topic], w.key.Partition) })
}

// reportGroupErrors polls only because that is how the client hands errors over.
func (s *session) reportGroupErrors(ctx context.Context) {
	for {
		fetches := s.client.PollFetches(ctx)
		if ctx.Err() != nil || fetches.IsClientClosed() {
			return
		}
		fetches.EachError(func(_ string, _ int32, err error) { s.consumer.kafkaOutage.Failed(err) })
	}
}
