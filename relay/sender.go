package relay

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const (
	// holdPoll is how often to look for a hold that is due, while there are holds.
	holdPoll = time.Second
	// After a refused retry, the next waits this many times as long as that one
	// took. So failing retries take at most a tenth of the time from pending events.
	holdRetryPause    = 9
	maxHoldRetryPause = 12 * time.Second
)

// sender is the one goroutine that sends events and that starts and ends holds,
// so that no event can slip past a hold while it starts or ends.
type sender struct {
	lease       *outboxstore.Lease
	producer    *producer
	instruments *instruments
	// Pending events that Kafka has acknowledged go to acknowledged, to be removed
	// in the background. Held ones go to remove, since their hold is read again next.
	acknowledged chan<- sentBatch
	remove       func(*delivery) error
	// awaitRemovals returns once all that went to acknowledged has been removed.
	awaitRemovals func() error
	reportHealthy func()

	sentLately  atomic.Bool
	anyHold     atomic.Bool
	retry       <-chan time.Time // nil while nothing is held
	recovered   chan struct{}    // a held partition is ready for an attempt
	pauseWanted chan struct{}    // by a republish
	// The pause after a refused retry runs from refusedAt to pausedUntil.
	refusedAt, pausedUntil, publishedAt time.Time
}

// run sends until something fails or reading ends. A send under way then goes on under ctx.
func (s *sender) run(ctx, reading context.Context, batches <-chan readBatch) error {
	err := s.loadHolds(ctx)
	// With nothing to send, a term that lasts this long shows that the last one's failure is over.
	lasted := time.After(s.producer.config.PublishTimeout)
	for err == nil && reading.Err() == nil {
		select {
		case next := <-batches:
			err = s.sendPending(ctx, next)
		case <-s.retry:
			err = s.retryHold(ctx)
		case <-s.recovered:
			err = s.retryHold(ctx)
		case <-s.pauseWanted:
			err = s.pause(ctx)
		case <-lasted:
			s.reportHealthy()
		case <-reading.Done():
		}
	}
	return err
}

func (s *sender) loadHolds(ctx context.Context) error {
	exists, err := s.lease.AnyHold(ctx)
	if s.anyHold.Store(exists); !exists {
		s.retry = nil
	} else if s.retry == nil {
		s.retry = time.After(0)
	}
	return err
}

// pending is the stage of events that are not held.
var pending outboxstore.Stage

func (s *sender) sendPending(ctx context.Context, next readBatch) (err error) {
	s.sentLately.Store(true)
	routed := outboxstore.Routed{Free: next.events}
	if s.anyHold.Load() {
		if routed, err = s.lease.MoveToHolds(ctx, pending, next.events, kafka.PartitionOf); err != nil {
			return err
		}
		s.instruments.countEvents(ctx, outcomeHeld, len(next.events)-len(routed.Free))
	}
	if failpoint.Sabotaged(failpoint.RemoveBeforeAck) {
		s.removeUnsent(ctx, next.events)
	}
	delivery := s.producer.newDelivery(false)
	refusals, err := s.producer.publish(ctx, queuesOf(routed), delivery)
	if len(routed.Free) > 0 {
		s.publishedAt = time.Now()
	}
	if err = errors.Join(err, s.startHolds(ctx, pending, refusals)); err != nil {
		next.reservation = nil // some events are unsent; this term must not read them again
	} else {
		s.reportHealthy()
	}
	size := delivery.size() // the remover owns it once it is passed on
	if size >= largeDelivery {
		err = errors.Join(err, s.awaitRemovals())
	}
	s.acknowledged <- sentBatch{delivery: delivery, reservation: next.reservation}
	if size >= hugeDelivery {
		err = errors.Join(err, s.awaitRemovals())
	}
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

func (s *sender) startHolds(ctx context.Context, from outboxstore.Stage, refusals []outboxstore.Refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	if err := s.lease.StartHolds(ctx, from, refusals); err != nil {
		return err
	}
	for _, refusal := range refusals {
		s.instruments.logHold(refusal)
		if from == pending {
			s.instruments.countEvents(ctx, outcomeHeld, len(refusal.Events))
		}
	}
	return s.loadHolds(ctx)
}

// retryHold sends the oldest events of one hold, and sets the time for the next try.
func (s *sender) retryHold(ctx context.Context) error {
	started := time.Now()
	// With no pending events to protect, a long pause would only delay the release.
	if started.Sub(s.refusedAt) > holdPoll && s.publishedAt.Before(s.refusedAt) {
		s.pausedUntil = started
	}
	pause := s.pausedUntil.Sub(started)
	attempt, due, err := s.lease.NextAttempt(ctx, pause > 0)
	if err != nil {
		return err
	}
	if !due {
		if s.retry = time.After(holdPoll); pause > 0 {
			s.retry = time.After(min(pause, holdPoll))
			return nil
		}
		return s.loadHolds(ctx) // a discard may have ended the last one
	}
	refusal, err := s.sendHeld(ctx, attempt)
	if err != nil {
		return err
	}
	s.retry = time.After(0)
	if refusal != nil {
		s.instruments.logHold(*refusal)
		s.refusedAt = time.Now()
		s.pausedUntil = s.refusedAt.Add(min(holdRetryPause*time.Since(started), maxHoldRetryPause))
		return s.lease.FailAttempt(ctx, attempt.Hold, *refusal)
	}
	holdEnded, err := s.lease.FinishAttempt(ctx, attempt.Hold)
	if err != nil || !holdEnded {
		return err
	}
	s.instruments.logHoldEnded(attempt.Topic)
	return s.loadHolds(ctx)
}

// sendHeld returns the refusal, if there is one, that keeps the attempt's hold in place.
// An event that leaves one hold can still have to wait in a narrower one.
func (s *sender) sendHeld(ctx context.Context, attempt outboxstore.Attempt) (stillRefused *outboxstore.Refusal, err error) {
	// The archive must have a key's earlier events before these.
	if err := s.awaitRemovals(); err != nil {
		return nil, err
	}
	routed, err := s.lease.MoveToHolds(ctx, attempt.Stage, attempt.Events, kafka.PartitionOf)
	if err != nil {
		return nil, err
	}
	queues := queuesOf(routed)
	if len(queues) > 0 && attempt.Scope == outboxstore.ScopePartition {
		q := queues[0]
		q.heldPartitions = slices.DeleteFunc(q.heldPartitions, func(partition int32) bool { return partition == attempt.Partition })
		q.failedBefore = []int32{attempt.Partition}
		s.producer.lookUpAgain(attempt.Topic)
	}
	delivery := s.producer.newDelivery(true)
	refusals, err := s.producer.publish(ctx, queues, delivery)
	var narrower []outboxstore.Refusal
	for _, refusal := range refusals {
		if attempt.Before(refusal.Stage) {
			narrower = append(narrower, refusal)
		} else {
			stillRefused = &refusal
		}
	}
	return stillRefused, errors.Join(err, s.remove(delivery), s.startHolds(ctx, attempt.Stage, narrower))
}
