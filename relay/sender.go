package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oncepost/oncepost/internal/failpoint"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const (
	// holdPoll is how often to look for a hold that is due, while there are holds.
	holdPoll = time.Second
	// After a refused retry, the next waits this many times as long as that one
	// took. So failing retries take at most a tenth of the time from pending events.
	holdRetryPause = 9
)

// sender is the one goroutine that sends events and that starts and ends holds,
// so that no event can slip past a hold while it starts or ends.
type sender struct {
	lease       *outboxstore.Lease
	producer    *producer
	instruments *instruments
	// Pending events that Kafka has acknowledged go to acknowledged, to be removed
	// in the background. Held ones go to remove, since their hold is read again next.
	acknowledged  chan<- sentBatch
	remove        func(*outboxstore.Delivery) error
	reportHealthy func()

	heldTopics []string
	retry      <-chan time.Time // nil while nothing is held
}

// run sends until something fails or reading ends. A send under way then goes on under ctx.
func (s *sender) run(ctx, reading context.Context, batches <-chan readBatch) error {
	err := s.loadHolds(ctx)
	// With nothing to send, a term that lasts this long shows that the last one's failure is over.
	lasted := time.After(s.producer.timeout)
	for err == nil && reading.Err() == nil {
		select {
		case next := <-batches:
			err = s.sendPending(ctx, next)
		case <-s.retry:
			err = s.retryHold(ctx)
		case <-lasted:
			s.reportHealthy()
		case <-reading.Done():
		}
	}
	return err
}

func (s *sender) loadHolds(ctx context.Context) (err error) {
	s.heldTopics, err = s.lease.HeldTopics(ctx)
	if len(s.heldTopics) == 0 {
		s.retry = nil
	} else if s.retry == nil {
		s.retry = time.After(0)
	}
	return err
}

func (s *sender) sendPending(ctx context.Context, next readBatch) error {
	topics := byTopic(next.events)
	for i, events := range topics {
		if slices.Contains(s.heldTopics, events[0].Topic) {
			var err error
			if topics[i], err = s.lease.MoveToHolds(ctx, outboxstore.FromPending, events); err != nil {
				return err
			}
			s.instruments.countEvents(ctx, outcomeHeld, len(events)-len(topics[i]))
		}
	}
	if failpoint.Sabotaged(failpoint.RemoveBeforeAck) {
		s.removeUnsent(ctx, next.events)
	}
	delivery := &outboxstore.Delivery{}
	refusals, err := s.producer.publish(ctx, topics, delivery)
	if err = errors.Join(err, s.startHolds(ctx, outboxstore.FromPending, refusals)); err != nil {
		next.reservation = nil // some events are unsent; this term must not read them again
	} else {
		s.reportHealthy()
	}
	s.acknowledged <- sentBatch{delivery, next.reservation}
	return err
}

// removeUnsent is sabotage, to prove that the crash tests notice a lost event.
func (s *sender) removeUnsent(ctx context.Context, events []*outboxstore.Event) {
	var unsent outboxstore.Delivery
	for _, event := range events {
		unsent.Add(event, -1, -1)
	}
	_ = s.lease.Remove(ctx, &unsent)
}

func (s *sender) startHolds(ctx context.Context, from outboxstore.From, refusals []outboxstore.Refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	if err := s.lease.StartHolds(ctx, from, refusals); err != nil {
		return err
	}
	for _, refusal := range refusals {
		s.instruments.logHold(refusal)
		if from == outboxstore.FromPending {
			s.instruments.countEvents(ctx, outcomeHeld, len(refusal.Events))
		}
	}
	return s.loadHolds(ctx)
}

// retryHold sends the oldest events of one hold, and sets the time for the next try.
func (s *sender) retryHold(ctx context.Context) error {
	started := time.Now()
	attempt, due, err := s.lease.NextAttempt(ctx)
	if err != nil || !due {
		s.retry = time.After(holdPoll)
		return err
	}
	refusal, err := s.sendHeld(ctx, attempt)
	if err != nil {
		return err
	}
	if refusal != nil {
		s.instruments.logHold(*refusal)
		s.retry = time.After(holdRetryPause * time.Since(started))
		return s.lease.FailAttempt(ctx, attempt.Hold, refusal.Cause)
	}
	s.retry = time.After(0)
	holdEnded, err := s.lease.FinishAttempt(ctx, attempt.Hold)
	if err != nil || !holdEnded {
		return err
	}
	s.instruments.logHoldEnded(attempt.Topic)
	return s.loadHolds(ctx)
}

// sendHeld returns the refusal, if there is one, that keeps the attempt's hold in place.
// An event that leaves its topic's hold can still have to wait in a hold for its key.
func (s *sender) sendHeld(ctx context.Context, attempt outboxstore.Attempt) (stillRefused *outboxstore.Refusal, err error) {
	events, isTopicHold := attempt.Events, attempt.Scope == outboxstore.ScopeTopic
	if isTopicHold && len(events) > 0 {
		if events, err = s.lease.MoveToHolds(ctx, outboxstore.FromTopicHold, events); err != nil {
			return nil, err
		}
	}
	delivery := &outboxstore.Delivery{Held: true}
	refusals, err := s.producer.publish(ctx, [][]*outboxstore.Event{events}, delivery)
	var narrower []outboxstore.Refusal
	for _, refusal := range refusals {
		if isTopicHold && refusal.Scope != outboxstore.ScopeTopic {
			narrower = append(narrower, refusal)
		} else {
			stillRefused = &refusal
		}
	}
	return stillRefused, errors.Join(err, s.remove(delivery), s.startHolds(ctx, outboxstore.FromTopicHold, narrower))
}

// byTopic groups events, and keeps their order within each topic.
func byTopic(events []*outboxstore.Event) (topics [][]*outboxstore.Event) {
	index := map[string]int{}
	for _, event := range events {
		i, known := index[event.Topic]
		if !known {
			i, topics = len(topics), append(topics, nil)
			index[event.Topic] = i
		}
		topics[i] = append(topics[i], event)
	}
	return topics
}
