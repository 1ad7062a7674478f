package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/location"
	"github.com/oncepost/oncepost/internal/outage"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// commitEvery is the least time between commits to Kafka. No worker waits for them.
const commitEvery = 100 * time.Millisecond

// committer commits stored positions to Kafka, and no other offset is ever
// committed. Kafka's offsets serve lag monitors, and as a [checkpoint].
type committer struct {
	client       *kgo.Client
	registration *registration
	location     *location.Monitor
	// sentBeat is the latest heartbeat that Kafka got.
	sentBeat atomic.Int64
	// moved is signalled when a worker has a new position, and at each heartbeat.
	moved chan struct{}
	// lock keeps commits in order. It is a channel so that a wait for it can end with a context.
	lock chan struct{}
}

func newCommitter(client *kgo.Client, registration *registration, location *location.Monitor) *committer {
	return &committer{client: client, registration: registration, location: location, moved: make(chan struct{}, 1), lock: make(chan struct{}, 1)}
}

// run commits the workers' positions as they move, until ctx ends.
func (c *committer) run(ctx context.Context, workers func() []*worker, waiting *outage.Waiter) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.moved:
		}
		_ = waiting.Until(ctx, func() error {
			err := c.commit(ctx, workers())
			if errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.StaleMemberEpoch) {
				signal(c.moved) // a rebalance is no outage; try again in the new generation
				return nil
			}
			return err
		})
		_ = outage.Sleep(ctx, commitEvery)
	}
}

func (c *committer) commit(ctx context.Context, workers []*worker) error {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var positions []*positionstore.Position
	var moved []*worker
	heartbeat := c.location.Last()
	for _, w := range workers {
		p := w.position.Load()
		if p == nil || !mayCommit(p) || w.unconfirmed.Load() {
			continue
		}
		// One partition is enough to carry a new heartbeat.
		if w.committed == nil || *w.committed != checkpointOf(p) || len(positions) == 0 && heartbeat.Beat != c.sentBeat.Load() {
			positions, moved = append(positions, p), append(moved, w)
		}
	}
	if len(positions) == 0 {
		return nil
	}
	// A worker's first commit, or a heartbeat, may follow no message, so it skips the failpoints.
	afterMessages := false
	for i, w := range moved {
		afterMessages = afterMessages || w.advanced.Load() && (w.committed == nil || *w.committed != checkpointOf(positions[i]))
	}
	if afterMessages {
		failpoint.Reach(failpoint.BeforeOffsetCommit)
	}
	if err := c.send(ctx, positions, heartbeat); err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	if afterMessages {
		failpoint.Reach(failpoint.AfterOffsetCommit)
	}
	c.sentBeat.Store(heartbeat.Beat)
	for i, w := range moved {
		w.committed = new(checkpointOf(positions[i]))
	}
	return nil
}

// mayCommit is false for an offset in a topic that has since been deleted, and for one that is
// still to be looked up. It is also false while a rewind is paused by compaction: if the
// database were restored again, Kafka's higher offset would be the only sign that the rewind is needed.
func mayCommit(p *positionstore.Position) bool {
	return p.Pause != positionstore.TopicRecreated && p.Pause != positionstore.Compacted && p.StartAt == nil
}

func (c *committer) send(ctx context.Context, positions []*positionstore.Position, heartbeat location.Heartbeat) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	commits := make([]kafka.OffsetCommit, len(positions))
	for i, p := range positions {
		commits[i] = kafka.OffsetCommit{
			Topic: p.Topic, TopicID: p.TopicID, Partition: p.Partition, Position: kafka.Position{Offset: p.NextOffset, Epoch: p.LeaderEpoch},
			Metadata: checkpointOf(p).metadata(c.registration.firstName()) + " " + heartbeat.String(),
		}
	}
	return kafka.CommitOffsets(ctx, c.client, commits)
}
