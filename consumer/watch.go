package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

const (
	watchEvery     = time.Second
	summarizeEvery = 10 * time.Second
)

// watchPositions wakes the workers whose stored position has changed behind
// their backs. A busy one finds that out in its next transaction, but an idle
// one can lose its last batch to a failover, and a paused one awaits an operator.
func (s *session) watchPositions(ctx context.Context) {
	summarized := time.Now()
	for outage.Sleep(ctx, watchEvery) == nil {
		if time.Since(summarized) >= summarizeEvery {
			summarized = time.Now()
			s.instruments.summarize()
		}
		workers := s.all()
		before := make([]*positionstore.Position, len(workers))
		for i, w := range workers {
			before[i] = w.position.Load()
		}
		stored, err := s.storedPositions(ctx)
		if err != nil {
			if ctx.Err() == nil {
				s.databaseOutage.Failed(err)
			}
			continue
		}
		s.databaseOutage.Succeeded()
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
		positions, err := c.partitions.List(ctx, c.pool, c.config.Name)
		for _, p := range positions {
			stored[p.Key] = p
		}
		return err
	})
}

// topicShape is zero for a topic that does not exist.
type topicShape struct {
	id         [16]byte
	partitions int
}

func (s *session) topicShapes(ctx context.Context) (map[string]topicShape, error) {
	topics, err := s.metadata(ctx, s.config.Topics...)
	shapes := map[string]topicShape{}
	for _, topic := range topics {
		switch problem := kerr.ErrorForCode(topic.ErrorCode); {
		case problem == nil:
			shapes[*topic.Topic] = topicShape{topic.TopicID, len(topic.Partitions)}
		case !errors.Is(problem, kerr.UnknownTopicOrPartition):
			err = errors.Join(err, fmt.Errorf("topic %s: %w", *topic.Topic, problem))
		}
	}
	return shapes, err
}

// watchTopics returns when a topic appears, grows or is made anew, or ctx ends.
func (s *session) watchTopics(ctx context.Context, first map[string]topicShape) {
	for outage.Sleep(ctx, 2*watchEvery) == nil {
		shapes, err := s.topicShapes(ctx)
		for topic, shape := range shapes {
			if shape.id != first[topic].id || shape.partitions > first[topic].partitions {
				s.logger.Info("joining the group again, since a topic has changed", "topic", topic)
				return
			}
		}
		if i := slices.IndexFunc(s.config.Topics, func(topic string) bool { return shapes[topic].partitions == 0 }); err == nil && i >= 0 {
			err = fmt.Errorf("topic %s does not exist; create it", s.config.Topics[i])
		}
		if err == nil {
			s.kafkaOutage.Succeeded()
		} else if ctx.Err() == nil {
			s.kafkaOutage.Failed(err)
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
