package relay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
)

// diagnoseAfter is how long the client retries by itself before the relay asks what is
// wrong. A planned change of leader is over by then, and so holds and repeats nothing.
const diagnoseAfter = 500 * time.Millisecond

// stallError says that a round was given up while Kafka as a whole was answering.
type stallError struct {
	// sick has the partitions that were found not to take writes, and unexplained those that failed for no known cause.
	sick, unexplained map[topicPartition]error
}

func (*stallError) Error() string { return "a partition takes no writes" }

// blame returns the partitions to hold. One that failed for no known cause first gets
// another try, with a new client, since the fault may lie in a connection or a transaction.
func (e *stallError) blame(queues []*topicQueue) map[topicPartition]error {
	for _, q := range queues {
		for partition := range q.state.partitionCount {
			key := topicPartition{q.topic, partition}
			switch cause := e.unexplained[key]; {
			case cause == nil || e.sick[key] != nil:
			case slices.Contains(q.failedBefore, partition):
				e.sick[key] = cause
			default:
				q.failedBefore = append(q.failedBefore, partition)
			}
		}
	}
	return e.sick
}

// watchRound diagnoses the partitions that keep a round waiting. It returns nil when
// ctx ends, or else why to give the round up. While no broker answers it blames no
// partition, so that the round runs into its timeout, and the term ends in an outage.
func (p *producer) watchRound(ctx context.Context, queues []*topicQueue, started time.Time) *stallError {
	for {
		waiting := unanswered(queues)
		if len(waiting) == 0 {
			return nil
		}
		if found, err := p.cluster.diagnose(ctx, waiting, false); err == nil {
			stalled := &stallError{sick: map[topicPartition]error{}, unexplained: map[topicPartition]error{}}
			waited := time.Since(started)
			for _, partition := range unanswered(queues) {
				if cause := found.sick[partition]; cause != nil {
					stalled.sick[partition] = cause
				} else if waited > p.patience {
					stalled.unexplained[partition] = fmt.Errorf("partition %d left a write unanswered for %s; a replica or the network may be slow",
						partition.partition, waited.Round(time.Second))
				}
			}
			if len(stalled.sick)+len(stalled.unexplained) > 0 {
				return stalled
			}
		}
		if outage.Sleep(ctx, diagnoseAfter) != nil {
			return nil
		}
	}
}

func unanswered(queues []*topicQueue) (partitions []topicPartition) {
	for _, q := range queues {
		partitions = append(partitions, q.unanswered()...)
	}
	return partitions
}

// setPatience follows how long the last round took, so that a slow network is not taken for a sick partition.
func (p *producer) setPatience(lastRound time.Duration) {
	timeout := p.config.PublishTimeout
	p.patience = min(max(2*lastRound, timeout/5), timeout*4/5)
}
