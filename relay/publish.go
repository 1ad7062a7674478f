package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// A round is one flush of the client. It sends each partition at most this many
// bytes, which fits Kafka's default limit on a record batch.
const maxBatchBytes = kafka.RoundBytes

// roundLimits has a lower limit for each topic that has lately refused a batch.
// A refusal halves it, and each round that succeeds raises it by half.
type roundLimits map[string]int

func (l roundLimits) of(topic string) int { return cmp.Or(l[topic], maxBatchBytes) }

func (l roundLimits) grow(topic string) {
	if l[topic] = l.of(topic)*3/2 + 1; l[topic] >= maxBatchBytes {
		delete(l, topic)
	}
}

// topicQueue is one topic's unsent events, oldest first.
type topicQueue struct {
	topic  string
	events []*outboxstore.Event
	state  *topicState
	// heldPartitions are those that events with no key keep away from.
	heldPartitions []int32
	// failedBefore has the partitions that have failed once for no known cause. The next failure holds them.
	failedBefore []int32

	// round has the records of the first events: those now being sent.
	round      []outgoing
	roundBytes int
	// waiting says, by partition, whether the round's records have no result yet.
	waiting []atomic.Bool
}

// outgoing is a record and, once its round is over, its result.
type outgoing struct {
	record    *kgo.Record
	partition int32
	err       error
}

// queuesOf groups events by topic, and keeps their order within each.
func queuesOf(routed outboxstore.Routed) (queues []*topicQueue) {
	byTopic := map[string]*topicQueue{}
	for _, event := range routed.Free {
		q := byTopic[event.Topic]
		if q == nil {
			q = &topicQueue{topic: event.Topic, heldPartitions: routed.HeldPartitions[event.Topic]}
			byTopic[event.Topic], queues = q, append(queues, q)
		}
		q.events = append(q.events, event)
	}
	return queues
}

// publish sends each topic's events in rounds, until all are acknowledged or
// refused. It adds to delivery those that the caller must remove. The delivery
// and the refusals are valid even when it returns an error.
//
// The client goes on sending a partition's records after an earlier one failed,
// which would break a key's order. So a round is small enough to be one record
// batch for each partition, which Kafka stores whole or not at all, and the next
// round waits for it. A batch that got no answer may still be stored, at any time.
// But it begins at the oldest unacknowledged event of each of its keys, as does
// every batch that follows, so whichever is stored first has them in order.
func (p *producer) publish(ctx context.Context, queues []*topicQueue, delivery *delivery) (refusals []outboxstore.Refusal, err error) {
	for err == nil {
		if queues = slices.DeleteFunc(queues, func(q *topicQueue) bool { return len(q.events) == 0 }); len(queues) == 0 {
			break
		}
		var more []outboxstore.Refusal
		more, err = p.step(ctx, queues, delivery)
		// A partition has nothing to hold if it was sent only events with no key, which go elsewhere.
		refusals = append(refusals, slices.DeleteFunc(more, func(r outboxstore.Refusal) bool { return len(r.Events) == 0 })...)
	}
	return refusals, err
}

// step sends one round, unless it can tell beforehand that some of its events must wait.
func (p *producer) step(ctx context.Context, queues []*topicQueue, delivery *delivery) (refusals []outboxstore.Refusal, err error) {
	if p.outdated {
		if err := p.connect(ctx); err != nil {
			return nil, err
		}
	}
	if refusals, err = p.lookUpTopics(ctx, queues); len(refusals) > 0 || err != nil || p.outdated {
		return refusals, err
	}
	for _, q := range queues {
		q.state = p.topics[q.topic]
		if refusal, refused := p.fillRound(q); refused {
			refusals = append(refusals, refusal)
		}
	}
	if len(refusals) > 0 {
		return refusals, nil
	}
	if refusals, err = p.refuseSickPartitions(ctx, queues); len(refusals) > 0 || err != nil {
		return refusals, err
	}

	failure := p.sendRound(ctx, queues, delivery)
	stalled, isStall := errors.AsType[*stallError](failure)
	if isStall {
		failure = nil
	} else {
		stalled = &stallError{sick: map[topicPartition]error{}, unexplained: map[topicPartition]error{}}
	}
	for _, q := range queues {
		refusal, err := p.applyResults(q, stalled.unexplained)
		refusals, failure = append(refusals, refusal), cmp.Or(failure, err)
	}
	if failure != nil {
		return refusals, failure
	}
	// The client cannot take a record back, nor safely go on after one whose fate is unknown.
	p.outdated = isStall || len(stalled.unexplained) > 0
	return append(refusals, p.refusePartitions(queues, stalled.blame(queues))...), nil
}

