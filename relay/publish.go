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

// A round sends a topic no more than this, which fits Kafka's default limit on a record batch.
const fullBudget = 1_000_000

// budgets holds the bytes a round may send to each topic that has lately refused a batch.
type budgets map[string]int

func (b budgets) of(topic string) int { return cmp.Or(b[topic], fullBudget) }

func (b budgets) grow(topic string) {
	if b[topic] = b.of(topic)*3/2 + 1; b[topic] >= fullBudget {
		delete(b, topic)
	}
}

// lane is one topic's unsent events, oldest first.
type lane struct {
	topic  string
	events []*outboxstore.Event
	// The first events are in the current round, which is size bytes of this lane.
	flight []flight
	size   int
}

type flight struct {
	record *kgo.Record
	err    error
}

// publish sends each topic's events in rounds, until all are acknowledged or
// refused. It adds to delivery those that the caller must remove. What it
// returns holds good even with an error.
//
// A client can land a record after an earlier one failed. So a round is small
// enough to be one record batch for each partition, which lands whole or not at
// all, and the next round waits for it.
func (p *producer) publish(ctx context.Context, topics [][]*outboxstore.Event, delivery *outboxstore.Delivery) (refusals []outboxstore.Refusal, err error) {
	var lanes []*lane
	for _, events := range topics {
		if len(events) > 0 {
			lanes = append(lanes, &lane{topic: events[0].Topic, events: events})
		}
	}
	if refusals, err = p.refuseUnknownTopics(ctx, lanes); err != nil {
		return refusals, err
	}
	for {
		if lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return len(l.events) == 0 }); len(lanes) == 0 {
			return refusals, nil
		}
		for _, l := range lanes {
			p.board(l)
		}
		failure := p.round(ctx, lanes, delivery)
		for _, l := range lanes {
			refusal, err := p.land(l)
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

func (p *producer) board(l *lane) {
	budget := p.budgets.of(l.topic)
	if p.topics[l.topic] != written && p.transaction == nil {
		// Until the client knows a topic's partitions, it does not keep a round's records together.
		budget = 0
	}
	l.flight, l.size = l.flight[:0], 0
	for _, event := range l.events {
		record := p.encoder.record(event)
		size := sizeOf(record)
		if len(l.flight) > 0 && l.size+size > budget {
			return
		}
		l.flight, l.size = append(l.flight, flight{record: record}), l.size+size
	}
}

// land drops the lane's acknowledged events, and decides what the others' failure means.
func (p *producer) land(l *lane) (outboxstore.Refusal, error) {
	var cause error
	var failed []*outboxstore.Event
	for i, f := range l.flight {
		if f.err != nil {
			failed = append(failed, l.events[i])
			if cause == nil || errors.Is(cause, errAborted) {
				cause = f.err
			}
		}
	}
	l.events = l.events[len(l.flight)-len(failed):]
	copy(l.events, failed)

	switch {
	case cause == nil:
		p.topics[l.topic] = written
		p.budgets.grow(l.topic)
	case errors.Is(cause, errAborted):
	case errors.Is(cause, kerr.TopicAuthorizationFailed), errors.Is(cause, kerr.InvalidTopicException):
		delete(p.topics, l.topic)
		return l.refuseTopic(cause), nil
	case !blamesRecord(cause):
		// A topic that was deleted or made again comes this way: the next term's client looks it up afresh.
		return outboxstore.Refusal{}, fmt.Errorf("publish to %s: %w", l.topic, cause)
	case len(l.flight) == 1:
		return l.refuseFirst(cause), nil
	default:
		// The broker refuses a batch whole, so narrow down to the event at fault.
		p.budgets[l.topic] = l.size / 2
	}
	return outboxstore.Refusal{}, nil
}

func blamesRecord(err error) bool {
	return tooLarge(err) || errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp) ||
		errors.Is(err, kerr.UnsupportedForMessageFormat) || errors.Is(err, kerr.UnsupportedCompressionType) || errors.Is(err, kerr.PolicyViolation)
}

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

func (l *lane) refuseTopic(cause error) outboxstore.Refusal {
	switch {
	case errors.Is(cause, kerr.UnknownTopicOrPartition):
		cause = fmt.Errorf("the topic does not exist; create it: %w", cause)
	case errors.Is(cause, kerr.TopicAuthorizationFailed):
		cause = fmt.Errorf("the relay may not use the topic; grant it access: %w", cause)
	}
	refusal := outboxstore.Refusal{Scope: outboxstore.ScopeTopic, Events: l.events, Cause: cause}
	l.events = nil
	return refusal
}

// refuseFirst takes out of the lane its first event, and the later ones of that key.
func (l *lane) refuseFirst(cause error) outboxstore.Refusal {
	first := l.events[0]
	if tooLarge(cause) {
		cause = fmt.Errorf("the event is too large, at about %d bytes; raise the topic's max.message.bytes: %w", l.size, cause)
	}
	refusal := outboxstore.Refusal{Scope: outboxstore.ScopeKey, Cause: cause}
	if first.Key == nil {
		refusal.Scope = outboxstore.ScopeEvent
	}
	l.events = slices.DeleteFunc(l.events, func(event *outboxstore.Event) bool {
		waits := event == first || first.Key != nil && event.Key != nil && bytes.Equal(event.Key, first.Key)
		if waits {
			refusal.Events = append(refusal.Events, event)
		}
		return waits
	})
	return refusal
}
