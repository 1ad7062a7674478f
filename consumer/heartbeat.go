package consumer

import (
	"context"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/location"
)

// heartbeats keeps the group's heartbeat in the metadata of the offsets that it commits.
func (s *session) heartbeats() location.Kafka {
	return location.Kafka{
		Read: func(ctx context.Context, group string) ([]string, error) {
			return kafka.GroupMetadata(ctx, s.client, group)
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