// roundLimit is the most bytes that the next round may send to the queue's topic.
func (p *producer) roundLimit(q *topicQueue) int {
	switch {
	case p.transaction == nil && !q.state.written:
		// Until the client knows a topic's partitions, it may split a round into
		// several batches. So the first round is a single event.
		return 0
	case p.transaction != nil && p.roundLimits[q.topic] == 0:
		// Each transaction costs round trips of its own, so it takes all that the partitions can.
		return maxBatchBytes * int(q.state.partitionCount)
	}
	return p.roundLimits.of(q.topic)
}

// fillRound encodes as many of the queue's first events as fit in a round, and at least one.
// It returns a refusal instead if the first cannot be sent.
func (p *producer) fillRound(q *topicQueue) (refusal outboxstore.Refusal, refused bool) {
	limit, count, keyless := p.roundLimit(q), q.state.partitionCount, p.keylessPartition(q)
	if first := q.events[0]; first.Bytes > outboxstore.MaxEventBytes {
		return q.refuseFirst(fmt.Errorf("the event is too large, at about %d bytes; the relay sends at most %d, so discard it", first.Bytes, outboxstore.MaxEventBytes)), true
	}
	q.round, q.roundBytes, q.waiting = slices.Grow(q.round[:0], len(q.events)), 0, make([]atomic.Bool, count)
	batchBytes := make([]int, count)
	for event, record := range p.encoder.Records(q.events) {
		if record.Partition = keyless; event.Key != nil {
			record.Partition = kafka.PartitionOf(event.Key, count)
		} else if slices.Contains(q.heldPartitions, keyless) {
			return q.refusePartition(keyless, fmt.Errorf("partition %d is held, as is every other", keyless)), true
		}
		size := kafka.EncodedSize(record)
		batchBytes[record.Partition] += size
		tooLarge := q.roundBytes+size > limit || batchBytes[record.Partition] > maxBatchBytes
		if len(q.round) > 0 && (tooLarge || event.Bytes > outboxstore.MaxEventBytes) {
			break
		}
		q.round, q.roundBytes = append(q.round, outgoing{record: record, partition: record.Partition}), q.roundBytes+size
		q.waiting[record.Partition].Store(true)
	}
	return refusal, false
}

// unanswered returns the round's partitions that have no result yet. It is safe to call while the round is sent.
func (q *topicQueue) unanswered() (partitions []topicPartition) {
	for partition := range q.waiting {
		if q.waiting[partition].Load() {
			partitions = append(partitions, topicPartition{q.topic, int32(partition)})
		}
	}
	return partitions
}

// applyResults drops the queue's acknowledged events. For failed ones it returns a refusal,
// or an error that ends the term, or neither if they are to be sent again. It adds to
// failedPartitions those that the client gave up on.
func (p *producer) applyResults(q *topicQueue, failedPartitions map[topicPartition]error) (none outboxstore.Refusal, err error) {
	var cause error
	var failed []*outboxstore.Event
	for i, out := range q.round {
		if out.err == nil {
			continue
		}
		failed = append(failed, q.events[i])
		switch {
		case errors.Is(out.err, errAborted), errors.Is(out.err, kgo.ErrClientClosed):
		case blamesPartition(out.err):
			if partition := (topicPartition{q.topic, out.partition}); failedPartitions[partition] == nil {
				failedPartitions[partition] = fmt.Errorf("partition %d takes no writes: %w", out.partition, out.err)
			}
		default:
			cause = cmp.Or(cause, out.err)
		}
	}
	q.events = q.events[len(q.round)-len(failed):]
	copy(q.events, failed)

	switch {
	case len(failed) == 0:
		q.state.written = true
		p.roundLimits.grow(q.topic)
	case cause == nil:
	case topicCause(cause) != "":
		p.lookUpAgain(q.topic)
		return q.refuseTopic(cause), nil
	case !blamesRecord(cause):
		return none, fmt.Errorf("publish to %s: %w", q.topic, cause)
	case len(q.round) > 1:
		// The broker refuses a whole batch for one record, so halve the round until that record is alone.
		p.roundLimits[q.topic] = min(q.roundBytes, maxBatchBytes) / 2
	case tooLarge(cause):
		return q.refuseFirst(fmt.Errorf("the event is too large, at about %d bytes; raise the topic's max.message.bytes: %w", q.roundBytes, cause)), nil
	default:
		return q.refuseFirst(cause), nil
	}
	return none, nil
}
