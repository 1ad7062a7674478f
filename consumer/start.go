package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/identity"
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

// StartAtLatest skips what the topic holds at that first start.
func StartAtLatest() Start { return Start{latest: true} }

// StartAt begins with the first record whose timestamp is not before t.
func StartAt(t time.Time) Start { return Start{at: t} }

func (s Start) timestamp() int64 {
	switch {
	case s.latest:
		return latest
	case s.at.IsZero():
		return earliest
	}
	return max(s.at.UnixMilli(), 0)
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
		if offset, found := offsets.Lookup(topic, number); found && offset.At >= 0 {
			continue
		}
		p := positionstore.Position{Key: positionstore.Key{Consumer: s.config.Name, Topic: topic, Partition: number}, Group: s.config.Group}
		where, err := s.cluster.locate(ctx, p.Key)
		if err == nil {
			p.TopicID = where.TopicID
			p.StartOffset, err = s.cluster.offsetAt(ctx, where, timestamp)
		}
		if err != nil {
			return nil, fmt.Errorf("find where to start on %s: %w", p.Key, err)
		}
		positions = append(positions, p)
	}
	return positions, nil
}
