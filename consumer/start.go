package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/kafka"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// Start is where a consumer begins, the first time that it is started on a
// topic. It applies to the partitions that exist then: one that appears later,
// alone or with its topic, is read from its beginning. The zero value is the
// earliest record.
type Start struct {
	latest bool
	at     time.Time
}

// StartAtLatest skips what the topic holds at that first start. A partition that has
// no leader then begins with the first record whose timestamp is not before that start.
func StartAtLatest() Start { return Start{latest: true} }

// StartAt begins with the first record whose timestamp is not before t.
func StartAt(t time.Time) Start { return Start{at: t} }

func (s Start) timestamp() int64 {
	if s.latest {
		return latest
	}
	return timestampOf(s.at)
}

func timestampOf(t time.Time) int64 {
	if t.UnixMilli() <= 0 {
		return earliest
	}
	return t.UnixMilli()
}

// apply sets a new position's first offset. If the partition's leader cannot give
// that now, it sets the time to look it up from later, so that no other partition waits.
func (s Start) apply(ctx context.Context, c *cluster, where kafka.Partition, p *positionstore.Position) {
	from := time.UnixMilli(max(s.timestamp(), 0))
	if s.latest {
		from = time.Now()
	}
	if where.Leader >= 0 {
		ctx, cancel := context.WithTimeout(ctx, slowBrokerWait)
		defer cancel()
		if offset, err := c.offsetAt(ctx, where, s.timestamp()); err == nil {
			p.StartOffset = offset
			return
		}
	}
	p.StartAt = &from
}

// startPositions applies [Config.Start] to all of a topic's partitions, whoever
// will be assigned them. Any partition left without a position begins at the
// group's committed offset, or else at its earliest record.
func (s *session) startPositions(ctx context.Context, topic string, info topicInfo, offsets kadm.OffsetResponses, ours identity.NameDigest,
) (positions []positionstore.Position, err error) {
	timestamp := s.config.Start.timestamp()
	if timestamp == earliest {
		return nil, nil
	}
	for _, offset := range offsets[topic] {
		if _, digest, ok := parseMetadata(offset.Metadata); ok && digest == ours {
			return nil, nil // there was an earlier start, which a restored database has forgotten
		}
	}
	for number := range int32(info.partitions) { //nolint:gosec // Kafka counts partitions in 32 bits
		if offset, found := offsets.Lookup(topic, number); !found || offset.At < 0 {
			positions = append(positions, positionstore.Position{Key: positionstore.Key{Consumer: s.config.Name, Topic: topic, Partition: number}, Group: s.config.Group})
		}
	}
	var asking errgroup.Group
	for i := range positions {
		asking.Go(func() error {
			p := &positions[i]
			where, err := s.cluster.locate(ctx, p.Key)
			if err != nil && !errors.Is(err, errNoLeader) {
				return fmt.Errorf("find where to start on %s: %w", p.Key, err)
			}
			p.TopicID = where.TopicID
			s.config.Start.apply(ctx, s.cluster, where, p)
			return nil
		})
	}
	return positions, asking.Wait()
}
