package relay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// A round is one flush of the client. It sends each topic at most this many
// bytes, which fits Kafka's default limit on a record batch.
const maxRoundBytes = 1_000_000

// roundLimits has a lower limit for each topic that has lately refused a batch.
// A refusal halves it, and each round that succeeds raises it by half.
type roundLimits map[string]int

func (l roundLimits) of(topic string) int { return cmp.Or(l[topic], maxRoundBytes) }

func (l roundLimits) grow(topic string) {
	if l[topic] = l.of(topic)*3/2 + 1; l[topic] >= maxRoundBytes {
		delete(l, topic)
	}
}

// topicQueue is one topic's unsent events, oldest first.
type topicQueue struct {
	topic  string
	events []*outboxstore.Event
	// round has the records of the first events: those now being sent.
	round      []outgoing
	roundBytes int
}

// outgoing is a record and, once its round is over, its result.
type outgoing struct {
	record *kgo.Record
	err    error
}

// publish sends each topic's events in rounds, until all are acknowledged or
// refused. It adds to delivery those that the caller must remove. The delivery
// and the refusals are valid even when it returns an error.
//
// The client goes on sending a partition's records after an earlier one failed,
// which would break a key's order. So a round is small enough to be one record
// batch for each partition, which Kafka stores whole or not at all, and the next
// round waits for it.
func (p *producer) publish(ctx context.Context, topics [][]*outboxstore.Event, delivery *outboxstore.Delivery) (refusals []outboxstore.Refusal, err error) {
	var queues []*topicQueue
	for _, events := range topics {
		if len(events) > 0 {
			queues = append(queues, &topicQueue{topic: events[0].Topic, events: events})
		}
	}
	if refusals, err = p.refuseUnknownTopics(ctx, queues); err != nil {
		return refusals, err
	}
	for {
		if queues = slices.DeleteFunc(queues, func(q *topicQueue) bool { return len(q.events) == 0 }); len(queues) == 0 {
			return refusals, nil
		}
		for _, q := range queues {
			p.fillRound(q)
		}
		failure := p.sendRound(ctx, queues, delivery)
		for _, q := range queues {
			refusal, err := p.applyResults(q)
			if refusal.Cause != nil {
				refusals = append(refusals, refusal)
			}
			failure = cmp.Or(failure, err)
		}
		if failure != nil {
			return refusals, failure
		}
	}
}

// fillRound encodes as many of the queue's first events as fit in a round, and at least one.
func (p *producer) fillRound(q *topicQueue) {
	limit := p.roundLimits.of(q.topic)
	if p.topics[q.topic] != topicWritten && p.transaction == nil {
		// Until the client knows a topic's partitions, it may split a round into
		// several batches. So the first round is a single event.
		limit = 0
	}
	q.round, q.roundBytes = q.round[:0], 0
	for _, event := range q.events {
		record := p.encoder.record(event)
		size := sizeOf(record)
		if len(q.round) > 0 && q.roundBytes+size > limit {
			return
		}
		q.round, q.roundBytes = append(q.round, outgoing{record: record}), q.roundBytes+size
	}
}

// applyResults drops the queue's acknowledged events. For failed ones it returns
// a refusal, or an error that ends the term, or neither if they are to be sent again.
func (p *producer) applyResults(q *topicQueue) (outboxstore.Refusal, error) {
	var cause error
	var failed []*outboxstore.Event
	for i, out := range q.round {
		if out.err != nil {
			failed = append(failed, q.events[i])
			if cause == nil || errors.Is(cause, errAborted) {
				cause = out.err
			}
		}
	}
	q.events = q.events[len(q.round)-len(failed):]
	copy(q.events, failed)

	switch {
	case cause == nil:
		p.topics[q.topic] = topicWritten
		p.roundLimits.grow(q.topic)
	case errors.Is(cause, errAborted):
	case errors.Is(cause, kerr.TopicAuthorizationFailed), errors.Is(cause, kerr.InvalidTopicException):
		delete(p.topics, q.topic)
		return q.refuseTopic(cause), nil
	case !blamesRecord(cause):
		// This includes a topic that was deleted or re-created: the next term's new client looks it up again.
		return outboxstore.Refusal{}, fmt.Errorf("publish to %s: %w", q.topic, cause)
	case len(q.round) == 1:
		return q.refuseFirst(cause), nil
	default:
		// The broker refuses a whole batch for one record, so halve the round until that record is alone.
		p.roundLimits[q.topic] = q.roundBytes / 2
	}
	return outboxstore.Refusal{}, nil
}

// blamesRecord reports whether Kafka refused a record for its own size or content.
func blamesRecord(err error) bool {
	return tooLarge(err) || errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp) ||
		errors.Is(err, kerr.UnsupportedForMessageFormat) || errors.Is(err, kerr.UnsupportedCompressionType) || errors.Is(err, kerr.PolicyViolation)
}

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// refuseTopic takes every event out of the queue.
func (q *topicQueue) refuseTopic(cause error) outboxstore.Refusal {
	switch {
	case errors.Is(cause, kerr.UnknownTopicOrPartition):
		cause = fmt.Errorf("the topic does not exist; create it: %w", cause)
	case errors.Is(cause, kerr.TopicAuthorizationFailed):
		cause = fmt.Errorf("the relay may not use the topic; grant it access: %w", cause)
	}
	refusal := outboxstore.Refusal{Scope: outboxstore.ScopeTopic, Events: q.events, Cause: cause}
	q.events = nil
	return refusal
}

// refuseFirst takes out of the queue its first event, and the later ones of that key.
func (q *topicQueue) refuseFirst(cause error) outboxstore.Refusal {
	first := q.events[0]
	if tooLarge(cause) {
		cause = fmt.Errorf("the event is too large, at about %d bytes; raise the topic's max.message.bytes: %w", q.roundBytes, cause)
	}
	refusal := outboxstore.Refusal{Scope: outboxstore.ScopeKey, Cause: cause}
	if first.Key == nil {
		refusal.Scope = outboxstore.ScopeEvent
	}
	q.events = slices.DeleteFunc(q.events, func(event *outboxstore.Event) bool {
		waits := event == first || first.Key != nil && event.Key != nil && bytes.Equal(event.Key, first.Key)
		if waits {
			refusal.Events = append(refusal.Events, event)
		}
		return waits
	})
	return refusal
}
