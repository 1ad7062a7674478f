package consumer

import (
	"context"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/location"
)

// heartbeats keeps the group's heartbeat in the metadata of the offsets that it commits.
func (s *session) heartbeats() location.Kafka {
	return location.Kafka{
		Read: func(ctx context.Context, _ uuid.UUID) (metadata []string, err error) {
			offsets, err := s.cluster.groupOffsets(ctx, s.config.Group, s.config.Topics)
			offsets.Each(func(offset kadm.OffsetResponse) { metadata = append(metadata, offset.Metadata) })
			return metadata, err
		},
		Check: s.checkPositions,
		Write: func(context.Context, location.Heartbeat) *bool {
			signal(s.committer.moved)
			if s.committer.sentBeat.Load() == 0 {
				return nil
			}
			return new(true)
		},
	}
}

// maintainHeartbeat ends the session if the database turns out to be a copy, so
// that the member leaves the group. The next session waits for the operator.
func (s *session) maintainHeartbeat(ctx context.Context) {
	s.end(s.consumer.location.Maintain(ctx, s.heartbeats()))
}
