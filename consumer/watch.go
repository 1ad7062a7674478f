package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/polling"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

const (
	watchEvery     = time.Second
	summarizeEvery = 10 * time.Second
)

// watchPositions wakes each worker whose stored position something else has
// changed. A busy worker finds that out in its next transaction. An idle one, whose
// last batch a failover lost, or a paused one, which an operator resumed, would not.
func (s *session) watchPositions(ctx context.Context) {
	summarized := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-polling.After(ctx, watchEvery):
		}
		if time.Since(summarized) >= summarizeEvery {
			summarized = time.Now()
			s.consumer.applier.LogSummary()
		}
		workers := s.allWorkers()
		before := make([]*positionstore.Position, len(workers))
		for i, w := range workers {
			before[i] = w.position.Load()
		}
		stored, err := s.consumer.storedPositions(ctx)
		if err != nil {
			if ctx.Err() == nil {
				s.consumer.databaseOutage.Failed(err)
			}
			continue
		}
		s.consumer.databaseOutage.Succeeded()
		for i, w := range workers {
			known, row := before[i], stored[w.key]
			if known != nil && known == w.position.Load() && (row.Version != known.Version || row.NextOffset != known.NextOffset) {
				signal(w.changed)
			}
		}
	}
}

func (c *Consumer) storedPositions(ctx context.Context) (map[positionstore.Key]positionstore.Position, error) {
	stored := map[positionstore.Key]positionstore.Position{}
	return stored, pg.Bounded(ctx, c.pool, pg.Timeout, func(ctx context.Context) error {
		positions, err := c.positions.List(ctx, c.pool, c.config.Name)
		for _, p := range positions {
			stored[p.Key] = p
		}
		return err
	})
}

// watchTopics returns when a topic appears, grows or is made anew, or ctx ends.
func (s *session) watchTopics(ctx context.Context, first map[string]topicInfo) {
	for outage.Sleep(ctx, 2*watchEvery) == nil {
		current, err := s.cluster.describeTopics(ctx, s.config.Topics)
		for topic, info := range current {
			if info.id != first[topic].id || info.partitions > first[topic].partitions {
				s.logger.Info("joining the group again, since a topic has changed", "topic", topic)
				return
			}
		}
		if i := slices.IndexFunc(s.config.Topics, func(topic string) bool { return current[topic].partitions == 0 }); err == nil && i >= 0 {
			err = fmt.Errorf("topic %s does not exist; create it", s.config.Topics[i])
		}
		if err == nil {
			s.consumer.kafkaOutage.Succeeded()
		} else if ctx.Err() == nil {
			s.consumer.kafkaOutage.Failed(err)
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
