package relay

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// blamesRecord reports whether Kafka refused a record for its own size or content.
func blamesRecord(err error) bool {
	return tooLarge(err) || errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.PolicyViolation)
}

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// topicCauses explain the errors that any event of the topic would get.
var topicCauses = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed: "the relay may not use the topic; grant it access",
	kerr.InvalidTopicException:    "Kafka takes no events for a topic of this name",
	// A record's timestamp is the time of sending, and no part of the event.
	kerr.InvalidTimestamp: "the relay's clock and the broker's differ by more than the topic allows; " +
		"correct the clock, or raise the topic's message.timestamp.before.max.ms and message.timestamp.after.max.ms",
	kerr.UnsupportedCompressionType: "the broker or the topic does not support the compression type; " +
		"change the relay's Compression (--compression), or the topic's compression.type",
	kerr.UnsupportedForMessageFormat: "the topic's message format is too old for headers and idempotent writes; raise its message.format.version",
}

func topicCause(err error) string {
	code, _ := errors.AsType[*kerr.Error](err)
	return topicCauses[code]
}

// blamesPartition reports whether the client gave up on a partition, for a cause that says nothing of the others.
func blamesPartition(err error) bool {
	return kerr.IsRetriable(err) || errors.Is(err, kerr.UnknownServerError) ||
		errors.Is(err, kgo.ErrRecordRetries) || errors.Is(err, kgo.ErrRecordTimeout)
}

// refuseTopic takes every event out of the queue.
func (q *topicQueue) refuseTopic(cause error) outboxstore.Refusal {
	if errors.Is(cause, kerr.UnknownTopicOrPartition) {
		cause = fmt.Errorf("the topic does not exist; create it: %w", cause)
	} else if explanation := topicCause(cause); explanation != "" {
		cause = fmt.Errorf("%s: %w", explanation, cause)
	}
	return outboxstore.Refusal{Stage: outboxstore.Stage{Scope: outboxstore.ScopeTopic}, Cause: cause, Events: q.take(func(*outboxstore.Event) bool { return true })}
}

// refusePartitions takes out of the queues the events of the sick partitions.
func (p *producer) refusePartitions(queues []*topicQueue, sick map[topicPartition]error) (refusals []outboxstore.Refusal) {
	for _, q := range queues {
		for partition := range q.state.partitionCount {
			if cause := sick[topicPartition{q.topic, partition}]; cause != nil {
				p.sickAt[topicPartition{q.topic, partition}] = time.Now()
				refusals = append(refusals, q.refusePartition(partition, cause))
			}
		}
	}
	return refusals
}

// refusePartition takes out of the queue the events whose key goes to the partition.
// Those with no key stay, while another partition is open to them.
func (q *topicQueue) refusePartition(partition int32, cause error) outboxstore.Refusal {
	count := q.state.partitionCount
	q.heldPartitions = append(q.heldPartitions, partition)
	allHeld := q.allHeld()
	return outboxstore.Refusal{
		Stage: outboxstore.Stage{Scope: outboxstore.ScopePartition, PartitionCount: count}, Partition: partition, Cause: cause,
		Events: q.take(func(event *outboxstore.Event) bool {
			if event.Key == nil {
				return allHeld
			}
			return kafka.PartitionOf(event.Key, count) == partition
		}),
	}
}

// refuseFirst takes out of the queue its first event, and the later ones of that key.
func (q *topicQueue) refuseFirst(cause error) outboxstore.Refusal {
	first, scope := q.events[0], outboxstore.ScopeKey
	if first.Key == nil {
		scope = outboxstore.ScopeEvent
	}
	return outboxstore.Refusal{Stage: outboxstore.Stage{Scope: scope}, Cause: cause, Events: q.take(func(event *outboxstore.Event) bool {
		return event == first || first.Key != nil && event.Key != nil && bytes.Equal(event.Key, first.Key)
	})}
}

func (q *topicQueue) take(waits func(*outboxstore.Event) bool) (taken []*outboxstore.Event) {
	q.events = slices.DeleteFunc(q.events, func(event *outboxstore.Event) bool {
		if !waits(event) {
			return false
		}
		taken = append(taken, event)
		return true
	})
	return taken
}
