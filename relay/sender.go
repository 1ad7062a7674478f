package relay

import (
	"errors"
	"slices"
	"time"

	"github.com/oncepost/oncepost/internal/failpoint"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const (
	holdPoll = time.Second
	// After a retry that fails, pending events get this many times as long.
	holdRest = 9
)

// sender is the one goroutine that sends, holds and releases, so that no event
// can slip past a hold while it starts or ends.
type sender struct {
	*term
	producer     *producer
	acknowledged chan<- sent
	heldTopics   []string
	retry        <-chan time.Time // nil while nothing is held
}

func (s *sender) run(batches <-chan batch) error {
	err := s.loadHolds()
	// A term that lasts is proof that the failure which ended the last one is over.
	lasted := time.After(s.config.PublishTimeout)
	for err == nil && s.reading.Err() == nil {
		select {
		case next := <-batches:
			err = s.sendPending(next)
		case <-s.retry:
			err = s.retryHold()
		case <-lasted:
			s.working()
		case <-s.reading.Done():
		}
	}
	return err
}

func (s *sender) loadHolds() (err error) {
	s.heldTopics, err = s.lease.HeldTopics(s.sending)
	if len(s.heldTopics) == 0 {
		s.retry = nil
	} else if s.retry == nil {
		s.retry = time.After(0)
	}
	return err
}

func (s *sender) sendPending(next batch) error {
	lanes := byTopic(next.events)
	for i, events := range lanes {
		if slices.Contains(s.heldTopics, events[0].Topic) {
			var err error
			if lanes[i], err = s.divert(false, events); err != nil {
				return err
			}
		}
	}
	if failpoint.Sabotaged(failpoint.RemoveBeforeAck) {
		s.removeUnsent(next.events)
	}
	delivery := &outboxstore.Delivery{}
	refusals, err := s.producer.publish(s.sending, lanes, delivery)
	if err = errors.Join(err, s.hold(false, refusals)); err != nil {
		next.claim = nil
	} else {
		s.working()
	}
	s.acknowledged <- sent{delivery, next.claim}
	return err
}

func (s *sender) removeUnsent(events []*outboxstore.Event) {
	var unsent outboxstore.Delivery
	for _, event := range events {
		unsent.Add(event, -1, -1)
	}
	_ = s.lease.Remove(s.sending, &unsent)
}

func (s *sender) divert(held bool, events []*outboxstore.Event) ([]*outboxstore.Event, error) {
	free, err := s.lease.Divert(s.sending, held, events)
	if err == nil && !held {
		s.observer.count(s.sending, outcomeHeld, len(events)-len(free))
	}
	return free, err
}

func (s *sender) hold(held bool, refusals []outboxstore.Refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	if err := s.lease.Hold(s.sending, held, refusals); err != nil {
		return err
	}
	for _, refusal := range refusals {
		s.observer.refused(refusal)
		if !held {
			s.observer.count(s.sending, outcomeHeld, len(refusal.Events))
		}
	}
	return s.loadHolds()
}

// retryHold sends the oldest events of one hold, and sets the time for the next try.
func (s *sender) retryHold() error {
	started := time.Now()
	attempt, due, err := s.lease.NextAttempt(s.sending)
	if err != nil || !due {
		s.retry = time.After(holdPoll)
		return err
	}
	refusal, err := s.sendHeld(attempt)
	if err != nil {
		return err
	}
	if refusal != nil {
		s.observer.refused(*refusal)
		s.retry = time.After(holdRest * time.Since(started))
		return s.lease.Postpone(s.sending, attempt.Hold, refusal.Cause)
	}
	s.retry = time.After(0)
	ended, err := s.lease.Advance(s.sending, attempt.Hold)
	if err != nil || !ended {
		return err
	}
	s.observer.released(attempt.Topic)
	return s.loadHolds()
}

// sendHeld returns the refusal, if there is one, that keeps the attempt's own hold in place.
func (s *sender) sendHeld(attempt outboxstore.Attempt) (own *outboxstore.Refusal, err error) {
	events, ofTopic := attempt.Events, attempt.Scope == outboxstore.ScopeTopic
	if ofTopic && len(events) > 0 {
		if events, err = s.divert(true, events); err != nil {
			return nil, err
		}
	}
	delivery := &outboxstore.Delivery{Held: true}
	refusals, err := s.producer.publish(s.sending, [][]*outboxstore.Event{events}, delivery)
	// Only a topic's hold has narrower ones to pass events on to.
	var narrower []outboxstore.Refusal
	for _, refusal := range refusals {
		if ofTopic && refusal.Scope != outboxstore.ScopeTopic {
			narrower = append(narrower, refusal)
		} else {
			own = &refusal
		}
	}
	return own, errors.Join(err, s.remove(delivery), s.hold(true, narrower))
}

func byTopic(events []*outboxstore.Event) (lanes [][]*outboxstore.Event) {
	index := map[string]int{}
	for _, event := range events {
		i, known := index[event.Topic]
		if !known {
			i, lanes = len(lanes), append(lanes, nil)
			index[event.Topic] = i
		}
		lanes[i] = append(lanes[i], event)
	}
	return lanes
}
